"""A query that is followed: its snapshot, and its change at each tick, computed from the changelogs."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter

from ivm.batches.layout import keys_at, layout
from ivm.batches.pile import Pile
from ivm.batches.zset import Sizes, ZSet
from ivm.catalog import Catalog
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.analysis import calls_users_code
from ivm.expr.evaluate import evaluate_constant
from ivm.expr.registry import display_name
from ivm.operators.circuit import Circuit
from ivm.operators.step import Inputs, Pace, Step, raise_first
from ivm.plan.nodes import Filter, Plan, Project, Query, Remember, Scan, Windows
from ivm.plan.optimize import optimize
from ivm.plan.properties import Analysis, insert_only
from ivm.plan.restrictions import restriction
from ivm.plan.scalars import operands
from ivm.plan.tree import nodes
from ivm.sql.bound.rows import Subscribe
from ivm.types import definition
from server.feeds import entries
from server.feeds.entries import Tag
from server.feeds.envelopes import Differences, Upserts
from server.feeds.routing import Route
from server.snapshot import Instant
from server.statements.execution import Invocation
from server.statements.queries import Reading
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace
from storage.workspace import Workspace

_UNREAD = Workspace({})  # A subscription's joins keep their own sides, so it reads nothing but changes.


class _Outbox:
    """A net change. It waits among the subscription's traces, which can be moved to disk while it is sent."""

    _TRACE = -2

    def __init__(self, batches: Iterable[Rows], state: Workspace) -> None:
        self._state = state
        state.changed[self._TRACE] = EMPTY
        for rows in batches:
            state.add(self._TRACE, rows)

    def __iter__(self) -> Iterator[Rows]:
        return self._state[self._TRACE].scan(max_rows=Sizes.batch_rows, max_bytes=entries.BATCH_BYTES)

    def send(self, envelope: Differences, time: int) -> Iterator[ZSet]:
        yield from envelope.rows(self, time)
        self._state.changed[self._TRACE] = EMPTY


def _chain(plan: Plan) -> list[Plan]:
    """From the root down to the first node that is not a filter or a projection."""
    return [plan, *_chain(plan.input)] if isinstance(plan, Filter | Project) else [plan]


def unique_keys(query: Query, catalog: Catalog) -> list[list[int]]:
    """Sets of output columns that no two rows share, the smallest first."""
    *_, source = chain = _chain(query.plan)
    keys = list(Analysis(catalog, maintained=True)(query.plan).keys)
    if isinstance(source, Scan) and (maintenance := catalog.relations[source.relation].maintenance):
        shown = dict(zip(source.positions, source.columns, strict=True))
        for node in reversed(chain):
            if isinstance(node, Project):
                renamed = dict(zip(node.exprs, node.columns, strict=True))
                shown = {at: renamed[column] for at, column in shown.items() if column in renamed}
        inherited = unique_keys(maintenance.query, catalog)
        keys += [frozenset(shown[at] for at in key) for key in inherited if shown.keys() >= set(key)]
    visible = [key for key in keys if key.issubset(query.columns)]
    return sorted((sorted(map(query.columns.index, key)) for key in visible), key=lambda key: (len(key), key))


def keeps_keys(query: Query, before: Catalog, after: Catalog) -> bool:
    """Whether what was unique in its result still is, now that a view under it may have been replaced."""
    known = unique_keys(query, after)
    return all(any(set(each) <= set(key) for each in known) for key in unique_keys(query, before))


