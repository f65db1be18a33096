"""Query plans. Immutable, and stored as they are with each materialized view.

Every node has `columns`, its output. Expressions refer to an input's columns by id, never by position.
A column keeps its id through the nodes that only pass it on.
"""

from __future__ import annotations

from enum import StrEnum
from typing import TypeAlias

from msgspec import Struct

from ivm.expr.nodes import Call, Column, Expr
from ivm.plan.time.frontiers import Frontier
from ivm.plan.time.shapes import Shape
from ivm.python.code import Code
from ivm.python.keys import callee_of, is_python

Columns: TypeAlias = tuple[Column, ...]

ROW_NUMBER = -1  # As a position in a Scan: the last stored column, however many a table gains.


class SortKey(Struct, frozen=True):
    column: Column
    descending: bool = False
    nulls_first: bool = False


class _Node(Struct, frozen=True, tag=True, tag_field="node", omit_defaults=True, cache_hash=True):
    pass


class Bound(Struct, frozen=True):
    value: Expr
    inclusive: bool


class Walk(StrEnum):
    FORWARD = "forward"
    BACKWARD = "backward"


class Seek(Struct, frozen=True):
    """The rows of an index whose first key columns equal `equal`, and whose next lies within the bounds.

    The expressions refer to no column, and have the key columns' types (any integer type for an integer
    column). A null among them, or in a bounded column, matches nothing. Only in one-shot queries.
    """

    index: int
    equal: tuple[Expr, ...]
    lower: Bound | None = None
    upper: Bound | None = None
    among: Expr | None = None  # In place of bounds: an array of the values that the next column may have.
    walk: Walk | None = None  # If the rows must come in order, for a reader that wants only the first few.


class Scan(_Node, frozen=True):
    """A table or materialized view. `positions` gives each column's place among those stored."""

    relation: int
    columns: Columns
    positions: tuple[int, ...]
    seek: Seek | None = None
    # For a temporal join. The first reads only the rows that the commit which wrote them also replaced.
    overwritten: bool = False
    restating: bool = False  # With the change, it reads the present rows under those rows' keys.


class Values(_Node, frozen=True):
    """The expressions refer to no column. A SELECT with no FROM reads one row of no columns."""

    columns: Columns
    rows: tuple[tuple[Expr, ...], ...]


class Filter(_Node, frozen=True):
    input: Plan
    predicate: Expr  # NULL drops the row, as false does.

    @property
    def columns(self) -> Columns:
        return self.input.columns


class Project(_Node, frozen=True):
    input: Plan
    columns: Columns
    exprs: tuple[Expr, ...]


class Expand(_Node, frozen=True):
    """Each input row beside each row that set-returning calls give for it.

    Several calls advance together, and the shorter ones are padded with nulls.
    """

    input: Plan
    calls: tuple[Call, ...]
    outputs: tuple[Columns, ...]  # For each call.
    ordinality: Column | None = None

    @property
    def columns(self) -> Columns:
        added = tuple(column for output in self.outputs for column in output)
        return self.input.columns + added + ((self.ordinality,) if self.ordinality else ())


class Remember(_Node, frozen=True):
    """Adds `output`: what a call gave for the row, which a view stores. Null unless `guard` is true.

    If the call is made outside the tick, a row waits for it, and `arguments` are the input's first columns.
    """

    input: Plan
    call: Call
    output: Column
    guard: Column | None = None  # The input's last column.
    arguments: Columns = ()  # All that the call reads.

    @property
    def columns(self) -> Columns:
        return (*self.input.columns, self.output)


class JoinKind(StrEnum):
    INNER = "inner"
    LEFT = "left"  # A right join is a left join with its sides swapped.
    FULL = "full"
    SEMI = "semi"  # The left rows that have a match.
    ANTI = "anti"  # The left rows that have none.
    MARK = "mark"  # Every left row, with `mark` true or false (never null) for whether it has one.


class JoinKey(Struct, frozen=True):
    """Both columns have one type, or both are integers, or both are text or varchar."""

    left: Column
    right: Column
    nulls_equal: bool = False


