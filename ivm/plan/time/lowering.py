"""The last pass: chooses the operators that watermarks allow, and tells each which frontier it goes by."""

from __future__ import annotations

from msgspec.structs import replace

from ivm.errors import unsupported
from ivm.expr.nodes import Coalesce, Column, Expr
from ivm.plan import nodes
from ivm.plan.nodes import Closing, FrameUnit, Hold, JoinKind, Plan
from ivm.plan.properties import insert_only, never_changes
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import connect, operands, operate
from ivm.plan.time.frontiers import NEVER, Frontier, least
from ivm.plan.time.growth import WAITING, windows_over_waiting_rows
from ivm.plan.time.lifetimes import assign_lifetimes
from ivm.plan.time.now import TimeReader, reads_time
from ivm.plan.time.offsets import bounds_in, constant_interval, extent
from ivm.plan.time.panes import in_parts, windows_under
from ivm.plan.time.process import lower_process
from ivm.plan.time.progress import Watermarked, closer, leading_time
from ivm.plan.time.shapes import WindowKind
from ivm.plan.time.temporal import lower_temporal, no_watermark
from ivm.plan.tree import children, extend, map_children, project, rename, transform
from ivm.plan.tree import nodes as walk

_NOT_BY_FRAME = frozenset({"row_number", "rank", "dense_rank", "lag"})


def lower_time(plan: Plan, context: Context) -> Plan:
    lowering = _Lowering(context)
    if context.final and not lowering.followed:
        raise unsupported("EMIT ON WINDOW CLOSE outside a materialized view")
    plan = transform(plan, lowering.lower)
    if context.final:
        plan = lowering.settled(plan)
    if context.ttl or any(isinstance(node, nodes.Lifetime) for node in walk(plan)):
        return assign_lifetimes(plan, context) if lowering.followed else transform(plan, _without_lifetime)
    return plan


def _without_lifetime(plan: Plan) -> Plan:
    return plan.input if isinstance(plan, nodes.Lifetime) else plan


