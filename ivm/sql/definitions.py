"""Definitions made from a query, and statements that drop, empty or alter a relation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from ivm.catalog import Attribute, Relation, RelationKind
from ivm.errors import SqlError, SqlState, unsupported
from ivm.plan.nodes import Query
from ivm.sql.names import USER_SCHEMA, find_relation, new_relation_name, split_name, undefined_schema
from ivm.sql.options import relation_options
from ivm.sql.parser import Parsed
from ivm.sql.scope import Scope
from ivm.sql.statements import CreateTable, CreateView, Drop, Refresh, SetOptions, Truncate
from ivm.sql.tables import check_attributes, check_on_commit
from ivm.sql.tokens import Tokens, tokenize
from ivm.sql.tree import Node, bodies, items, refuse_fields, strings

_DROPPED: dict[str, Literal["table", "view", "materialized view", "index"]] = {
    "OBJECT_TABLE": "table",
    "OBJECT_VIEW": "view",
    "OBJECT_MATVIEW": "materialized view",
    "OBJECT_INDEX": "index",
}


def object_kind(tag: str) -> str:
    return _DROPPED.get(tag, tag.removeprefix("OBJECT_").replace("_", " ")).upper()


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
    return tuple(Attribute(column.name, column.type) for column in query.columns)


def _query_text(parsed: Parsed) -> str:
    """What follows AS."""
    text = parsed.text
    tokens = Tokens(tokenize(text))
    last = len(tokens) - 1 - (tokens.word(len(tokens) - 1) == ";")
    last -= 2 * tokens.match(last - 1, "with data")
    return text[tokens[tokens.find("as") + 1].start : tokens[last].end]


def create_view(body: Node, parsed: Parsed, scope: Scope) -> CreateView:
    name = new_relation_name(body["view"])
    if body["withCheckOption"] != "NO_CHECK_OPTION":
        raise unsupported("WITH CHECK OPTION")
    scope.binder.allow_params = False
    too_many = "CREATE VIEW specifies more column names than columns"
    query = _named_query(body["query"], strings(body.get("aliases")), too_many, scope)
    options, uses = relation_options(body.get("options")), tuple(scope.binder.dependencies)
    return CreateView(name, False, query, _query_text(parsed), uses, options, replace="replace" in body)


def create_from_query(body: Node, parsed: Parsed, scope: Scope) -> CreateTable | CreateView:
    """CREATE TABLE AS, or CREATE MATERIALIZED VIEW."""
    binder, into = scope.binder, body["into"]
    name = new_relation_name(into["rel"])
    refuse_fields(into, {"tableSpaceName": "TABLESPACE", "accessMethod": "a table access method"})
    check_on_commit(into["onCommit"])
    query = _named_query(
        body["query"], strings(into.get("colNames")), "too many column names were specified", scope
    )
    options, if_not_exists = relation_options(into.get("options")), "if_not_exists" in body
    if body.get("objtype") != "OBJECT_MATVIEW":
        enums = {column.type.enum.oid for column in query.columns if column.type.enum}
        source = None if "skipData" in into else query
        return CreateTable(name, _attributes(query), (), options, if_not_exists, source, tuple(enums))
    if binder.uses_params:
        raise SqlError(
            SqlState.FEATURE_NOT_SUPPORTED, "materialized views may not be defined using bound parameters"
        )
    _refuse_no_data(into)
    replace = parsed.extension.replace
    if replace and if_not_exists:
        raise SqlError(SqlState.SYNTAX_ERROR, "OR REPLACE and IF NOT EXISTS cannot be used together")
    return CreateView(
        name, True, query, _query_text(parsed), tuple(binder.dependencies), options, if_not_exists, replace
    )


def _refuse_no_data(body: Node) -> None:
    if "skipData" in body:
        raise unsupported("WITH NO DATA", hint="A materialized view is always kept current.")


def drop(body: Node, scope: Scope) -> Drop:
    kind = _DROPPED.get(body["removeType"])
    if kind is None:
        raise unsupported(f"DROP {object_kind(body['removeType'])}")
    refuse_fields(body, {"concurrent": "DROP INDEX CONCURRENTLY"})
    names = []
    for each in body["objects"]:
        schema, name = split_name(strings(items(each)))
        if schema is None or schema == USER_SCHEMA:
            names.append(name)
        elif "missing_ok" not in body:
            raise undefined_schema(schema)
    return Drop(kind, tuple(names), "missing_ok" in body, body["behavior"] == "DROP_CASCADE")


def relation_of_kind(range_var: Node, kind: RelationKind, scope: Scope) -> Relation:
    relation = find_relation(scope.binder.catalog, range_var, positioned=False)
    if relation.kind is not kind:
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'"{relation.name}" is not a {kind}')
    return relation


def truncate(body: Node, scope: Scope) -> Truncate:
    """With no sequences or foreign keys, RESTART IDENTITY and CASCADE have nothing more to reach."""
    tables = (relation_of_kind(each, RelationKind.TABLE, scope).id for each in bodies(body["relations"]))
    return Truncate(tuple(dict.fromkeys(tables)))


def refresh(body: Node, scope: Scope) -> Refresh:
    """It never blocks a reader, so it is always CONCURRENTLY."""
    relation = find_relation(scope.binder.catalog, body["relation"], positioned=False)
    if relation.kind is not RelationKind.MATERIALIZED_VIEW:
        state = (
            SqlState.FEATURE_NOT_SUPPORTED
            if relation.kind is RelationKind.TABLE
            else SqlState.WRONG_OBJECT_TYPE
        )
        raise SqlError(state, f'"{relation.name}" is not a materialized view')
    _refuse_no_data(body)
    return Refresh(relation.id)


def alter(body: Node, scope: Scope) -> SetOptions:
    commands, kind = bodies(body["cmds"]), object_kind(body["objtype"])
    if kind != "MATERIALIZED VIEW":
        raise unsupported(f"ALTER {kind}")
    if any(command["subtype"] != "AT_SetRelOptions" for command in commands):
        raise unsupported("ALTER MATERIALIZED VIEW, other than SET (...),")
    refuse_fields(body, {"missing_ok": "ALTER MATERIALIZED VIEW IF EXISTS"})
    view = relation_of_kind(body["relation"], RelationKind.MATERIALIZED_VIEW, scope)
    return SetOptions(
        view.id, relation_options([option for command in commands for option in items(command["def"])])
    )
