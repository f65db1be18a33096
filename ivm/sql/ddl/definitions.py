"""Definitions made from a query, and statements that empty or refresh a relation."""

from __future__ import annotations

from collections.abc import Sequence

from ivm.catalog import Attribute, Member, Relation, RelationKind
from ivm.errors import SqlError, SqlState, unsupported
from ivm.plan.nodes import OnClose, Query
from ivm.sql.binder import Binder
from ivm.sql.bound.definitions import CreateView, Refresh
from ivm.sql.bound.rows import Truncate
from ivm.sql.bound.tables import AddColumn, CreateTable
from ivm.sql.ddl.objects import find_target
from ivm.sql.ddl.tables import on_commit
from ivm.sql.dml.assignments import check_attributes
from ivm.sql.names import find_relation, is_temporary, new_place
from ivm.sql.options import relation_options
from ivm.sql.parsing.parser import Parsed
from ivm.sql.parsing.tokens import Tokens, tokenize
from ivm.sql.parsing.tree import Node, bodies, refuse_fields, strings
from ivm.sql.scope import Scope


def _named_query(node: Node, names: Sequence[str], too_many: str, scope: Scope) -> Query:
    if "SelectStmt" not in node:
        raise unsupported("CREATE TABLE AS EXECUTE")
    selection = scope.query(node["SelectStmt"])
    if len(names) > len(selection.outputs):
        raise SqlError(SqlState.SYNTAX_ERROR, too_many)
    for place, name in enumerate(names):
        selection.outputs[place] = selection.outputs[place]._replace(name=name)
    query = selection.finish(scope.binder)
    check_attributes(_attributes(query))
    return query


def _attributes(query: Query) -> tuple[Attribute, ...]:
    return tuple(
        Attribute(column.name, column.type, type_needs=(column.type.enum.oid,) if column.type.enum else ())
        for column in query.columns
    )


def _query_text(parsed: Parsed) -> str:
    """What follows AS."""
    text = parsed.text
    tokens = Tokens(tokenize(text))
    last = len(tokens) - 1 - (tokens.word(len(tokens) - 1) == ";")
    last -= 2 * tokens.match(last - 1, "with data")
    return text[tokens[tokens.find("as") + 1].start : tokens[last].end]


def create_view(body: Node, parsed: Parsed, scope: Scope) -> CreateView:
    place = new_place(scope.binder, body["view"])
    if body["withCheckOption"] != "NO_CHECK_OPTION":
        raise unsupported("WITH CHECK OPTION")
    scope.binder.allow_params = False
    too_many = "CREATE VIEW specifies more column names than columns"
    query = _named_query(body["query"], strings(body.get("aliases")), too_many, scope)
    options, uses = relation_options(body.get("options")), tuple(scope.binder.dependencies)
    if became := _reads_temporary(scope.binder) and not is_temporary(scope.binder, place.schema):
        place = place if "schemaname" in body["view"] else place._replace(schema=scope.binder.path.temporary)
    return CreateView(
        place, False, query, _query_text(parsed), uses, options, False, "replace" in body, became
    )


def _reads_temporary(binder: Binder) -> bool:
    named = map(binder.catalog.entries.get, binder.dependencies)
    return any(isinstance(each, Member) and is_temporary(binder, each.schema) for each in named)


def create_from_query(body: Node, parsed: Parsed, scope: Scope) -> CreateTable | CreateView:
    """CREATE TABLE AS, or CREATE MATERIALIZED VIEW."""
    binder, into = scope.binder, body["into"]
    place = new_place(binder, into["rel"])
    refuse_fields(into, {"tableSpaceName": "TABLESPACE", "accessMethod": "a table access method"})
    action = on_commit(into["onCommit"], place, binder)
    query = _named_query(
        body["query"], strings(into.get("colNames")), "too many column names were specified", scope
    )
    options, if_not_exists = relation_options(into.get("options")), "if_not_exists" in body
    if body.get("objtype") != "OBJECT_MATVIEW":
        columns = tuple(map(AddColumn, _attributes(query)))
        source = None if "skipData" in into else query
        return CreateTable(place, columns, (), options, if_not_exists, action, source, "CREATE TABLE AS")
    if _reads_temporary(binder) or is_temporary(binder, place.schema):
        raise SqlError(
            SqlState.FEATURE_NOT_SUPPORTED, "materialized views must not use temporary tables or views"
        )
    if binder.uses_params:
        raise SqlError(
            SqlState.FEATURE_NOT_SUPPORTED, "materialized views may not be defined using bound parameters"
        )
    _refuse_no_data(into)
    if parsed.extension.emit_on_close:
        query = Query(OnClose(query.plan), query.columns, query.order)
    replace = parsed.extension.replace
    if replace and if_not_exists:
        raise SqlError(SqlState.SYNTAX_ERROR, "OR REPLACE and IF NOT EXISTS cannot be used together")
    return CreateView(
        place, True, query, _query_text(parsed), tuple(binder.dependencies), options, if_not_exists, replace
    )


def _refuse_no_data(body: Node) -> None:
    if "skipData" in body:
        raise unsupported("WITH NO DATA", hint="A materialized view is always kept current.")


def relation_of_kind(range_var: Node, kind: RelationKind, scope: Scope) -> Relation:
    return scope.binder.catalog.relations[find_target(scope.binder, range_var, kind).entry]


def truncate(body: Node, scope: Scope) -> Truncate:
    named = (relation_of_kind(each, RelationKind.TABLE, scope).id for each in bodies(body["relations"]))
    count = len(tables := list(dict.fromkeys(named)))
    for id in tables if body["behavior"] == "DROP_CASCADE" else ():
        children = (key.table for key in scope.binder.catalog.foreign_keys.values() if key.parent == id)
        tables += [child for child in dict.fromkeys(children) if child not in tables]
    return Truncate(tuple(tables), count, "restart_seqs" in body)


def refresh(body: Node, scope: Scope) -> Refresh:
    """It never blocks a reader, so it is always CONCURRENTLY."""
    relation = find_relation(scope.binder, body["relation"], positioned=False)
    if relation.kind is not RelationKind.MATERIALIZED_VIEW:
        state = (
            SqlState.FEATURE_NOT_SUPPORTED
            if relation.kind is RelationKind.TABLE
            else SqlState.WRONG_OBJECT_TYPE
        )
        raise SqlError(state, f'"{relation.name}" is not a materialized view')
    _refuse_no_data(body)
    return Refresh(relation.id)
