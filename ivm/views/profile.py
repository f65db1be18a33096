"""What each operator of a circuit has done and holds, for EXPLAIN ANALYZE and tidewell.operators."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ivm.batches.pile import batches_of
from ivm.operators.circuit import Circuit
from ivm.operators.gauges import Tally
from ivm.plan.nodes import Lifetime, Plan, Scan, Shared
from ivm.plan.tree import children, nodes
from storage.trace import EMPTY, Trace

MAX_COUNTED_ROWS = 200_000  # In one trace. The rows of a larger one are estimated.


class OperatorProfile(NamedTuple):
    id: int  # From 1, in the order of EXPLAIN.
    parent: int | None
    depth: int
    node: Plan
    rows_in: int
    # Both are None for one that runs as a part of its parent.
    rows_out: int | None
    nanoseconds: int | None
    state: list[Trace]

    @property
    def state_rows(self) -> int:
        # A lifetime holds only notes of the rows above it, and the last output of forgotten groups.
        return 0 if isinstance(self.node, Lifetime) else sum(map(distinct_rows, self.state))

    @property
    def state_bytes(self) -> int:
        return sum(trace.size for trace in self.state)


def distinct_rows(trace: Trace) -> int:
    if len(trace.runs) > 1 and trace.stored_rows <= MAX_COUNTED_ROWS:
        return sum(len(rows) for rows in batches_of(trace))
    return max(sum(run.rows - 2 * run.retractions for run in trace.runs), 0)


def rows_given(node: Plan, circuit: Circuit, tally: Tally) -> int:
    if (place := circuit.gauges.get(node)) is not None:
        return tally[place]
    return sum(rows_given(child, circuit, tally) for child in children(node))


def rows_read(plan: Plan, circuit: Circuit, tally: Tally) -> int:
    scans = {node for node in nodes(plan) if isinstance(node, Scan)}
    return sum(rows_given(scan, circuit, tally) for scan in scans)


def profile(plan: Plan, circuit: Circuit, tally: Tally, traces: Mapping[int, Trace]) -> list[OperatorProfile]:
    stores = dict(circuit.stores)
    found: list[OperatorProfile] = []
    shared: set[Plan] = set()
    pending: list[tuple[Plan, int | None, int]] = [(plan, None, 0)]
    while pending:
        node, parent, depth = pending.pop()
        if node in shared:
            continue
        if isinstance(node, Shared):
            shared.add(node)
        place, id = circuit.gauges.get(node), len(found) + 1
        rows_in = sum(rows_given(each, circuit, tally) for each in children(node) or [node])
        rows_out, nanoseconds = (None, None) if place is None else tally[place : place + 2]
        state = [traces.get(trace_id, EMPTY) for trace_id in stores.get(node, ())]
        found.append(OperatorProfile(id, parent, depth, node, rows_in, rows_out, nanoseconds, state))
        pending += [(child, id, depth + 1) for child in reversed(children(node))]
    return found
