"""SEARCH and CYCLE: the columns with which a recursive query records how it reached each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ivm.errors import SqlError, SqlState
from ivm.expr.containers import field, make_array, make_record, quantified
from ivm.expr.nodes import Case, Const, Expr
from ivm.sql.binder import Binder
from ivm.sql.parsing.tree import Node, error_at, strings
from ivm.sql.query.selection import Output
from ivm.sql.scalars.containers import record
from ivm.sql.scope import Scope
from ivm.types import INT8

_DEPTH = "*DEPTH*"


@dataclass(slots=True)
class Traversal:
    """The added columns follow the query's own: the sequence, then the mark and the path."""

    binder: Binder
    names: list[str]
    search: list[int]  # Places among the query's own columns.
    breadth_first: bool
    cycle: list[int]
    marks: Sequence[Expr]  # For a row that closes a cycle, and for any other.

    def columns(self, row: Sequence[Expr], previous: Sequence[Expr] = ()) -> list[Output]:
        """`previous` has these columns of the row that this one came from, unless it is a first one."""
        values = []
        if self.search:
            values.append(self._sequence([row[place] for place in self.search], previous))
        if self.cycle:
            visited = record(self.binder, [row[place] for place in self.cycle])
            mark = self.marks[1]
            if previous:
                again = quantified(self.binder, "=", visited, previous[-1], every=False)
                mark = Case(mark.type, (again, *self.marks))
            values += [mark, self._path(previous[-1:], visited)]
        return list(map(Output, self.names, values))

    def continues(self, previous: Sequence[Expr]) -> Expr:
        return self.binder.operator("<>", [previous[-2], self.marks[0]])

    def _sequence(self, keys: Sequence[Expr], previous: Sequence[Expr]) -> Expr:
        if not self.breadth_first:
            return self._path(previous[:1], record(self.binder, keys))
        depth: Expr = Const(INT8, 0)
        if previous:
            depth = self.binder.operator("+", [field(previous[0], _DEPTH), Const(INT8, 1)])
        return make_record([(_DEPTH, depth), *((f"f{place}", key) for place, key in enumerate(keys, 1))])

    def _path(self, before: Sequence[Expr], last: Expr) -> Expr:
        return (
            self.binder.function("array_append", [*before, last])
            if before
            else make_array(self.binder, [last])
        )


def bind_traversal(definition: Node, own: Sequence[str], scope: Scope) -> Traversal:
    search, cycle = definition.get("search_clause", {}), definition.get("cycle_clause", {})
    searched, cycled = _places(search, "search", own), _places(cycle, "cycle", own)
    names: list[str] = []
    for clause, role in ((search, "search_seq"), (cycle, "cycle_mark"), (cycle, "cycle_path")):
        if clause:
            name, noun = clause[f"{role}_column"], role.replace("_seq", " sequence").replace("_", " ")
            if name in (*own, *names):
                message = f'{noun} column name "{name}" already used in WITH query column list'
                raise error_at(clause.get("location"), SqlState.SYNTAX_ERROR, message)
            names.append(name)
    marks: Sequence[Expr] = ()
    if cycle:
        marks = scope.binder.unify(
            scope.exprs([cycle["cycle_mark_value"], cycle["cycle_mark_default"]]), "CYCLE"
        )
    return Traversal(scope.binder, names, searched, "search_breadth_first" in search, cycled, marks)


def _places(clause: Node, kind: str, own: Sequence[str]) -> list[int]:
    names = strings(clause.get(f"{kind}_col_list"))
    for place, name in enumerate(names):
        if name not in own:
            message = f'{kind} column "{name}" not in WITH query column list'
            raise SqlError(SqlState.SYNTAX_ERROR, message, position=clause.get("location"))
        if name in names[:place]:
            message = f'{kind} column "{name}" specified more than once'
            raise SqlError(SqlState.DUPLICATE_COLUMN, message, position=clause.get("location"))
    return list(map(own.index, names))
