"""Filling a view beside the ticks, so that next to nothing is left for the tick that attaches it.

The view is stepped over all of its inputs, privately. At the commit it is stepped over what has changed
since, and then over what changed during that step, until little is left. Each such round runs on a worker.
Where a replacement changes many rows, private versions of the views over it join those rounds.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from time import perf_counter_ns

from msgspec.structs import replace

from ivm.catalog import Catalog, Relation
from ivm.changes import Changes, Net
from ivm.errors import SqlError
from ivm.operators.gauges import Meter
from ivm.operators.step import Inputs, Pace
from ivm.plan.nodes import Join, JoinKind, Scan
from ivm.plan.tree import nodes
from ivm.views.dataflow import Sources, dataflow_of
from ivm.views.view import View, add_to_index, difference
from server.definitions.draft import Draft, Workshop
from server.snapshot import Instant
from server.statements.execution import Invocation
from server.ticks.fills import Fill, Phase, bytes_added
from server.transactions.transaction import Transaction
from storage.errors import Damaged
from storage.kernel.rows import Rows
from storage.trace import EMPTY, Trace
from storage.workspace import Spill, Workspace, giving_way

_LEFT_TO_THE_TICK = 64 << 10  # Bytes of changed input.
_MOST_SETBACKS = 6  # Rounds that gain nothing. Each brakes bulk writers four times as hard as the one before.
_NO_NET = Net(EMPTY, EMPTY, EMPTY)


class _Counted(Inputs, kw_only=True):
    """Tells the fill how much of it has been read."""

    fill: Fill

    def delta(self, trace_id: int, max_rows: int) -> Iterator[Rows]:
        for rows in super().delta(trace_id, max_rows):
            yield rows
            self.fill.rows_read += len(rows)


def start_fill(draft: Draft, view: Relation) -> None:
    session = draft.environment.session
    pid, role = (session.backend_pid, session.role) if session else (None, None)
    draft.fills.append(fill := Fill(view, draft.catalog, pid, role))
    draft.jobs.append(partial(_fill, fill, draft))


def _fill(fill: Fill, draft: Draft, shop: Workshop) -> None:
    view = dataflow_of(draft.catalog).views[fill.view.id]
    inputs, built = shop.read(view.inputs, to_fill=True), shop.scratch()
    fill.rows_total = _rows_to_read(view, draft.catalog, inputs)
    meter = Meter(perf_counter_ns)
    output = view.step(_Counted(inputs, fill=fill), built, shop.pace, shop.instant.now, meter)
    draft.database.statistics.add(meter)
    count = 0

    def counted() -> Iterator[Rows]:
        nonlocal count
        for rows in _paced(output, shop.pace):
            count += int(rows.weights.sum())
            yield rows

    view.store(counted(), built)
    if view.relation.id not in draft.original.entries:
        draft.tag = f"SELECT {count}"
    shop.changes = _keeping(shop.instant, view, built, inputs, shop.pace)
    fill.phase = Phase.FILLED
    try:
        if not view.maintenance.skip_errors:
            Sources(frozenset(), {view.maintenance.errors: view.relation.name}).check(built)
    except SqlError as error:
        draft.warn(f"reading the view will fail: {error.message}", error.detail)


def _rows_to_read(view: View, catalog: Catalog, inputs: Workspace) -> int:
    """An estimate. A join only looks rows up in an index on its right."""
    plan = list(nodes(view.maintenance.query.plan))
    probed = {
        each.right
        for each in plan
        if isinstance(each, Join) and each.right_index and each.kind is not JoinKind.FULL
    }
    scanned = (
        catalog.relations[each.relation] for each in plan if isinstance(each, Scan) and each not in probed
    )
    runs = (run for relation in scanned for run in inputs[relation.indexes[0].id].runs)
    return sum(run.rows - 2 * run.retractions for run in runs)


def _paced(batches: Iterable[Rows], pace: Pace) -> Iterator[Rows]:
    for rows in batches:
        pace.spend(len(rows))
        yield rows


def _keeping(instant: Instant, view: View, state: Workspace, inputs: Workspace, pace: Pace) -> Changes:
    """The transaction's changes, with the view in this state, which it has reached from these inputs."""
    own, first = instant.own, view.relation.indexes[0].id
    nets = own.nets
    if first in own.emptied and first not in own.bases:
        known, work = nets.get(first, _NO_NET), Workspace({}, state.spill)
        later, earlier = state[first], instant.traces.get(first, EMPTY)
        work.changed[first] = known.rows
        # Where most rows go, a stored net change saves the tick little, and may not fit on the disk.
        if 2 * later.size >= earlier.size:
            with suppress(Damaged):  # Only the view's readers need its old rows.
                for rows in _paced(difference(*known.rest(later, earlier)), pace):
                    work.add(first, rows)
                nets = {**nets, first: Net(later, earlier, work[first])}
    state.flush()
    basis = {trace: inputs[trace] for trace in view.input_traces()}
    return replace(own, added={**own.added, **state.changed}, fills={**own.fills, first: basis}, nets=nets)


