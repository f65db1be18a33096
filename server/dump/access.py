"""The statements that make roles, and give objects their owners and privileges."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ivm.catalog import Member
from ivm.catalog.access import DATABASE, PUBLIC, SUPERUSER, Access, Acl, Grant, ObjectKind, Role
from ivm.catalog.securables import Securable, securables
from ivm.environment import Locale
from ivm.identifiers import quoted, quoted_text
from ivm.types import TIMESTAMPTZ, definition
from server.dump.steps import Caveat, Speller, Step

_FLAGS = ("superuser", "create_role", "create_db", "login", "replication", "bypass_rls")


def _name(access: Access, id: int) -> str:
    role = access.role(id)
    return "PUBLIC" if id == PUBLIC else quoted(role.name) if role else _name(access, SUPERUSER)


def _attributes(role: Role) -> Iterator[str]:
    yield from (flag.replace("_", "").upper() for flag in _FLAGS if getattr(role, flag))
    if not role.inherit:
        yield "NOINHERIT"
    if role.connection_limit >= 0:
        yield f"CONNECTION LIMIT {role.connection_limit}"
    if role.valid_until is not None:
        yield f"VALID UNTIL {quoted_text(definition(TIMESTAMPTZ).format(role.valid_until, Locale()))}"


def roles(access: Access) -> Iterator[Step]:
    for role in sorted(access.all_roles(), key=lambda each: each.name):
        name = quoted(role.name)
        if role.id != SUPERUSER:
            yield " ".join([f"CREATE ROLE {name}", *_attributes(role)])
        if role.password is not None:
            yield Caveat(f"the password of role {name} is left out: set it again with ALTER ROLE")
        for setting, value in role.settings:
            given = value if setting == "search_path" else quoted_text(value)
            yield f"ALTER ROLE {name} SET {quoted(setting)} = {given}"
    yield from sorted(
        f"GRANT {_name(access, each.role)} TO {_name(access, each.member)}{' WITH ADMIN OPTION' * each.admin}"
        f" GRANTED BY {_name(access, each.grantor)}"
        for each in access.memberships
    )


def privileges(speller: Speller) -> Iterator[str]:
    """Schemas come first, because passing a privilege on takes the use of its object's schema."""
    catalog, access = speller.catalog, speller.catalog.access
    subjects = []
    for each in securables(catalog).values():
        entry = catalog.entries.get(each.id)
        if not isinstance(entry, Member):
            is_kept = each.id == DATABASE or each.kind is ObjectKind.SCHEMA or is_lasting(each.id, speller)
            subjects += [(False, quoted(each.name), each)] * is_kept
        elif not catalog.is_temporary(entry):
            subjects.append((True, speller.signature(entry), each))
    subjects.sort(key=lambda each: (*each[:2], each[2].kind))
    for _, name, each in subjects:
        has_table = each.id in catalog.sequences and catalog.sequences[each.id].table
        if (owner := each.acl(catalog).owner) != SUPERUSER and not has_table:
            yield f"ALTER {each.noun.upper()} {name} OWNER TO {_name(access, owner)}"
    for _, name, each in subjects:
        acl = each.acl(catalog)
        yield from _changes(access, _first_grants(each, acl.owner), acl, f"{each.kind.upper()} {name}")
    for default in access.defaults:
        if default.schema is None or not catalog.schemas[default.schema].temporary:
            acl, kind = default.acl, default.kind
            head = f"ALTER DEFAULT PRIVILEGES FOR ROLE {_name(access, acl.owner)} "
            head += (
                "" if default.schema is None else f"IN SCHEMA {quoted(catalog.schemas[default.schema].name)} "
            )
            first = Acl.initial(kind, acl.owner).grants if default.schema is None else ()
            yield from (head + each for each in _changes(access, first, acl, f"{kind.upper()}S"))


def is_lasting(id: int, speller: Speller) -> bool:
    """Whether a job or subscription outlives the session that made it."""
    catalog = speller.catalog
    needed = map(catalog.entries.get, catalog.entries[id].needs())
    return not any(isinstance(each, Member) and catalog.is_temporary(each) for each in needed)


def _first_grants(subject: Securable, owner: int) -> list[Grant]:
    """Those that it has once it is made and handed over."""
    grants = Access().acl(subject.kind, subject.id).grants
    return [
        Grant(owner if each.grantee == SUPERUSER else each.grantee, owner, each.privilege) for each in grants
    ]


def _changes(access: Access, first: Iterable[Grant], acl: Acl, subject: str) -> Iterator[str]:
    for (_, grantee, _), names in _grouped(each for each in first if each not in acl.grants).items():
        yield f"REVOKE {names} ON {subject} FROM {_name(access, grantee)}"
    added = sorted(
        (each for each in acl.grants if each not in first), key=lambda each: each.grantor != acl.owner
    )
    for (grantor, grantee, grantable), names in _grouped(added).items():
        grant = f"GRANT {names} ON {subject} TO {_name(access, grantee)}{' WITH GRANT OPTION' * grantable}"
        yield from (
            [grant] if grantor == acl.owner else [f"SET ROLE {_name(access, grantor)}", grant, "RESET ROLE"]
        )


def _grouped(grants: Iterable[Grant]) -> dict[tuple[int, int, bool], str]:
    groups: dict[tuple[int, int, bool], list[str]] = {}
    for each in grants:
        groups.setdefault((each.grantor, each.grantee, each.grantable), []).append(each.privilege.name)
    return {key: ", ".join(sorted(names)) for key, names in groups.items()}
