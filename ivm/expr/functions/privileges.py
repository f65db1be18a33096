"""The functions that ask what a role may do."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

from ivm.catalog import SYSTEM_SCHEMAS, Relation
from ivm.catalog.access import DATABASE, PRIVILEGES, PUBLIC, Acl, ObjectKind, Privilege
from ivm.catalog.namespace import Namespace
from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from ivm.expr.functions.object_names import catalog_function, family
from ivm.expr.functions.session import STABLE, session_of
from ivm.system import acls, relations
from ivm.system.directories import Classes, Roles, Schemas, Signatures, Types
from ivm.system.viewpoint import namespace_of
from ivm.types.arrays import Array
from ivm.types.base import invalid_parameter

_COLUMN_PRIVILEGES = (Privilege.SELECT, Privilege.INSERT, Privilege.UPDATE, Privilege.REFERENCES)


def _words(text: str) -> Iterator[tuple[str, bool, str]]:
    """Each privilege of a list: its name, whether the right to pass it on is asked for, and its text."""
    for written in map(str.strip, text.split(",")):
        word = written.upper().removesuffix(" WITH GRANT OPTION").removesuffix(" WITH ADMIN OPTION")
        yield word, word != written.upper(), written


def _unrecognized(written: str) -> SqlError:
    return invalid_parameter(f'unrecognized privilege type: "{written}"')


def _wanted(text: str, allowed: tuple[Privilege, ...]) -> list[tuple[Privilege, bool]]:
    wanted = []
    for word, to_grant, written in _words(text):
        privilege = Privilege.__members__.get("TEMPORARY" if word == "TEMP" else word)
        if privilege is None or privilege not in allowed:
            raise _unrecognized(written)
        wanted.append((privilege, to_grant))
    return wanted


class _Target(NamedTuple):
    kind: ObjectKind
    id: int
    everyone: Privilege | None = None  # What all may do with a system object.


def _relation(namespace: Namespace, named: int | str) -> _Target | None:
    classes = Classes(namespace)
    if (found := classes.get(classes.find(named) if isinstance(named, str) else named)) is None:
        return None
    member = found.member
    if not isinstance(member, Relation):
        return _Target(ObjectKind.SEQUENCE, member.id)
    system = (
        relations.declarations(member.schema).get(member.name) if member.schema in SYSTEM_SCHEMAS else None
    )
    return _Target(ObjectKind.TABLE, member.id, Privilege.SELECT if system and not system.secret else None)


def _schema(namespace: Namespace, named: int | str) -> _Target | None:
    id = Schemas(namespace).named(named) if isinstance(named, str) else named
    everyone = Privilege.USAGE if id in SYSTEM_SCHEMAS else None
    return _Target(ObjectKind.SCHEMA, id, everyone) if id in namespace.catalog.schemas else None


def _function(namespace: Namespace, named: int | str) -> _Target | None:
    functions = Signatures(namespace)
    found = functions.get(functions.find(named) if isinstance(named, str) else named)
    return None if found is None else _Target(ObjectKind.FUNCTION, found.id)


def _type(namespace: Namespace, named: int | str) -> _Target | None:
    types = Types(namespace)
    found = types.get(types.find(named) if isinstance(named, str) else named)
    return None if found is None else _Target(ObjectKind.TYPE, (found.type.enum or found.type).oid)


def _database(namespace: Namespace, named: int | str) -> _Target | None:
    return _Target(ObjectKind.DATABASE, DATABASE) if isinstance(named, str) or named == DATABASE else None


def _has_column(namespace: Namespace, relation: int, column: int | str) -> bool:
    found = Classes(namespace).get(relation)
    assert found
    if isinstance(column, str) and all(each.name != column for each in found.attributes):
        raise SqlError(
            SqlState.UNDEFINED_COLUMN, f'column "{column}" of relation "{found.name}" does not exist'
        )
    return isinstance(column, str) or 0 < column <= len(found.attributes)


def _role(namespace: Namespace, named: int | str) -> int:
    return named if isinstance(named, int) else PUBLIC if named == "public" else Roles(namespace).named(named)


def _declare(name: str, doc: str, forms: list[str], answer: Callable[..., bool | None]) -> None:
    """`answer` takes the Namespace and a role first. A call may leave out the role, for the current one."""

    def of_role(environment: Environment, role: int | str, *args: Any) -> bool | None:
        namespace = namespace_of(session_of(environment))
        return answer(namespace, _role(namespace, role), *args)

    def of_current(environment: Environment, *args: Any) -> bool | None:
        return of_role(environment, session_of(environment).role, *args)

    for role, form in product(("", "name, ", "oid, "), forms):
        family.add(
            f"{name}({role}{form}, text) -> bool", doc, of_role if role else of_current, volatility=STABLE
        )


def _declare_test(
    noun: str,
    find: Callable[[Namespace, int | str], _Target | None],
    allowed: tuple[Privilege, ...],
    columns: tuple[str, ...] = ("",),
) -> None:
    def answer(namespace: Namespace, role: int, named: int | str, *rest: Any) -> bool | None:
        *column, text = rest
        wanted, target, access = _wanted(text, allowed), find(namespace, named), namespace.catalog.access
        if target is None or (column and not _has_column(namespace, target.id, *column)):
            return None
        acl = access.acl(target.kind, target.id)
        return any(
            (privilege is target.everyone and not to_grant)
            or access.allows(role, privilege, acl, to_grant=to_grant)
            for privilege, to_grant in wanted
        )

    doc = "Whether a role, or else the current one, has any of the listed privileges on the object."
    _declare(f"has_{noun}_privilege", doc, [a + b for a, b in product(("text", "oid"), columns)], answer)


_declare_test("table", _relation, PRIVILEGES[ObjectKind.TABLE])
_declare_test("any_column", _relation, _COLUMN_PRIVILEGES)
_declare_test("column", _relation, _COLUMN_PRIVILEGES, (", text", ", int2"))
_declare_test("sequence", _relation, PRIVILEGES[ObjectKind.SEQUENCE])
_declare_test("schema", _schema, PRIVILEGES[ObjectKind.SCHEMA])
_declare_test("function", _function, PRIVILEGES[ObjectKind.FUNCTION])
_declare_test("type", _type, PRIVILEGES[ObjectKind.TYPE])
_declare_test("database", _database, PRIVILEGES[ObjectKind.DATABASE])


def _has_role(namespace: Namespace, role: int, named: int | str, text: str) -> bool:
    access, group, held = namespace.catalog.access, _role(namespace, named), False
    for word, admin, written in _words(text):
        if word not in ("USAGE", "MEMBER"):
            raise _unrecognized(written)
        if admin:
            admins = {each.member for each in access.memberships if each.role == group and each.admin}
            held |= access.is_superuser(role) or not admins.isdisjoint(access.groups(role, inherited=False))
        else:
            held |= (access.acts_as if word == "USAGE" else access.is_member)(role, group)
    return held


_declare(
    "pg_has_role", "Whether a role is a MEMBER of another, or has its USAGE.", ["name", "oid"], _has_role
)


@catalog_function("acldefault(char, oid) -> aclitem[]")
def acldefault(namespace: Namespace, letter: str, owner: int) -> Array:
    """The privileges that a kind of object starts with."""
    kinds = {each: kind for kind, each in acls.LETTERS.items()} | {"s": ObjectKind.SEQUENCE}
    if letter not in kinds:
        raise invalid_parameter(f"unrecognized object type abbreviation: {letter}")
    return acls.items(namespace.catalog.access, Acl.initial(kinds[letter], owner))


@catalog_function(
    "aclexplode(aclitem[]) -> table(grantor oid, grantee oid, privilege_type text, is_grantable bool)",
    can_raise=False,
)
def aclexplode(namespace: Namespace, items: Array) -> Iterator[tuple[int, int, str, bool]]:
    """A row for each privilege."""
    for item in filter(None, items.items):
        for grant in acls.grants_in(namespace.catalog.access, item):
            yield grant.grantor, grant.grantee, grant.privilege.name, grant.grantable