class Join(_Node, frozen=True):
    """Rows match if their keys are equal and the condition holds.

    A one-shot query keeps only the right side. A side with an index is a plain Scan, and is looked up in
    that index of its relation, not copied: the keys, in order, are the first columns of the index.
    """

    kind: JoinKind
    left: Plan
    right: Plan
    keys: tuple[JoinKey, ...] = ()
    condition: Expr | None = None
    mark: Column | None = None
    left_index: int | None = None
    right_index: int | None = None
    # A semi join to at most one row, whose condition is an inequality with a left column on its left.
    threshold: bool = False

    @property
    def columns(self) -> Columns:
        return _joined_columns(self)


class Fold(StrEnum):
    """The few ways to accumulate. Every SQL aggregate is an expression over some of these."""

    COUNT = "count"  # Rows in which no argument is null, as a bigint.
    # Of the last argument. Of smallint or integer: bigint. Of bigint: numeric. Otherwise of its own type,
    # except that an Accumulator may also give the unrounded total of double precision values as a numeric,
    # or as a bytea that only another SUM reads.
    SUM = "sum"
    MIN = "min"
    MAX = "max"
    # `function` of all the group's rows, in order. It is computed again when the group changes.
    COLLECT = "collect"


class Accumulator(Struct, frozen=True, omit_defaults=True):
    """SUM, MIN and MAX skip nulls and give null if nothing is left; so does COLLECT for no rows at all."""

    fold: Fold
    output: Column
    args: Columns
    filter: Column | None = None
    distinct: bool = False
    order: tuple[SortKey, ...] = ()
    function: str | None = None  # A registry key. Its `row` takes a list of working values for each argument.

    def keeps_values(self, insert_only: bool) -> bool:
        """Whether it stores each group's rows, DISTINCT aside."""
        if self.function is not None and is_python(self.function) and not self.order:
            return not insert_only and not callee_of(self.function).code.retracts
        return self.fold is Fold.COLLECT or (self.fold in (Fold.MIN, Fold.MAX) and not insert_only)


class Aggregate(_Node, frozen=True):
    """With no keys there is always exactly one output row."""

    input: Plan
    keys: Columns
    accumulators: tuple[Accumulator, ...]

    @property
    def columns(self) -> Columns:
        return self.keys + tuple(accumulator.output for accumulator in self.accumulators)


class TopN(_Node, frozen=True):
    """The first rows of each partition: LIMIT and OFFSET, DISTINCT, DISTINCT ON, and a bounded row_number().

    `limit` and `offset` are bigints that refer to no column. Absent or null means none.
    """

    input: Plan
    partition: Columns
    order: tuple[SortKey, ...]
    limit: Expr | None
    offset: Expr | None = None
    number: Column | None = None  # Receives each row's place, from 1.

    @property
    def columns(self) -> Columns:
        return self.input.columns + ((self.number,) if self.number else ())


class Union(_Node, frozen=True):
    """UNION ALL. The inputs' columns correspond by position."""

    inputs: tuple[Plan, ...]
    columns: Columns


class Shared(_Node, frozen=True):
    """Equal Shared nodes are computed once. Rewrites do not reach across one; a Project renames each use."""

    input: Plan

    @property
    def columns(self) -> Columns:
        return self.input.columns


class Repeated(_Node, frozen=True):
    """Only in a stored plan: a Shared node that came earlier, by its place among them, innermost first."""

    number: int
    columns: Columns = ()


class FrameUnit(StrEnum):
    ROWS = "rows"
    RANGE = "range"
    GROUPS = "groups"


class FrameEdge(StrEnum):
    UNBOUNDED_PRECEDING = "unbounded preceding"
    PRECEDING = "preceding"
    CURRENT_ROW = "current row"
    FOLLOWING = "following"
    UNBOUNDED_FOLLOWING = "unbounded following"


class FrameExclusion(StrEnum):
    NO_OTHERS = "no others"
    CURRENT_ROW = "current row"
    GROUP = "group"
    TIES = "ties"


class FrameBound(Struct, frozen=True, omit_defaults=True):
    edge: FrameEdge
    # With PRECEDING and FOLLOWING; refers to no column. A bigint, or for RANGE a distance between sort keys.
    offset: Expr | None = None