async def catch_up(transaction: Transaction, invocation: Invocation) -> None:
    """The commit must follow at once."""
    database = transaction.database
    seen, locks = _filled_from(transaction.changes), dict(transaction.owner.resources)
    for fill in transaction.fills:
        fill.phase = Phase.CATCHING_UP
    last, setbacks = None, 0
    with database.fills.brake() as brake:
        while setbacks < _MOST_SETBACKS:
            tables = brake.traces = _tables_upstream(transaction)
            behind = sum(_bytes_since(database.published.traces.get(id, EMPTY), seen[id]) for id in seen)
            behind += sum(bytes_added(changes, tables) for changes in database.pending)
            if last is None:
                behind += sum(net.rows.size for net in transaction.changes.nets.values())
            if behind <= _LEFT_TO_THE_TICK:
                return
            if last is not None and 4 * behind > 3 * last:
                brake.strength, setbacks = 4**setbacks, setbacks + 1
            last = behind
            await database.caught_up()
            time, catalog, traces = database.published
            own, now = transaction.changes, max(database.now(), time + 1)
            work = partial(_round, locks, Instant(catalog.edited(own.entries), traces, (), own, now))
            transaction.redefine(await database.workers.run(work, invocation.interrupt, may_be_small=False))
            seen = {id: traces.get(id, EMPTY) for id in _filled_from(transaction.changes)}


def _tables_upstream(transaction: Transaction) -> set[int]:
    """Their first indexes."""
    dataflow, fills = dataflow_of(transaction.catalog), transaction.changes.fills
    filled = (id for id, view in dataflow.views.items() if any(x.id in fills for x in view.relation.indexes))
    inputs = {id for each in dataflow.sources(filled).views for id in dataflow.views[each].inputs}
    return {dataflow.catalog.relations[id].indexes[0].id for id in inputs - dataflow.views.keys()}


def _filled_from(changes: Changes) -> Mapping[int, Trace]:
    """The earliest version of each committed trace that the tick would have to compare with its latest."""
    seen = {id: trace for basis in reversed(list(changes.fills.values())) for id, trace in basis.items()}
    own = changes.emptied.union(changes.bases)
    return {
        **{id: trace for id, trace in seen.items() if id not in own},
        **{id: net.earlier for id, net in changes.nets.items()},
    }


def _bytes_since(later: Trace, earlier: Trace) -> int:
    """What a merge has rewritten counts too, because only reading it shows that nothing has changed."""
    return sum(segment.size for segment in set(later.segments()).difference(earlier.segments()))


def _should_join(view: View, instant: Instant) -> bool:
    """Whether it faces a large difference, and all its state follows from inputs that can be compared."""
    own, inputs = instant.own, [instant.catalog.relations[id] for id in view.inputs]
    nets = (own.nets.get(each.indexes[0].id, _NO_NET) for each in inputs)
    return sum(net.rows.size for net in nets) > _LEFT_TO_THE_TICK and not (
        view.relation.owner
        or view.askers
        or view.processes
        or view.remembers
        or view.watermarks
        or view.maintenance.failure in instant.traces
        or any(each.retention is not None or each.indexes[0].id in own.bases for each in inputs)
        or any(index.id in own.fills for index in view.relation.indexes)
    )


def _with_private_version(view: View, instant: Instant) -> Changes:
    """As if it had just been filled from what is committed."""
    own, committed = instant.own, instant.traces
    state = {id: committed.get(id, EMPTY) for id in view.relation.traces() if id != view.relation.changelog}
    basis = {id: committed.get(id, EMPTY) for id in view.input_traces()}
    return replace(
        own,
        added={**own.added, **state},
        emptied=own.emptied.union(state),
        fills={**own.fills, view.relation.indexes[0].id: basis},
    )


@giving_way()
def _round(locks: Mapping[Hashable, bool], instant: Instant, pace: Pace, spill: Spill | None) -> Changes:
    dataflow = dataflow_of(instant.catalog)
    for id, view in dataflow.views.items():
        first, *others = view.relation.indexes
        if locks.get(id) and locks.keys() >= view.inputs and _should_join(view, instant):
            instant = replace(instant, own=_with_private_version(view, instant))
        if first.id in (fills := instant.own.fills):
            inputs = instant.unchecked(dataflow.sources(view.inputs), pace, spill, to_fill=True)
            state = Workspace(instant.own.added, spill)
            output = view.step(Inputs(inputs, fills[first.id]), state, pace, instant.now)
            view.store(_paced(output, pace), state, apart_from=fills)
            instant = replace(instant, own=_keeping(instant, view, state, inputs, pace))
        for index in (each for each in others if each.id in fills):
            own, rows = instant.own, instant.unchecked(dataflow.sources([id]), pace, spill)[first.id]
            state, missed = Workspace(own.added, spill), difference(rows, fills[index.id][first.id])
            add_to_index(state, view.relation, index, _paced(missed, pace))
            state.flush()
            own = replace(
                own, added={**own.added, **state.changed}, fills={**own.fills, index.id: {first.id: rows}}
            )
            instant = replace(instant, own=own)
    return instant.own
