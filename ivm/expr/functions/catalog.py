"""The rows of system relations, and the functions that describe an object."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ivm.batches.zset import Sizes, ZSet
from ivm.catalog import Relation
from ivm.catalog.access import ObjectKind, Privilege
from ivm.catalog.namespace import Namespace
from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate_arrays import working_values
from ivm.expr.functions.object_names import catalog_function, family
from ivm.expr.functions.session import STABLE, VOLATILE, session_of
from ivm.expr.registry import Family, Form
from ivm.sql.parsing.respelling import body_text, query_text
from ivm.sql.parsing.tokens import keywords
from ivm.system import relations
from ivm.system.definitions import Definitions
from ivm.system.deparse import without_casts
from ivm.system.directories import Classes, Functions
from ivm.system.objects import holder, objects_of
from ivm.system.rows import as_batch, batch_of
from ivm.system.rows.dependencies import Address, comment_on
from ivm.system.trees import Tree, expressions_at
from ivm.system.viewpoint import namespace_of
from ivm.types.object_names import ObjectName

internal = Family(family.title, internal=True)
_ENCODINGS = {0: "SQL_ASCII", 6: "UTF8"}
_KEYWORD_CATEGORIES = {
    "U": "unreserved",
    "C": "unreserved (cannot be function or type name)",
    "T": "reserved (can be function or type name)",
    "R": "reserved",
}


def _read(environment: Environment, name: str) -> tuple[Relation, ZSet]:
    session = session_of(environment)
    catalog, (relation, live, secret) = namespace_of(session).catalog, relations.by_full_name(name)
    if secret and not catalog.access.is_superuser(session.role):
        raise SqlError(SqlState.INSUFFICIENT_PRIVILEGE, f"permission denied for {relation.describe()}")
    return relation, as_batch(relation, session.live_rows(name)) if live else batch_of(relation, catalog)


def _rows(environment: Environment, name: str) -> Iterator[tuple[Any, ...]]:
    relation, batch = _read(environment, name)
    return zip(*map(working_values, batch.columns, (each.type for each in relation.attributes)), strict=True)


def _batches(environment: Environment, names: pa.Array) -> Iterator[tuple[Any, Any]]:
    for source, name in enumerate(names.to_pylist()):
        batch = _read(environment, name)[1]
        for start in range(0, len(batch), Sizes.batch_rows):
            part = batch.slice(start, start + Sizes.batch_rows)
            yield np.full(len(part), source), part.columns


internal.add(
    f"{relations.READ} -> setof record", "", _rows, _batches, volatility=STABLE, can_raise=False, blocks=True
)


def _sequence_state(environment: Environment, oid: int, *enough: Privilege) -> tuple[int, bool]:
    session = session_of(environment)
    catalog = session.namespace.catalog
    if (sequence := catalog.sequences.get(oid)) is None:
        raise SqlError(SqlState.UNDEFINED_TABLE, f"there is no sequence with OID {oid}")
    acl = catalog.access.acl(ObjectKind.SEQUENCE, oid)
    if not any(catalog.access.allows(session.role, privilege, acl) for privilege in enough):
        raise SqlError(SqlState.INSUFFICIENT_PRIVILEGE, f"permission denied for {sequence.describe()}")
    return session.sequences.state(sequence)


@internal("sequence_state(oid) -> setof record", volatility=VOLATILE)
def sequence_state(environment: Environment, oid: int) -> Iterator[tuple[int, int, bool]]:
    value, called = _sequence_state(environment, oid, Privilege.SELECT)
    yield value, 0, called


@family("pg_sequence_last_value(regclass) -> int8", volatility=VOLATILE)
def pg_sequence_last_value(environment: Environment, sequence: ObjectName) -> int | None:
    """The last value that a sequence gave to any session."""
    value, called = _sequence_state(environment, sequence.oid, Privilege.SELECT, Privilege.USAGE)
    return value if called else None


def _printing(*signatures: str) -> Callable[[Form], Form]:
    """Declares a function that takes the Namespace, and a way to make `Definitions` given `pretty`."""

    def declare(row: Form) -> Form:
        def in_session(environment: Environment, *args: Any) -> Any:
            namespace = namespace_of(session_of(environment))
            return row(namespace, partial(Definitions, namespace, environment.locale), *args)

        for signature in signatures:
            family.add(
                f"{signature} -> text", row.__doc__ or "", in_session, volatility=STABLE, can_raise=False
            )
        return row

    return declare


@_printing("pg_get_expr(pg_node_tree, oid)", "pg_get_expr(pg_node_tree, oid, bool)")
def pg_get_expr(namespace: Namespace, printer: Form, tree: str, oid: int, pretty: bool = False) -> str | None:
    """A default, check, index key or predicate from a system table, as SQL."""
    exprs = expressions_at(namespace.catalog, tree)
    deparser = printer(pretty).deparser(namespace.catalog.relations.get(oid))
    is_default = Tree.DEFAULT in tree or Tree.ARGUMENTS in tree
    return deparser.listed(map(without_casts, exprs) if is_default else exprs) or None


@_printing("pg_get_constraintdef(oid)", "pg_get_constraintdef(oid, bool)")
def pg_get_constraintdef(namespace: Namespace, printer: Form, oid: int, pretty: bool = False) -> str | None:
    """A constraint as SQL."""
    found = objects_of(namespace.catalog).constraints.get(oid)
    return printer(pretty).constraint(*found) if found else None


@_printing("pg_get_indexdef(oid)", "pg_get_indexdef(oid, int4, bool)")
def pg_get_indexdef(
    namespace: Namespace, printer: Form, oid: int, column: int = 0, pretty: bool = False
) -> Any:
    """An index as SQL, or the one of its columns that is given."""
    relation, index = Classes(namespace).get(oid) or (None, None)
    if index is None:
        return None
    if not column:
        return printer(pretty).index(relation, index)
    positions = (*(key.position for key in index.keys), *index.included)
    return (
        printer(pretty).index_column(relation, index, positions[column - 1])
        if 0 < column <= len(positions)
        else ""
    )


def _declare_of_function(name: str, doc: str, text: Form) -> None:
    def row(namespace: Namespace, printer: Form, oid: int) -> str | None:
        found = Functions(namespace).get(oid)
        return text(printer(), found) if found else None

    row.__doc__ = doc
    _printing(f"pg_get_{name}(oid)")(row)


_declare_of_function("functiondef", "A function as SQL.", Definitions.function)
_declare_of_function("function_result", "What follows RETURNS.", Definitions.result)
_declare_of_function("function_arguments", "A function's parameters.", Definitions.arguments)
_declare_of_function(
    "function_identity_arguments",
    "The same, without defaults.",
    partial(Definitions.arguments, defaults=False),
)


@catalog_function(
    *(f"pg_get_viewdef({each}) -> text" for each in ("oid", "oid, bool", "oid, int4", "text", "text, bool"))
)
def pg_get_viewdef(namespace: Namespace, view: int | str, layout: int = 0) -> str | None:
    """A view's query, as it was written but for what has been renamed."""
    classes = Classes(namespace)
    relation, index = classes.get(classes.find(view) if isinstance(view, str) else view) or (None, None)
    text = query_text(relation, namespace) if isinstance(relation, Relation) and not index else None
    return text and f" {text};"


