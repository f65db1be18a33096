"""What the functions that take whole tables share: `TABLE t PARTITION BY k`, and `DESCRIPTOR(c)`."""

from __future__ import annotations

from ivm.errors import SqlState
from ivm.expr.nodes import Column
from ivm.sql.parsing.tree import Node, error_at, strings
from ivm.sql.query.sources import Source, named_source, subquery_source
from ivm.sql.scope import Scope

_TABLE_COMMAND = {"targetList", "fromClause", "limitOption", "op"}


def call_of(node: Node, function: str) -> list[Node] | None:
    """The arguments, if the node is a call of this function."""
    call = node.get("FuncCall")
    return list(call.get("args", ())) if call and strings(call["funcname"]) == [function] else None


def table_of(node: Node, scope: Scope) -> Source:
    match node:
        case {"SubLink": {"subLinkType": "EXPR_SUBLINK", "subselect": query}}:
            match query["SelectStmt"]:
                case {"targetList": [{"ResTarget": {"location": -1}}], "fromClause": [{"RangeVar": table}]}:
                    if query["SelectStmt"].keys() == _TABLE_COMMAND:  # Its name qualifies the columns.
                        return named_source(table, scope)
            return subquery_source({"subquery": query}, scope)
        case {"ColumnRef": {"fields": [*_, {"String": _}] as fields, "location": location}} if (
            len(fields) < 4
        ):
            parts = zip(("relname", "schemaname", "catalogname"), reversed(strings(fields)), strict=False)
            return named_source({**dict(parts), "location": location}, scope)
    message = "this argument must be a table or a query"
    raise error_at(node, SqlState.SYNTAX_ERROR, message, hint="Write TABLE and its name.")


def column_of(node: Node, scope: Scope, role: str) -> Column:
    """One of the scope's own, by its name."""
    column = scope.expr(node) if "ColumnRef" in node else None
    if not isinstance(column, Column) or scope.binder.references[-1].scope.level is not scope.level:
        raise error_at(node, SqlState.INVALID_COLUMN_REFERENCE, f"{role} must be a column of the table")
    return column
