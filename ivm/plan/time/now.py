"""Comparisons with now() become timers, and CURRENT_WATERMARK a stamp."""

from __future__ import annotations

from collections.abc import Callable

from ivm.errors import unsupported
from ivm.expr.nodes import And, Call, Column, Const, Expr, Relabel, columns_in, rewrite, walk
from ivm.expr.registry import display_name
from ivm.plan import nodes
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Filter, Join, Plan, Project
from ivm.plan.scalars import RESOLVER, Comparison, cast, comparison, conjuncts, filtered, negate, operate
from ivm.plan.time.frontiers import NEVER, Frontier
from ivm.plan.time.offsets import constant_interval, nominal
from ivm.plan.tree import expressions, extend, project
from ivm.types import BOOL, INTERVAL, TIMESTAMPTZ, definition
from ivm.types.interval import Interval

NOW = Column(TIMESTAMPTZ, -1, "now()")
_CLOCKS = frozenset(
    [
        "now",
        "current_timestamp",
        "transaction_timestamp",
        "statement_timestamp",
        "clock_timestamp",
        "localtimestamp",
        "current_date",
        "proctime",
    ]
)
_WATERMARK = "current_watermark"
# These never fall as their one argument that is not a constant rises.
_RISING = frozenset(
    [
        "+",
        "date_trunc",
        "date_bin",
        "timezone",
        "floor",
        "ceil",
        "round",
        "trunc",
        "date",
        "timestamp",
        "timestamptz",
        "int4",
        "int8",
        "float8",
        "numeric",
    ]
)
HINT = "A materialized view may compare a column with it, as in WHERE ts > now() - interval '1 hour'."


def _is_clock(expr: Expr) -> bool:
    return isinstance(expr, Call) and not expr.args and display_name(expr.function) in _CLOCKS


def reads_clock(expr: Expr) -> bool:
    return any(map(_is_clock, walk(expr)))


def _is_watermark(expr: Expr) -> bool:
    return isinstance(expr, Call) and display_name(expr.function) == _WATERMARK


def _reads_time(expr: Expr) -> bool:
    return any(_is_clock(part) or _is_watermark(part) for part in walk(expr))


def reads_time(plan: Plan) -> bool:
    return any(map(_reads_time, expressions(plan)))


def _rises(expr: Expr) -> bool:
    if _is_clock(expr):
        return True
    if not isinstance(expr, Call | Relabel) or definition(expr.type).category not in "DN":
        return False
    varying = [arg for arg in expr.args if not isinstance(arg, Const)]
    if len(varying) != 1 or not _rises(varying[0]):
        return False
    if isinstance(expr, Relabel):
        return True
    name, first, last = display_name(expr.function), expr.args[0], expr.args[-1]
    if name in ("*", "/"):
        factor = first if name == "*" and isinstance(first, Const) else last
        return isinstance(factor, Const) and factor.stored is not None and factor.value > 0
    if name in ("extract", "date_part"):
        return isinstance(first, Const) and str(first.stored).lower() in ("epoch", "year")
    return isinstance(last, Const) if name == "-" else name in _RISING


def _against_clock(expr: Expr) -> Comparison | None:
    """As a value of the row on the left, and something that rises with the clock on the right."""
    if (found := comparison(expr)) is None or not reads_clock(expr):
        return None
    for each in (found, found.mirrored()):
        match each:
            case (operator, Call(function=minus, args=(first, second)), Const() as limit) if display_name(
                minus
            ) == "-" and columns_in(first, second):
                if length := constant_interval(limit):  # A difference counts every day as 24 hours.
                    limit = Const.of(Interval(0, 0, nominal(length)), INTERVAL)
                if _rises(first):
                    each = Comparison(operator, operate("-", first, limit), second).mirrored()
                elif _rises(second):
                    each = Comparison(operator, first, operate("+", second, limit))
        if each.operator in ("<", "<=", "=", ">", ">=") and _rises(each.right) and not reads_clock(each.left):
            return each
    return None


class TimeReader:
    """Rewrites one node, so that it reads the time through columns that nodes beneath it add."""

    def __init__(self, ids: ColumnIds, frontier: Callable[[Plan, Column], Frontier]) -> None:
        """`frontier` gives NEVER for a plan that may retract rows."""
        self._ids = ids
        self._frontier = frontier

    def __call__(self, plan: Plan) -> Plan:
        match plan:
            case Filter():
                tests = conjuncts(plan.predicate)
                # The fewer rows that reach a timer, the fewer it stores.
                early = [each.expr for each in tests if not each.fails and not _reads_time(each.expr)]
                source = filtered(plan.input, early)
                for each in (test.expr for test in tests if test.expr not in early):
                    sources = [source]
                    predicate = self._lift(each, sources)
                    source = project(Filter(sources[0], predicate), plan.columns)
                return source
            case Project():
                sources = [plan.input]
                exprs = tuple(self._lift(expr, sources) for expr in plan.exprs)
                return Project(sources[0], plan.columns, exprs)
            case Join() if plan.condition is not None:
                sources = [plan.left, plan.right]
                condition = self._lift(plan.condition, sources)
                join = Join(plan.kind, sources[0], sources[1], plan.keys, condition, plan.mark)
                return project(join, plan.columns)
        return plan

    def _lift(self, expr: Expr, sources: list[Plan]) -> Expr:
        def rule(part: Expr) -> Expr:
            found = _against_clock(part)
            if found is None and not _is_watermark(part):
                return part
            at = next((at for at, each in enumerate(sources) if columns_in(part) <= set(each.columns)), None)
            if at is None:
                return part
            sources[at], result = self._timer(sources[at], found) if found else self._stamp(sources[at], part)
            return result

        return rewrite(expr, rule)

    def _timer(self, source: Plan, test: Comparison) -> tuple[Plan, Expr]:
        value, bound = RESOLVER.unify([test.left, test.right], "a comparison with now()")
        bound = rewrite(bound, lambda part: cast(NOW, part.type) if _is_clock(part) else part)
        column = value if isinstance(value, Column) else self._ids.new("due", value.type)
        source = extend(source, {} if column is value else {column: value})
        marks = []
        for inclusive in (True, False) if test.operator == "=" else (test.operator in ("<=", ">"),):
            marks.append(self._ids.new("passed", BOOL))
            source = nodes.Passed(source, column, bound, inclusive, marks[-1])
        if test.operator == "=":
            return source, And(BOOL, (marks[0], negate(marks[1])))
        return source, marks[0] if test.operator in ("<", "<=") else negate(marks[0])

    def _stamp(self, source: Plan, call: Expr) -> tuple[Plan, Expr]:
        assert isinstance(call, Call)
        time = call.args[0].args[0] if isinstance(call.args[0], Relabel) else call.args[0]
        if not isinstance(time, Column) or (frontier := self._frontier(source, time)) == NEVER:
            raise unsupported(
                "CURRENT_WATERMARK of anything but an append-only input's column with a watermark"
            )
        output = self._ids.new(_WATERMARK, call.type)
        return nodes.Stamp(source, frontier, output), output