class Frame(Struct, frozen=True, omit_defaults=True):
    unit: FrameUnit = FrameUnit.RANGE
    start: FrameBound = FrameBound(FrameEdge.UNBOUNDED_PRECEDING)
    end: FrameBound = FrameBound(FrameEdge.CURRENT_ROW)
    exclusion: FrameExclusion = FrameExclusion.NO_OTHERS


class WindowCall(Struct, frozen=True, omit_defaults=True):
    """A window function by its SQL name ("rank", "lag"), or the value of a Fold over the frame."""

    function: str
    output: Column
    args: Columns = ()
    filter: Column | None = None
    frame: Frame = Frame()
    collect: str | None = None  # For Fold.COLLECT: as `Accumulator.function`.


class Window(_Node, frozen=True):
    input: Plan
    partition: Columns
    order: tuple[SortKey, ...]
    calls: tuple[WindowCall, ...]

    @property
    def columns(self) -> Columns:
        return self.input.columns + tuple(call.output for call in self.calls)


class Recursive(_Node, frozen=True):
    """WITH RECURSIVE: the rows of `base`, and of `step` over the previous round's rows until there are none.

    The columns of `base`, `step` and the RecursiveInput of this id correspond to `columns` by position.
    Once optimised, `step` and the RecursiveInput have one more: see `ivm.plan.rewrites.rounds`.
    """

    id: int  # Drawn from the same numbers as column ids.
    base: Plan
    step: Plan
    columns: Columns
    distinct: bool  # UNION, not UNION ALL.


class RecursiveInput(_Node, frozen=True):
    id: int
    columns: Columns


class Apply(_Node, frozen=True):
    """A join whose right side may refer to the left's columns, and to those of enclosing Applys' left sides.

    LATERAL is an INNER or LEFT one; `ivm.plan.subqueries` builds the others. None survives optimisation.
    """

    kind: JoinKind  # Never FULL.
    left: Plan
    right: Plan
    condition: Expr | None = None
    mark: Column | None = None
    three_valued: bool = False  # As for ANY: with no match, the mark is null if the condition ever was.
    guard: Expr | None = None  # Unless this holds, a left row's result is unused and must raise no error.

    @property
    def columns(self) -> Columns:
        return _joined_columns(self)


# Event time. The binder makes the first four, and `ivm.plan.time.lowering` the rest and every `frontier`.


class Windows(_Node, frozen=True):
    """Each row beside each window that holds it, unless the time's frontier had closed that window."""

    input: Plan
    time: Column
    shape: Shape
    start: Column
    end: Column
    partition: Columns = ()  # Of sessions.
    frontier: Frontier | None = None
    lateness: Shape | None = None  # If these are panes: the windows that decide whether a row is late.
    quiet: bool = False  # Its rows are those panes, and the late ones have been listed.
    merge: tuple[Accumulator, ...] | None = None  # Each folds a column of a session's rows into itself.
    final: bool = False  # A session is emitted only when it closes.

    @property
    def columns(self) -> Columns:
        return (*self.input.columns, self.start, self.end)


class KeyLookup(Struct, frozen=True):
    """What to ask another system: the rows of its table whose attributes equal the arguments."""

    table: int
    attributes: tuple[int, ...]
    arguments: Columns


class TemporalJoin(_Node, frozen=True):
    """FOR SYSTEM_TIME AS OF: an inner or left join whose output no later change to the right side alters."""

    kind: JoinKind
    left: Plan
    right: Plan
    condition: Expr | None
    time: Column | None  # Of the left side. None is the time of processing.
    keys: tuple[JoinKey, ...] = ()
    right_index: int | None = None
    version: Column | None = None  # When a right row comes into force.
    deletions: Frontier | None = None  # When one that is retracted goes out of force.
    overwritten: Column | None = None  # Whether one was replaced within its own commit.
    frontier: Frontier | None = None
    lookup: KeyLookup | None = None  # The right rows then come in a later tick.

    @property
    def columns(self) -> Columns:
        return self.left.columns + self.right.columns


