"""Privileges in the form of aclitem[]."""

import re
from collections.abc import Iterator

from ivm.catalog.access import PUBLIC, Access, Acl, Grant, ObjectKind, Privilege
from ivm.identifiers import always_quoted
from ivm.types.arrays import Array

LETTERS = {
    ObjectKind.TABLE: "r",
    ObjectKind.SEQUENCE: "S",
    ObjectKind.FUNCTION: "f",
    ObjectKind.TYPE: "T",
    ObjectKind.SCHEMA: "n",
    ObjectKind.DATABASE: "d",
}
_NAME = r'((?:"[^"]*")+|[^=/"]*)'
_ITEM = re.compile(rf"{_NAME}=([a-zA-Z*]*)/{_NAME}")


def _role(access: Access, id: int) -> str:
    role = access.role(id)
    name = "" if id == PUBLIC else role.name if role else str(id)
    return name if re.fullmatch(r"\w*", name, re.ASCII) else always_quoted(name)


def items(access: Access, acl: Acl) -> Array:
    held: dict[tuple[int, int], dict[Privilege, bool]] = {}
    for grant in acl.grants:
        held.setdefault((grant.grantee, grant.grantor), {})[grant.privilege] = grant.grantable
    texts = []
    for (grantee, grantor), own in held.items():
        letters = "".join(each + "*" * own[each] for each in Privilege if each in own)
        texts.append(f"{_role(access, grantee)}={letters}/{_role(access, grantor)}")
    return Array.of(texts)


def grants_in(access: Access, item: str) -> Iterator[Grant]:
    def id_of(text: str) -> int:
        role = access.role_named(text[1:-1].replace('""', '"') if text.startswith('"') else text)
        return role.id if role else PUBLIC

    if match := _ITEM.fullmatch(item):
        for letter, star in re.findall(r"(\w)(\*?)", match[2]):
            yield Grant(id_of(match[1]), id_of(match[3]), Privilege(letter), bool(star))


def ownership(access: Access, kind: ObjectKind, id: int) -> tuple[int, Array | None]:
    """An object's owner, and its privileges unless they are those that it started with."""
    acl = access.acl(kind, id)
    return acl.owner, None if acl == Acl.initial(kind, acl.owner) else items(access, acl)
