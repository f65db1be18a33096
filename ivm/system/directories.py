"""From an object's name to its OID and back, as one session sees them: what the reg* types read and print."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ivm.catalog import Member, Relation, Routine, UserType
from ivm.catalog.namespace import Namespace
from ivm.errors import SqlError, SqlState
from ivm.identifiers import dotted_parts, quoted
from ivm.system.objects import Class, Derived, NamedType, find_member, find_routines, holder
from ivm.types import (
    SqlType,
    TypeDefinition,
    array_of,
    definition,
    describe,
    find_type,
    is_missing_type,
    type_named,
)
from ivm.types.arrays import ArrayType
from ivm.types.object_names import Directory, ObjectNameType

_LONGEST_NAME = 8192
_SIGNATURE = re.compile(r'((?:"[^"]*+"|[^"(])++)\((.*)\)\s*+', re.DOTALL)
_ARGUMENT = re.compile(r'(?:"[^"]*+"|\([^()]*+\)|[^,])++')


class NotFound(SqlError):
    """The name is well formed, so to_regclass() and its kin give null."""


def _only_part(text: str) -> str:
    name, *others = dotted_parts(text)
    if others:
        raise SqlError(SqlState.INVALID_NAME, "invalid name syntax")
    return name


def _split(namespace: Namespace, text: str) -> tuple[str | None, str]:
    return _qualified(namespace, dotted_parts(text))


def _qualified(namespace: Namespace, parts: Sequence[str]) -> tuple[str | None, str]:
    *qualifiers, name = parts
    if len(parts) > 3:
        message = f"improper qualified name (too many dotted names): {'.'.join(parts)}"
        raise SqlError(SqlState.SYNTAX_ERROR, message)
    if qualifiers and namespace.schema(qualifiers[-1]) is None:
        raise NotFound(SqlState.INVALID_SCHEMA_NAME, f'schema "{qualifiers[-1]}" does not exist')
    return qualifiers[-1] if qualifiers else None, name


def in_schema(namespace: Namespace, member: Member, name: str) -> str:
    schema = namespace.catalog.schemas[member.schema]
    return f"{'pg_temp' if schema.id == namespace.path.temporary else quoted(schema.name)}.{quoted(name)}"


class _Directory:
    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self.catalog = namespace.catalog


class Classes(_Directory):
    def get(self, oid: int) -> Class | None:
        return holder(self.catalog, oid).classes.get(oid)

    def find(self, text: str) -> int:
        schema, name = _split(self.namespace, text)
        member = find_member(self.namespace, "relation", schema, name)
        if member is None:
            spelled = f"{schema}.{name}" if schema else name
            raise NotFound(SqlState.UNDEFINED_TABLE, f'relation "{spelled}" does not exist')
        return ((member.index_named(name) if isinstance(member, Relation) else None) or member).id

    def is_visible(self, found: Class) -> bool:
        first = find_member(self.namespace, "relation", None, found.name)
        return first is not None and first.id == found.member.id

    def name(self, oid: int) -> str | None:
        if (found := self.get(oid)) is None:
            return None
        return (
            quoted(found.name)
            if self.is_visible(found)
            else in_schema(self.namespace, found.member, found.name)
        )


class Types(_Directory):
    def get(self, oid: int) -> NamedType | None:
        return holder(self.catalog, oid).types.get(oid)

    def find(self, text: str) -> int:
        from ivm.sql.parsing.type_names import parse_type_name  # Its package imports this module.

        parts, modifiers, has_bounds = parse_type_name(text[:_LONGEST_NAME])
        is_array = has_bounds
        schema, name = _qualified(self.namespace, parts)
        may_be_built_in = schema in (None, "pg_catalog")
        if may_be_built_in and find_type(name):
            return type_named(name, modifiers, is_array).oid
        member = find_member(self.namespace, "type", schema, name)
        if member is None and name.startswith("_") and not is_array:  # What pg_type calls an array.
            member, is_array = find_member(self.namespace, "type", schema, name[1:]), True
        if member is not None and modifiers:
            raise SqlError(SqlState.SYNTAX_ERROR, f'type modifier is not allowed for type "{name}"')
        if isinstance(member, Relation) and not is_array:
            return Derived.ROW_TYPE + member.id
        if isinstance(member, UserType):
            return (array_of(member.type) if is_array else member.type).oid
        if may_be_built_in and is_missing_type(name):
            raise NotFound(SqlState.FEATURE_NOT_SUPPORTED, f"type {name} is not supported")
        spelled = ".".join(parts) + "[]" * has_bounds
        raise NotFound(SqlState.UNDEFINED_OBJECT, f'type "{spelled}" does not exist')

    def is_visible(self, found: NamedType) -> bool:
        if found.member is None:
            return True
        first = find_member(self.namespace, "type", None, found.member.name)
        return first is not None and first.id == found.member.id and find_type(first.name) is None

    def name(self, oid: int, typmod: int = -1) -> str | None:
        if (found := self.get(oid)) is None:
            return None
        if (member := found.member) is None:
            return describe(SqlType(oid, typmod))
        name = (
            quoted(member.name) if self.is_visible(found) else in_schema(self.namespace, member, member.name)
        )
        return f"{name}[]" if definition(found.type).element else name

    def spelled(self, type: SqlType) -> str:
        """With the parts of a MAP or ROW, of which an OID says nothing."""
        if type.fields is None and type.entries is None:
            return self.name(type.oid, type.typmod) or describe(type)
        if (element := definition(type).element) is not None:
            return f"ARRAY<{self.spelled(element)}>"
        if type.entries is not None:
            return f"MAP<{', '.join(map(self.declared, type.entries))}>"
        fields = (f"{quoted(each.name)} {self.declared(each.type)}" for each in type.fields or ())
        return f"ROW<{', '.join(fields)}>"

    def declared(self, type: SqlType) -> str:
        """For a column or a cast, where a bare "character" would mean a length of one."""
        return re.sub(r"^character(?=$|\[)", "bpchar", self.spelled(type))


class Functions(_Directory):
    """By name alone."""

    def get(self, oid: int) -> Routine | None:
        return holder(self.catalog, oid).routines.get(oid)

    def find(self, text: str) -> int:
        found = find_routines(self.namespace, *_split(self.namespace, text))
        if len(found) > 1:
            raise NotFound(SqlState.AMBIGUOUS_FUNCTION, f'more than one function named "{text}"')
        if not found:
            raise NotFound(SqlState.UNDEFINED_FUNCTION, f'function "{text}" does not exist')
        return found[0].id

    def is_visible(self, found: Routine) -> bool:
        return any(each.id == found.id for each in find_routines(self.namespace, None, found.name))

    def name(self, oid: int) -> str | None:
        if (found := self.get(oid)) is None:
            return None
        alone = [each.id for each in find_routines(self.namespace, None, found.name)] == [oid]
        return quoted(found.name) if alone else in_schema(self.namespace, found, found.name)


class Signatures(Functions):
    """By name and argument types."""

    def find(self, text: str) -> int:
        if (match := _SIGNATURE.fullmatch(text[:_LONGEST_NAME])) is None:
            raise SqlError(SqlState.INVALID_TEXT_REPRESENTATION, "expected a left parenthesis")
        types = list(map(Types(self.namespace).find, _ARGUMENT.findall(match[2].strip())))
        for each in find_routines(self.namespace, *_split(self.namespace, match[1])):
            if [parameter.type.oid for parameter in each.parameters] == types:
                return each.id
        raise NotFound(SqlState.UNDEFINED_FUNCTION, f'function "{text}" does not exist')

    def name(self, oid: int) -> str | None:
        if (found := self.get(oid)) is None:
            return None
        name = quoted(found.name) if self.is_visible(found) else in_schema(self.namespace, found, found.name)
        types = (Types(self.namespace).spelled(replace(each.type, typmod=-1)) for each in found.parameters)
        return f"{name}({','.join(types)})"


class Schemas(_Directory):
    def find(self, text: str) -> int:
        return self.named(_only_part(text))

    def named(self, name: str) -> int:
        if (schema := self.catalog.schemas_by_name.get(name)) is None:
            raise NotFound(SqlState.INVALID_SCHEMA_NAME, f'schema "{name}" does not exist')
        return schema.id

    def name(self, oid: int) -> str | None:
        schema = self.catalog.schemas.get(oid)
        return None if schema is None else quoted(schema.name)


class Roles(_Directory):
    def find(self, text: str) -> int:
        return self.named(_only_part(text))

    def named(self, name: str) -> int:
        if (role := self.catalog.access.role_named(name)) is None:
            raise NotFound(SqlState.UNDEFINED_OBJECT, f'role "{name}" does not exist')
        return role.id

    def name(self, oid: int) -> str | None:
        role = self.catalog.access.role(oid)
        return None if role is None else quoted(role.name)


DIRECTORIES: dict[str, Callable[[Namespace], Directory]] = {
    "regclass": Classes,
    "regtype": Types,
    "regproc": Functions,
    "regprocedure": Signatures,
    "regnamespace": Schemas,
    "regrole": Roles,
}


def definition_within(namespace: Namespace, type: SqlType) -> TypeDefinition:
    """The type's definition, able to look names up if it is a reg* type or an array of one."""
    form = definition(type)
    if isinstance(form, ObjectNameType):
        return form.within(DIRECTORIES[form.name](namespace))
    if form.element and isinstance(definition(form.element), ObjectNameType):
        return ArrayType(form.element, definition_within(namespace, form.element))
    return form
