"""The part of building a circuit that concerns time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ivm.operators.aggregate import Aggregate
from ivm.operators.join import Join
from ivm.operators.step import NewTrace, Operator
from ivm.operators.time import closing
from ivm.operators.time.interval_join import IntervalJoin
from ivm.operators.time.lifetimes import Forgetful, GroupLifetime, Lifetime, RowLifetime
from ivm.operators.time.lookup_join import LookupJoin
from ivm.operators.time.sessions import Sessions
from ivm.operators.time.temporal_join import TemporalJoin
from ivm.operators.time.timers import Passed
from ivm.operators.time.windows import Windows
from ivm.operators.top_n import TopN
from ivm.operators.window.maintained import Window
from ivm.plan import nodes
from ivm.plan.time.shapes import WindowKind
from ivm.plan.tree import children

if TYPE_CHECKING:
    from ivm.operators.circuit import Circuit


def build_timed(plan: nodes.Plan, circuit: Circuit, new_trace: NewTrace) -> Operator:
    inputs = list(map(circuit.build, children(plan)))
    match plan:
        case nodes.Windows() if plan.shape.kind is WindowKind.SESSION:
            return Sessions(plan, inputs[0], new_trace)
        case nodes.Windows():
            return Windows(plan, inputs[0])
        case nodes.Closing():
            inner, traces = circuit.fused(plan.input, inputs[0]), circuit.stores[-1].traces
            if isinstance(inner, Aggregate) and plan.final:
                return closing.ClosingGroups(plan, inner, traces)
            if isinstance(inner, Window) and plan.reach is not None:
                return closing.ClosingFrames(plan, inner, new_trace)
            return closing.Closing(plan, inner, traces)
        case nodes.Hold():
            return closing.Hold(plan, inputs[0], new_trace)
        case nodes.Punctual():
            return closing.Punctual(plan, inputs[0])
        case nodes.Stamp():
            return closing.Stamp(plan, inputs[0])
        case nodes.Passed():
            return Passed(plan, inputs[0], new_trace)
        case nodes.IntervalJoin():
            return IntervalJoin(plan, (inputs[0], inputs[1]), new_trace)
        case nodes.TemporalJoin(lookup=nodes.KeyLookup()):
            return LookupJoin(plan, (inputs[0], inputs[1]), circuit.catalog, new_trace)
        case nodes.TemporalJoin(time=None):  # As a one-shot join does, it keeps only its right side.
            join = nodes.Join(
                plan.kind, plan.left, plan.right, plan.keys, plan.condition, right_index=plan.right_index
            )
            return Join(join, (inputs[0], inputs[1]), circuit.catalog, new_trace, maintained=False)
    assert isinstance(plan, nodes.TemporalJoin)
    return TemporalJoin(plan, (inputs[0], inputs[1]), new_trace)


def lifetime_under(plan: nodes.Plan, node: nodes.Lifetime, input: Operator, new_trace: NewTrace) -> Lifetime:
    if not isinstance(plan, nodes.Aggregate | nodes.TopN):
        return RowLifetime(input, node.ttl, new_trace)
    keys = plan.keys if isinstance(plan, nodes.Aggregate) else plan.partition
    return GroupLifetime(input, node.ttl, new_trace, keys, node.columns, plan.columns)


def forgetful(operator: Operator, traces: list[int], lifetimes: list[Lifetime]) -> Operator:
    """Tells an operator's inputs where its state is."""
    for lifetime in lifetimes:
        if isinstance(lifetime, GroupLifetime) and isinstance(operator, Aggregate | TopN):
            lifetime.groups, lifetime.traces = operator, traces
        elif isinstance(lifetime, RowLifetime) and isinstance(operator, Join):
            lifetime.side = next(side for side in operator.sides if side.input is lifetime)
    return Forgetful(operator, lifetimes)