class Feed:
    """It holds no state, so all subscribers to one statement share it."""

    def __init__(self, statement: Subscribe, catalog: Catalog) -> None:
        self._catalog = catalog
        query = optimize(statement.query, catalog, maintained=True, use_indexes=False)
        self._chain = _chain(query.plan)
        self.has_windows = any(isinstance(node, Windows) for node in nodes(query.plan))
        self._keyed: Query | None = None  # Set where the envelope takes the key's uniqueness on trust.
        self._circuit = Circuit(query, catalog, maintained=True)
        self.relations = [catalog.relations[id] for id in self._circuit.relations]
        self._stateless = isinstance(self._chain[-1], Scan)
        self.envelope = Differences(query.columns, statement.progress)
        if statement.upsert:
            known = unique_keys(query, catalog)
            if statement.key is None and not known:
                message = "ENVELOPE UPSERT needs a key, and the rows have none that is known"
                raise SqlError(SqlState.INVALID_COLUMN_REFERENCE, message, hint="Name one: (KEY (columns)).")
            key = known[0] if statement.key is None else statement.key
            is_unique = any(set(each) <= set(key) for each in known)
            self.envelope = Upserts(query.columns, statement.progress, key, is_unique)
            self._stateless &= is_unique
            self._keyed = query if is_unique else None
        # With no state to fill, the snapshot is a plain query, which can use an index.
        self._reading = (
            Reading(Query(statement.query.plan, query.columns), catalog) if self._stateless else None
        )

    def fits(self, catalog: Catalog) -> bool:
        """Whether the views that it reads still promise what its plan relies on."""
        if self._keyed is not None and not keeps_keys(self._keyed, self._catalog, catalog):
            return False
        return self._stateless or not any(
            each.append_only and each.maintenance and each.query != catalog.relations[each.id].query
            for each in self.relations
        )

    def check_resumable(self) -> None:
        """The results of calls went with the earlier subscriber, so what it was sent cannot be retracted."""
        plan = self._chain[0]
        for node in nodes(plan):
            if isinstance(node, Remember) and not insert_only(plan, self._catalog, maintained=True):
                raise unsupported(
                    f"resuming a subscription that calls {display_name(node.call.function)}()",
                    hint="If its result depends only on its arguments, declare it IMMUTABLE."
                    " Otherwise subscribe to a materialized view of the query.",
                )

    def route(self, invocation: Invocation) -> Route | None:
        """The values that the rows must have, if it only filters and projects one relation."""
        *above, scan = self._chain
        if not (isinstance(scan, Scan) and above and isinstance(above[-1], Filter)):
            return None
        found = (restriction(each) for each in operands(above[-1].predicate) if not calls_users_code(each))
        equal = {
            scan.positions[scan.columns.index(each.column)]: each.value
            for each in found
            if each is not None and each.operator == "="
        }
        if not equal:
            return None
        positions = tuple(sorted(equal))
        key_layout = layout(tuple(equal[at].type for at in positions), keys_at(range(len(equal))))
        values = []
        for at in positions:
            value = evaluate_constant(equal[at], invocation.params, invocation.environment)
            pack = definition(equal[at].type).pack
            values.append([pack(value) if pack and value is not None else value])
        return Route(positions, key_layout.encode_keys(ZSet.of(values, key_layout.kinds, 1))[0][0])

    def start(
        self,
        traces: Mapping[int, Trace],
        now: int,
        time: int,
        send: bool,
        state: Workspace,
        pace: Pace,
        invocation: Invocation,
    ) -> Iterator[ZSet]:
        """Fills the state as of `time`, from traces as of `now`, and perhaps sends the snapshot."""
        if self._reading is None or (send and time < now):
            change = self._step(
                Inputs(self._rewound(traces, now, time, state, pace)), state, pace, invocation
            )
        else:
            instant = Instant(self._catalog, traces)
            rows = self._reading.rows(instant, invocation.environment, invocation.params, pace, state.spill)
            change = _Outbox(map(self.envelope.layout.encode, rows if send else ()), state)
        if send:
            yield from change.send(self.envelope, time)

    def _rewound(
        self, traces: Mapping[int, Trace], now: int, time: int, state: Workspace, pace: Pace
    ) -> Workspace:
        earlier = Workspace(traces, state.spill)
        for relation in self.relations:
            for _, tag, rows in entries.read(traces.get(relation.changelog or 0, EMPTY), time, now, pace):
                if tag != Tag.ROWS:
                    continue
                if relation.retention is not None:  # Some may have left already.
                    rows = rows.consolidate()
                    rows = rows.take(earlier[relation.indexes[0].id].weights_of(rows).nonzero()[0])
                earlier.add(relation.indexes[0].id, rows.negated())
        return earlier

    def follow(
        self,
        logs: Mapping[int, Trace],
        after: int,
        up_to: int,
        state: Workspace,
        pace: Pace,
        invocation: Invocation,
    ) -> Iterator[tuple[int, Iterator[ZSet]]]:
        """Each tick's time and rows. Ticks at which an input was in error are netted into the next."""
        sources = (self._entries(trace_id, log, after, up_to, pace) for trace_id, log in logs.items())
        deltas: dict[int, Pile] = {}
        in_error: set[int] = set()
        for time, parts in groupby(heapq.merge(*sources, key=itemgetter(0)), itemgetter(0)):
            for _, trace_id, tag, rows in parts:
                if tag == Tag.ROWS:
                    deltas.setdefault(trace_id, Pile(state.spill)).add(rows)
                elif tag == Tag.ERROR_BEGINS:
                    in_error.add(trace_id)
                else:
                    in_error.discard(trace_id)
            if not in_error:
                pace.spend(20)  # What a step costs however little it has to do.
                change = self._step(Inputs(_UNREAD, {}, deltas), state, pace, invocation)
                deltas = {}
                yield time, change.send(self.envelope, time)

    @staticmethod
    def _entries(
        trace_id: int, log: Trace, after: int, up_to: int, pace: Pace
    ) -> Iterator[tuple[int, int, int, Rows]]:
        return ((time, trace_id, tag, rows) for time, tag, rows in entries.read(log, after, up_to, pace))

    def _step(self, inputs: Inputs, state: Workspace, pace: Pace, invocation: Invocation) -> _Outbox:
        step = Step(inputs, state, pace, invocation.environment, invocation.params)
        change = _Outbox(map(self.envelope.layout.encode, self._circuit.changes(step)), state)
        raise_first(step.errors or ())
        self.envelope.remember(change, state)
        return change