@catalog_function("pg_get_function_sqlbody(oid) -> text", can_raise=False)
def pg_get_function_sqlbody(namespace: Namespace, oid: int) -> str | None:
    """A function's body, unless it was given as a string."""
    found = Functions(namespace).get(oid)
    return body_text(found, namespace) if found and found.standard_body else None


@catalog_function("pg_get_userbyid(oid) -> name", can_raise=False)
def pg_get_userbyid(namespace: Namespace, oid: int) -> str:
    """A role's name."""
    role = namespace.catalog.access.role(oid)
    return role.name if role else f"unknown (OID={oid})"


@catalog_function(
    "obj_description(oid) -> text",
    "obj_description(oid, name) -> text",
    "shobj_description(oid, name) -> text",
    can_raise=False,
)
def obj_description(namespace: Namespace, oid: int, table: str | None = None) -> str | None:
    """The comment on an object, given the system table that lists it."""
    tables = [table] if table else ["pg_class", "pg_proc", "pg_type", "pg_namespace", "pg_constraint"]
    objects = (
        objects_of(namespace.catalog) if oid in namespace.catalog.schemas else holder(namespace.catalog, oid)
    )
    return next(filter(None, (comment_on(objects, Address(each, oid)) for each in tables)), None)


@catalog_function("col_description(oid, int4) -> text", can_raise=False)
def col_description(namespace: Namespace, oid: int, column: int) -> str | None:
    """The comment on a relation's column."""
    return comment_on(objects_of(namespace.catalog), Address("pg_class", oid, column))


@catalog_function("pg_my_temp_schema() -> oid", can_raise=False)
def pg_my_temp_schema(namespace: Namespace) -> int:
    """The session's temporary schema, or 0."""
    return namespace.path.temporary


