"""CREATE INDEX."""

from __future__ import annotations

from ivm.catalog import Index, IndexKey, Relation, RelationKind
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import Column, Expr
from ivm.sql.bound.definitions import CreateIndex
from ivm.sql.ddl.formulas import over_row, require_immutable
from ivm.sql.ddl.objects import wrong_kind
from ivm.sql.names import builtin_name, check_collation, column_name, find_member
from ivm.sql.parsing.tree import Node, bodies, refuse_fields, strings
from ivm.sql.query.sorting import nulls_first
from ivm.sql.scope import Scope
from ivm.types import SqlType, definition, describe

_INDEX_FIELDS = {"options": "an index storage parameter", "tableSpace": "TABLESPACE"}
# They all order by code point, as every index does.
_TEXT_CLASSES = [f"{type}{kind}_ops" for type in ("text", "varchar", "bpchar") for kind in ("", "_pattern")]


def create_index(body: Node, outer: Scope) -> CreateIndex:
    binder = outer.binder
    relation, name = find_member(binder, body["relation"], positioned=False), body["relation"]["relname"]
    if not isinstance(relation, Relation) or not relation.indexes or relation.name != name:
        raise wrong_kind("cannot create index on", relation, name)
    refuse_fields(body, _INDEX_FIELDS)
    if body["accessMethod"] != "btree":
        raise unsupported(f'index access method "{body["accessMethod"]}"')
    scope = over_row(relation, binder, "index expressions")
    keys, exprs, labels = [], list[Expr](), []
    for element in bodies(body["indexParams"]):
        value = _value(element, scope)
        _check_ordering(element, value.type)
        if not isinstance(value, Column):
            exprs.append(require_immutable(value, "functions in index expression must be marked IMMUTABLE"))
        descending = element["ordering"] == "SORTBY_DESC"
        position = value.id if isinstance(value, Column) else -len(exprs)
        keys.append(IndexKey(position, descending, nulls_first(element["nulls_ordering"], descending)))
        labels.append(element.get("name") or column_name(element["expr"]).replace("?column?", "expr"))
    included = [_value(element, scope) for element in bodies(body.get("indexIncludingParams"))]
    if not all(isinstance(each, Column) for each in included):
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, "expressions are not supported in included columns")
    predicate = None
    if "whereClause" in body:
        predicate = over_row(relation, binder, "index predicates").condition(body["whereClause"], "WHERE")
        require_immutable(predicate, "functions in index predicate must be marked IMMUTABLE")
    if (exprs or predicate) and relation.kind is not RelationKind.TABLE:
        hint = "Add the expression to the view's columns, and index that."
        raise unsupported("a partial index, or one on an expression, on a materialized view", hint=hint)
    columns = [each for each in included if isinstance(each, Column)]
    index = Index(
        0,
        body.get("idxname"),
        tuple(keys),
        "unique" in body,
        nulls_equal="nulls_not_distinct" in body,
        included=tuple(each.id for each in columns),
        exprs=tuple(exprs),
        predicate=predicate,
        needs=tuple(id for id in binder.dependencies if id != relation.id),
    )
    labels += [each.name for each in columns]
    return CreateIndex(relation.id, index, tuple(labels), "if_not_exists" in body)


def _value(element: Node, scope: Scope) -> Expr:
    if "expr" in element:
        return scope.binder.typed(scope.expr(element["expr"]))
    if not (found := scope.items[0].named(element["name"])):
        raise SqlError(SqlState.UNDEFINED_COLUMN, f'column "{element["name"]}" does not exist')
    return found[0]


def _check_ordering(element: Node, type: SqlType) -> None:
    if "collation" in element:
        check_collation(element["collation"], type, None)
    if "opclass" in element:
        name, form = builtin_name(strings(element["opclass"])), definition(type)
        if name != f"{form.name}_ops" and (name not in _TEXT_CLASSES or form.category != "S"):
            raise unsupported(f'operator class "{name}" for type {describe(type)}')