class _Lowering:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._final = context.final
        self.followed = context.maintained and context.use_indexes  # Only a view's steps have times.
        self._known = Watermarked(context.catalog, context.locale, followed=self.followed)
        self._read_time = TimeReader(context.ids, self._frontier_of_inserts)

    def lower(self, plan: Plan) -> Plan:
        if isinstance(plan, nodes.Recursive) and any(_is_timed(node) for node in walk(plan.step)):
            raise unsupported("event time or now() in the recursive term of a query")
        if self._context.maintained and reads_time(plan):
            plan = self._read_time(plan)
            self._require_view("a filter on the present time")
        match plan:
            case nodes.Lifetime() if self._context.maintained:
                self._require_view("the STATE_TTL hint")
            case nodes.Windows():
                return self._windows(plan)
            case nodes.Aggregate():
                return self._aggregate(plan)
            case nodes.TopN() | nodes.Window() if self._known(plan.input):
                plain, sources = _without_copies(plan)
                return project(
                    self._ordered(plain), plan.columns, [sources.get(each, each) for each in plan.columns]
                )
            case nodes.Join() if self.followed:
                return self._join(plan)
            case nodes.TemporalJoin():
                return lower_temporal(plan, self._context, self._known)
            case nodes.Process():
                return lower_process(plan, self._context)
        return plan

    def _require_view(self, construct: str) -> None:
        if not self.followed:
            raise unsupported(
                f"{construct} in a subscription", hint="Subscribe to a materialized view of it."
            )

    def _only_grows(self, plan: Plan) -> bool:
        return insert_only(plan, self._context.catalog, maintained=self._context.maintained)

    def _frontier_of_inserts(self, plan: Plan, column: Column) -> Frontier:
        frontier = self._known.frontier(plan, column)
        return frontier if frontier != NEVER and self._only_grows(plan) else NEVER

    def _windows(self, plan: nodes.Windows) -> Plan:
        if self._context.maintained and plan.time not in self._known(plan.input):
            name = plan.time.name
            raise no_watermark(
                f'{plan.shape.kind.upper()} needs a watermark on "{name}", which has none',
                f"Declare one in the table, as in WATERMARK FOR {name} AS {name} - INTERVAL '5' SECOND."
                " To group by time without ever closing a group, use date_bin or date_trunc.",
            )
        is_session = plan.shape.kind is WindowKind.SESSION
        frontier = (self._frontier_of_inserts if is_session else self._known.frontier)(plan.input, plan.time)
        return (
            plan if frontier == NEVER else replace(plan, frontier=frontier, final=is_session and self._final)
        )

    def _aggregate(self, plan: nodes.Aggregate) -> Plan:
        columns, windows = plan.columns, windows_under(plan.input)
        if windows is not None and self._only_grows(windows.input):
            closes = closer(self._known(plan.input), plan.keys) is not None
            plan = in_parts(plan, self._context.ids, final=self._final and closes)
        if (time := closer(self._known(plan.input), plan.keys)) is None:
            return plan
        plan = replace(plan, keys=_first(time, plan.keys))
        return project(Closing(plan, time, self._known.frontier(plan.input, time), self._final), columns)

    def _ordered(self, plan: nodes.TopN | nodes.Window) -> Plan:
        known = self._known(plan.input)
        if (time := closer(known, plan.partition)) is not None:
            plan = replace(plan, partition=_first(time, plan.partition))
            return self._held(Closing(plan, time, known[time].frontier), time, known[time].frontier)
        if (time := leading_time(plan)) is None or (
            frontier := self._known.frontier(plan.input, time)
        ) == NEVER:
            return plan
        reach = self._reach(plan, time) if isinstance(plan, nodes.Window) else None
        if reach is None and not self._final:
            return plan
        if not known[time].strict:
            plan = replace(plan, input=nodes.Punctual(plan.input, time, frontier))
        return self._held(
            plan if reach is None else Closing(plan, time, frontier, reach=reach), time, frontier
        )

    def _reach(self, plan: nodes.Window, time: Column) -> int | None:
        """How far back in time its frames go, if all are by RANGE."""
        reaches = []
        for call in plan.calls:
            length = constant_interval(call.frame.start.offset)
            if length is None or call.frame.unit is not FrameUnit.RANGE or call.function in _NOT_BY_FRAME:
                return None
            reaches.append(extent(length, time.type, self._context.locale)[1])
        return max(reaches)

    def _held(self, plan: Plan, time: Column, frontier: Frontier) -> Plan:
        return Hold(plan, time, frontier) if self._final else plan

    def _join(self, join: nodes.Join) -> Plan:
        # A step that replays stragglers sees only part of a relation's change, but an index has it all.
        relations = self._context.catalog.relations
        left_index, right_index = (
            None if isinstance(side, nodes.Scan) and relations[side.relation].stragglers else index
            for side, index in ((join.left, join.left_index), (join.right, join.right_index))
        )
        join = replace(join, left_index=left_index, right_index=right_index)
        if not self._known(join.left) and not self._known(join.right):
            return join
        if join.kind is JoinKind.INNER and never_changes(join.left):  # On the right, it lets watermarks pass.
            keys = tuple(nodes.JoinKey(key.right, key.left, key.nulls_equal) for key in join.keys)
            return project(nodes.Join(join.kind, join.right, join.left, keys, join.condition), join.columns)
        return self._window_join(join) or self._interval_join(join) or join

    def _window_join(self, join: nodes.Join) -> Plan | None:
        left, right = self._known(join.left), self._known(join.right)
        usable = {key.left: key for key in join.keys if closer(right, [key.right])}
        if (time := closer(left, usable)) is None:
            return None
        key = usable[time]
        frontier = least(left[key.left].frontier, right[key.right].frontier)
        keys = (key, *(each for each in join.keys if each != key))
        plan: Plan = Closing(replace(join, keys=keys, left_index=None, right_index=None), time, frontier)
        if self._final and join.kind is JoinKind.FULL:
            time = self._context.ids.like(time)
            plan = extend(plan, {time: Coalesce(time.type, (key.left, key.right))})
        return project(self._held(plan, time, frontier), join.columns)

    def _interval_join(self, join: nodes.Join) -> Plan | None:
        """Only an inner one takes retractions, and only of rows that cannot be late."""
        left, right = (
            {
                column: each.frontier
                for column, each in self._known(side).items()
                if each.frontier != NEVER
                and (self._only_grows(side) or (each.strict and join.kind is JoinKind.INNER))
            }
            for side in children(join)
        )
        same_times = [
            key for key in join.keys if key.left in left and key.right in right and not key.nulls_equal
        ]
        condition = connect(
            [*(operate("=", key.left, key.right) for key in same_times), *operands(join.condition)]
        )
        apart: dict[tuple[Column, Column], int] = {}
        for later, earlier, distance in bounds_in(condition, self._context.locale):
            apart[later, earlier] = min(distance, apart.get((later, earlier), distance))
        pairs = [
            (one, other) for one in left for other in right if (one, other) in apart and (other, one) in apart
        ]
        if not pairs or condition is None:
            return None
        one, other = min(pairs, key=lambda pair: apart[pair] + apart[pair[1], pair[0]])
        return nodes.IntervalJoin(
            join.kind,
            join.left,
            join.right,
            tuple(key for key in join.keys if key not in same_times),
            condition,
            join.mark,
            (one, other),
            -apart[one, other],
            apart[other, one],
            least(left[one], right[other]),
        )

    def settled(self, plan: Plan) -> Plan:
        """For EMIT ON WINDOW CLOSE: holds back whatever nothing has yet."""
        if self._only_grows(plan) and not isinstance(plan, nodes.Union) and _waits(plan):
            return plan
        if (time := closer(self._known(plan), plan.columns)) is not None:
            return Hold(plan, time, self._known.frontier(plan, time))
        if isinstance(plan, nodes.Filter | nodes.Project | nodes.Expand | nodes.Union | nodes.Shared):
            return map_children(plan, self.settled)
        if windows_over_waiting_rows(plan, self._context.catalog):
            raise no_watermark(
                "EMIT ON WINDOW CLOSE cannot close windows over rows that wait for a call", WAITING
            )
        if any(isinstance(node, nodes.Windows) and node.frontier is None for node in walk(plan)):
            raise no_watermark(
                "EMIT ON WINDOW CLOSE needs append-only input with a watermark, to close its windows",
                "A table with a primary key needs append_only = true. A join passes a watermark on only"
                " if it is by window, by a time interval, or FOR SYSTEM_TIME AS OF.",
            )
        raise no_watermark(
            "EMIT ON WINDOW CLOSE needs a result that a watermark makes final",
            "Group, rank or join by window_start and window_end of TUMBLE, HOP, CUMULATE or SESSION, over a"
            " table with a WATERMARK. Look other tables up with FOR SYSTEM_TIME AS OF.",
        )