@catalog_function("pg_is_other_temp_schema(oid) -> bool", can_raise=False)
def pg_is_other_temp_schema(namespace: Namespace, oid: int) -> bool:
    """Whether it is another session's temporary schema."""
    schema = namespace.catalog.schemas.get(oid)
    return schema is not None and schema.temporary and oid != namespace.path.temporary


def _declare_size(name: str, doc: str, *, own: bool, indexes: bool, helpers: bool) -> None:
    def size(environment: Environment, relation: ObjectName) -> int | None:
        session = session_of(environment)
        member, index = Classes(session.namespace).get(relation.oid) or (None, None)
        if not isinstance(member, Relation):
            return None if member is None else 0
        if index is not None:
            return session.stored_bytes([index.id]) if own else 0
        rows, *others = [each.id for each in member.all_indexes] or [0]
        rest = set(member.traces()) - {rows, *others}
        return session.stored_bytes([*[rows] * own, *others * indexes, *list(rest) * helpers])

    family.add(f"{name}(regclass) -> int8", doc, size, volatility=VOLATILE, can_raise=False)


_declare_size(
    "pg_relation_size", "Bytes of a relation's or index's rows.", own=True, indexes=False, helpers=False
)
_declare_size("pg_table_size", "With a view's state and kept changes.", own=True, indexes=False, helpers=True)
_declare_size(
    "pg_indexes_size", "Of its indexes, but for the primary key.", own=False, indexes=True, helpers=False
)
_declare_size("pg_total_relation_size", "Of all those together.", own=True, indexes=True, helpers=True)


@family("pg_database_size(name) -> int8", volatility=VOLATILE, can_raise=False)
@family("pg_database_size(oid) -> int8", volatility=VOLATILE, can_raise=False)
@family("pg_tablespace_size(name) -> int8", volatility=VOLATILE, can_raise=False)
@family("pg_tablespace_size(oid) -> int8", volatility=VOLATILE, can_raise=False)
def pg_database_size(environment: Environment, database: int | str) -> int:
    """Bytes of all relations."""
    session = session_of(environment)
    return session.stored_bytes(
        id for each in session.namespace.catalog.entries.values() for id in each.traces()
    )


@family("pg_get_keywords() -> table(word text, catcode char, barelabel bool, catdesc text, baredesc text)")
def pg_get_keywords() -> Iterator[tuple[str, str, bool, str, str]]:
    """SQL's key words, and how far each is reserved."""
    for word, code, bare in keywords():
        yield word, code, bare, _KEYWORD_CATEGORIES[code], "can be bare label" if bare else "requires AS"


@family("pg_encoding_to_char(int4) -> name", can_raise=False)
def pg_encoding_to_char(number: int) -> str:
    """The name of an encoding that the server speaks."""
    return _ENCODINGS.get(number, "")


@family("pg_char_to_encoding(name) -> int4", can_raise=False)
def pg_char_to_encoding(name: str) -> int:
    """Its number, or -1."""
    return next((number for number, each in _ENCODINGS.items() if each == name.upper().replace("-", "")), -1)


family.add("getdatabaseencoding() -> name", "UTF8.", lambda: _ENCODINGS[6], can_raise=False)
family.add("pg_tablespace_location(oid) -> text", "Empty: all is in the data directory.", lambda oid: "")
family.add(
    "pg_relation_is_publishable(regclass) -> bool", "False: there are no publications.", lambda _: False
)
family.add(
    "pg_partition_ancestors(regclass) -> table(relid regclass)",
    "None: there are no partitions.",
    lambda _: (),
)
for _signature in (
    "pg_get_partkeydef(oid)",
    "pg_get_partition_constraintdef(oid)",
    "pg_get_ruledef(oid)",
    "pg_get_ruledef(oid, bool)",
    "pg_get_statisticsobjdef(oid)",
    "pg_get_statisticsobjdef_columns(oid)",
    "pg_get_triggerdef(oid)",
    "pg_get_triggerdef(oid, bool)",
):
    family.add(f"{_signature} -> text", "Null: there is no such object.", lambda *_: None, can_raise=False)


@family("pg_options_to_table(text[]) -> table(option_name text, option_value text)", can_raise=False)
def pg_options_to_table(options: Any) -> Iterator[tuple[str, str | None]]:
    """Each `name=value` as a row."""
    for name, equals, value in (each.partition("=") for each in options.items if each is not None):
        yield name, value if equals else None
