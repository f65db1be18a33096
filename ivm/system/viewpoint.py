"""The catalog as one session is shown it."""

from functools import lru_cache

from msgspec.structs import replace

from ivm.catalog import PRIVILEGES_ID, Catalog, Privileges
from ivm.catalog.access import SUPERUSER
from ivm.catalog.namespace import Namespace
from ivm.environment import SessionFacts


@lru_cache(maxsize=8)
def _with_superuser_named(catalog: Catalog, name: str) -> Catalog:
    access = catalog.access
    roles = {
        role.id: replace(role, name=name) if role.id == SUPERUSER else role for role in access.all_roles()
    }
    return catalog.edited({PRIVILEGES_ID: Privileges(PRIVILEGES_ID, "", replace(access, roles=roles))})


def namespace_of(session: SessionFacts) -> Namespace:
    """Without a password, any new name logs in as the superuser, and `current_user` must be in pg_roles."""
    namespace, user = session.namespace, session.superuser_name
    if user is None or namespace.catalog.access.role_named(user):
        return namespace
    return Namespace(_with_superuser_named(namespace.catalog, user), namespace.path)