def _without_copies(
    plan: nodes.TopN | nodes.Window,
) -> tuple[nodes.TopN | nodes.Window, dict[Column, Column]]:
    """It may order by a copy of a column, which would hide that the column itself keeps its watermark."""
    if not isinstance(source := plan.input, nodes.Project):
        return plan, {}
    firsts: dict[Expr, Column] = {}
    outputs = zip(source.columns, source.exprs, strict=True)
    originals = {column: firsts.setdefault(expr, column) for column, expr in outputs}
    narrowed = project(source.input, tuple(firsts.values()), tuple(firsts))
    return replace(rename(plan, originals, deep=False), input=narrowed), originals


def _first(column: Column, columns: nodes.Columns) -> nodes.Columns:
    return (column, *(each for each in columns if each != column))


def _is_timed(plan: Plan) -> bool:
    return isinstance(plan, nodes.Passed) or getattr(plan, "frontier", None) is not None


def _waits(plan: Plan) -> bool:
    """Whether a row of it appears only when a watermark allows."""
    match plan:
        case Hold() | nodes.IntervalJoin() | nodes.Windows(final=True) | nodes.TemporalJoin(time=Column()):
            return True
        case Closing(final=True):
            return True
        case nodes.Union():
            return all(map(_waits, plan.inputs))
        case nodes.Windows():
            return False
    return any(map(_waits, children(plan)))
