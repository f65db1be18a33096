"""VALUES lists."""

from __future__ import annotations

from collections.abc import Sequence

from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import Const, Expr, columns_in
from ivm.plan.nodes import Columns, Plan, Union, Values
from ivm.sql import limits
from ivm.sql.binder import Binder
from ivm.sql.parsing.tree import Node, error_at, items
from ivm.sql.query.selection import ONE_ROW, Selection, project
from ivm.sql.scope import Clause, Scope

VALUES = Clause("VALUES")


def value_rows(lists: Sequence[Node]) -> list[list[Node]]:
    rows = [items(each) for each in lists]
    for row in rows:
        if len(row) != len(rows[0]):
            raise error_at(row, SqlState.SYNTAX_ERROR, "VALUES lists must all be the same length")
    if len(rows[0]) > limits.MAX_RESULT_COLUMNS:
        message = f"VALUES lists can have at most {limits.MAX_RESULT_COLUMNS} entries"
        raise SqlError(SqlState.TOO_MANY_COLUMNS, message)
    return rows


def rows_plan(binder: Binder, columns: Columns, rows: Sequence[tuple[Expr, ...]]) -> Plan:
    """Rows that read a subquery or an outer column are each a query of their own."""
    computed = [expr for row in rows for expr in row if type(expr) is not Const]
    if not computed or not columns_in(*computed):
        return Values(columns, tuple(rows))
    binder.query_blocks += len(rows)
    if binder.query_blocks > limits.MAX_QUERY_BLOCKS:
        raise limits.too_complex(
            f"It has more than {limits.MAX_QUERY_BLOCKS} rows of VALUES with subqueries."
        )
    names = [column.name for column in columns]
    return Union(tuple(project(binder, binder.supply(ONE_ROW, row), row, names) for row in rows), columns)


def bind_values(lists: Sequence[Node], outer: Scope) -> Selection:
    binder, scope = outer.binder, outer.at(VALUES)
    rows = [scope.exprs(row) for row in value_rows(lists)]
    unified = [binder.unify(column, "VALUES") for column in zip(*rows, strict=True)]
    columns = tuple(
        binder.ids.new(f"column{place}", column[0].type) for place, column in enumerate(unified, 1)
    )
    return Selection.of(rows_plan(binder, columns, list(zip(*unified, strict=True))), columns)