class _Wrapper(_Node, frozen=True):
    input: Plan

    @property
    def columns(self) -> Columns:
        return self.input.columns


class OnClose(_Wrapper, frozen=True):
    """EMIT ON WINDOW CLOSE. It does not survive optimisation."""


class Lifetime(_Wrapper, frozen=True):
    """How long the nearest operator above may keep these rows. Once optimised, that is directly above."""

    ttl: int  # Microseconds. Zero is for ever.


class Closing(_Wrapper, frozen=True):
    """Its input is an operator whose state has `time` first in its key, and is freed behind the frontier."""

    time: Column
    frontier: Frontier | None  # None closes everything at each step.
    final: bool = False  # An Aggregate emits a group only then.
    reach: int | None = None  # In place of the key: a Window is ordered by `time`, and reads this far back.


class Punctual(_Wrapper, frozen=True):
    """Drops the rows that are behind the frontier."""

    time: Column
    frontier: Frontier


class Hold(_Wrapper, frozen=True):
    """Keeps changes back until the frontier has passed them, and then emits their sum."""

    time: Column
    frontier: Frontier


class IntervalJoin(_Node, frozen=True):
    """The condition implies that the right time less the left time is from `lower` to `upper`."""

    kind: JoinKind
    left: Plan
    right: Plan
    keys: tuple[JoinKey, ...]
    condition: Expr
    mark: Column | None
    times: tuple[Column, Column]
    lower: int
    upper: int
    frontier: Frontier

    @property
    def columns(self) -> Columns:
        return _joined_columns(self)


class Passed(_Node, frozen=True):
    """Adds `mark`: whether `bound`, which rises with now(), has gone past `value`, or reached it."""

    input: Plan
    value: Column
    bound: Expr
    inclusive: bool
    mark: Column

    @property
    def columns(self) -> Columns:
        return (*self.input.columns, self.mark)


class Stamp(_Node, frozen=True):
    """Adds `output`: the frontier as the row arrives, or null if there is none yet."""

    input: Plan
    frontier: Frontier
    output: Column

    @property
    def columns(self) -> Columns:
        return (*self.input.columns, self.output)


class TableArgument(Struct, frozen=True, omit_defaults=True):
    """How a process table function reads one of its inputs."""

    parameter: str
    names: tuple[str, ...]
    columns: Columns
    keys: Columns
    time: Column | None = None
    retractions: bool = False  # Whether the function takes them.
    arrival: Column | None = None  # Row numbers, which rise across all tables.


class Process(_Node, frozen=True):
    """A process table function: each key beside the rows that the user's class emits for it."""

    inputs: tuple[Plan, ...]
    tables: tuple[TableArgument, ...]  # For each input.
    code: Code
    scalars: tuple[Expr | None, ...]  # For each parameter. None stands for the next table.
    keys: Columns
    outputs: Columns
    time: Column | None = None  # Receives the event time of the row or the timer that a row was emitted for.
    frontier: Frontier | None = None
    ttl: int | None = None

    @property
    def columns(self) -> Columns:
        return self.keys + self.outputs + ((self.time,) if self.time else ())


def _joined_columns(join: Join | Apply | IntervalJoin) -> Columns:
    if join.kind in (JoinKind.SEMI, JoinKind.ANTI, JoinKind.MARK):
        return join.left.columns + ((join.mark,) if join.mark else ())
    return join.left.columns + join.right.columns


Plan: TypeAlias = (
    Scan
    | Values
    | Filter
    | Project
    | Expand
    | Remember
    | Join
    | Aggregate
    | TopN
    | Union
    | Shared
    | Repeated
    | Window
    | Recursive
    | RecursiveInput
    | Apply
    | Windows
    | TemporalJoin
    | OnClose
    | Lifetime
    | Closing
    | Punctual
    | Hold
    | IntervalJoin
    | Passed
    | Stamp
    | Process
)


class Query(Struct, frozen=True):
    """A plan with what a reader gets from it: these columns, under their names, in this order."""

    plan: Plan
    columns: Columns
    order: tuple[SortKey, ...] = ()
