"""Takes the calls whose results a view must store out of its expressions, and gives each a node.

Project(CASE WHEN a THEN f(b) END) => Project(CASE WHEN a THEN r END) over Remember(f(b) AS r, guard a)
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ivm.errors import SqlError, unsupported
from ivm.expr.analysis import implementation_of
from ivm.expr.implementation import Outside
from ivm.expr.nodes import And, Call, Case, Coalesce, Column, Const, Expr, Or, Param, columns_in, walk
from ivm.expr.registry import display_name
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import (
    Expand,
    Filter,
    Join,
    JoinKind,
    Plan,
    Project,
    Recursive,
    Remember,
    TemporalJoin,
    TopN,
    Union,
    Values,
)
from ivm.plan.rewrites.context import Context
from ivm.plan.rewrites.projects import merge_projects
from ivm.plan.scalars import (
    TRUE,
    comparison,
    connect,
    filtered,
    is_null,
    is_volatile,
    negate,
    not_true,
    null,
    operands,
)
from ivm.plan.tree import expressions, extend, nodes, project, rename, transform
from ivm.types import BOOL

_ONE_ROW = Values((), ((),))


def remember_results(plan: Plan, context: Context) -> Plan:
    def lifted(node: Plan) -> Plan:
        if isinstance(node, Recursive):
            for part in nodes(node.step):
                if isinstance(part, Remember):
                    raise _refusal(part.call, "the recursive term of a view's query")
        if (call := _first_call(expressions(node))) is None:
            return node
        return _lift(node, call, context.ids)

    result = transform(plan, lifted)
    for node in () if context.use_indexes or result is plan else nodes(result):
        if isinstance(node, Remember) and node.arguments:
            raise _refusal(node.call, "a subscription's query", "Subscribe to a materialized view of it.")
    return plan if result is plan else merge_projects(result, context)


def call_before_joins(plan: Plan, context: Context) -> Plan:
    """ON l.a = f(r.b) => ON l.a = c, with c = f(r.b) computed below, once for each row of that side.

    An inner join's other conditions are left for the pairs that match.
    """

    def moved(join: Plan) -> Plan:
        if not isinstance(join, Join) or not _first_call(expressions(join)):
            return join
        sides, done = [join.left, join.right], list[Expr]()

        def below(expr: Expr) -> Expr:
            if isinstance(expr, Column | Const | Param) or not _first_call([expr]):
                return expr
            for at, side in enumerate(sides):
                if (read := columns_in(expr)) and read <= (own := set(side.columns)):
                    guard = connect(it for it in done if columns_in(it) <= own and not is_volatile(it))
                    value = expr if guard is None else Case(expr.type, (guard, expr, null(expr.type)))
                    sides[at] = extend(side, {(column := context.ids.new("key", expr.type)): value})
                    return column
            return replace(expr, args=tuple(map(below, expr.args))) if isinstance(expr, Call) else expr

        for each in operands(join.condition):
            found = comparison(each)
            is_key = found is not None and found.is_equality and len(_sides_read(each, sides)) == 2
            done.append(below(each) if is_key or join.kind is not JoinKind.INNER else each)
        return project(replace(join, left=sides[0], right=sides[1], condition=connect(done)), join.columns)

    return transform(plan, moved) if context.maintained else plan


def _sides_read(expr: Expr, sides: Iterable[Plan]) -> list[Plan]:
    return [side for side in sides if not columns_in(expr).isdisjoint(side.columns)]


def call_after_limits(plan: Plan, context: Context) -> Plan:
    """TopN(Project(f(a))) => Project(f(a)) over TopN, so that no service is asked about rows that then go."""

    def lowered(top: Plan) -> Plan:
        if not isinstance(top, TopN) or not isinstance(source := top.input, Project) or not _asks(source):
            return top
        outputs = zip(source.columns, source.exprs, strict=True)
        names = {column: expr for column, expr in outputs if isinstance(expr, Column)}
        if not columns_in(*expressions(top)) <= names.keys():
            return top
        below = lowered(replace(rename(top, names, deep=False), input=source.input))
        number = (top.number,) if top.number else ()
        return Project(below, (*source.columns, *number), (*source.exprs, *number))

    return transform(plan, lowered)


def _asks(plan: Plan) -> bool:
    if not isinstance(plan, Project):
        return False
    call = _first_call(plan.exprs)
    return (call is not None and implementation_of(call).outside is Outside.LATER) or _asks(plan.input)


def _first_call(exprs: Iterable[Expr]) -> Call | None:
    parts = (part for expr in exprs for part in walk(expr))
    return next((part for part in parts if isinstance(part, Call) and implementation_of(part).outside), None)


def _refusal(call: Call, place: str, hint: str | None = None) -> SqlError:
    if implementation_of(call).outside is Outside.NOW:
        hint = f"If its result depends only on its arguments, declare it IMMUTABLE. {hint or ''}".rstrip()
    return unsupported(
        f"{display_name(call.function)}(), whose results have to be stored, in {place}", hint=hint
    )


def _lift(plan: Plan, first: Call, ids: ColumnIds) -> Plan:
    match plan:
        case Project():
            lifter = _Lifter(plan.input, ids)
            exprs = tuple(map(lifter.lift, plan.exprs))
            return Project(lifter.plan, plan.columns, exprs)
        case Filter():
            return _filter(plan.input, operands(plan.predicate), ids)
        case Expand() if not any(implementation_of(call).outside for call in plan.calls):
            lifter = _Lifter(plan.input, ids)
            calls = tuple(replace(call, args=tuple(map(lifter.lift, call.args))) for call in plan.calls)
            return project(replace(plan, input=lifter.plan, calls=calls), plan.columns)
        case Values():
            rows = (Project(_ONE_ROW, tuple(map(ids.like, plan.columns)), row) for row in plan.rows)
            return Union(tuple(_lift(row, first, ids) for row in rows), plan.columns)
        case Join(kind=JoinKind.INNER) | TemporalJoin(kind=JoinKind.INNER):
            conjuncts = operands(plan.condition)
            at = next(at for at, each in enumerate(conjuncts) if _first_call([each]))
            return _filter(replace(plan, condition=connect(conjuncts[:at])), conjuncts[at:], ids)
        case Join() | TemporalJoin():
            hint = "Call it in the select list of a subquery in FROM, and join that."
            place = "a condition on both sides of an outer join or of a correlated subquery"
            raise _refusal(first, place, hint)
    raise _refusal(first, "this part of a view's query")


def _filter(plan: Plan, conjuncts: Sequence[Expr], ids: ColumnIds) -> Plan:
    """A row that an earlier conjunct drops never reaches a call."""
    lifter, waiting = _Lifter(plan, ids), list[Expr]()
    for conjunct in conjuncts:
        if _first_call([conjunct]):
            lifter.plan, waiting = filtered(lifter.plan, waiting), []
        waiting.append(lifter.lift(conjunct))
    return project(filtered(lifter.plan, waiting), plan.columns)


class _Lifter:
    """A guard reads only columns, and is true for the rows that evaluation would bring to an expression."""

    def __init__(self, plan: Plan, ids: ColumnIds) -> None:
        self.plan = plan
        self._ids = ids
        self._asked: dict[tuple[Call, Expr], Column] = {}  # By guard too. Such a call need not be made twice.
        self._spent: Column | None = None  # The last call's guard, which nothing else reads.

    def lift(self, expr: Expr, guard: Expr = TRUE) -> Expr:
        if isinstance(expr, Column | Const | Param) or not _first_call([expr]):
            return expr
        if isinstance(expr, Case | And | Or | Coalesce):
            return replace(expr, args=tuple(self._in_turn(expr, guard)))
        expr = replace(expr, args=tuple(self.lift(arg, guard) for arg in expr.args))
        if not isinstance(expr, Call) or (outside := implementation_of(expr).outside) is None:
            return expr
        output = (
            self._asked.get((expr, TRUE)) or self._asked.get((expr, guard)) or self._remember(expr, guard)
        )
        if outside is Outside.LATER:
            self._asked[expr, guard] = output
        return output

    def _in_turn(self, expr: Case | And | Or | Coalesce, guard: Expr) -> Iterable[Expr]:
        chosen = guard
        for at, arg in enumerate(expr.args):
            if isinstance(expr, Case) and at % 2:
                yield self.lift(arg, chosen)
            elif not _first_call(expr.args[at + 1 :]):
                yield self.lift(arg, guard)
            else:
                yield (value := self._column(self.lift(arg, guard), guard))
                chosen = self._both(guard, value) if isinstance(expr, Case) else chosen
                guard = self._both(guard, _goes_on(expr, value))

    def _remember(self, call: Call, guard: Expr) -> Column:
        found, arguments = implementation_of(call), tuple[Column, ...]()
        if found.outside is Outside.LATER:
            args = [arg if isinstance(arg, Const) else self._column(arg, guard) for arg in call.args]
            call = replace(call, args=tuple(args))
            for arg in args if found.strict else ():
                guard = self._both(guard, negate(is_null(arg)))
            arguments = tuple(dict.fromkeys(arg for arg in args if isinstance(arg, Column)))
            arguments = arguments or (self._column(TRUE, TRUE),)
        if (reached := None if guard == TRUE else self._ids.new("called", BOOL)) is not None:
            self.plan = extend(self.plan, {reached: guard})
        columns = (each for each in (*arguments, *self.plan.columns) if each != self._spent)
        source, self._spent = project(self.plan, tuple(dict.fromkeys(columns))), reached
        output = self._ids.new(display_name(call.function).rpartition(".")[2], call.type)
        self.plan = Remember(source, call, output, reached, arguments)
        return output

    def _column(self, expr: Expr, guard: Expr) -> Column:
        if isinstance(expr, Column):
            return expr
        column = self._ids.new("argument", expr.type)
        value = expr if guard == TRUE else Case(expr.type, (guard, expr, null(expr.type)))
        self.plan = extend(self.plan, {column: value})
        return column

    @staticmethod
    def _both(guard: Expr, condition: Expr) -> Expr:
        return condition if guard == TRUE else And(BOOL, (*operands(guard), condition))


def _goes_on(expr: Case | And | Or | Coalesce, value: Column) -> Expr:
    """Whether evaluation goes past an argument that has this value."""
    if isinstance(expr, Coalesce):
        return is_null(value)
    return not_true(negate(value) if isinstance(expr, And) else value)
