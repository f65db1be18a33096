"""Which materialized views would come out the same if they were filled again from what is stored now."""

from ivm.catalog import Catalog, Relation
from ivm.plan import nodes as plan
from ivm.plan.tree import nodes
from ivm.python.keys import is_python
from ivm.views.view import scanned

# Their output follows from their input's rows, and from the watermarks that those were stamped with.
_REPEATABLE = (
    *(plan.Scan, plan.Values, plan.Filter, plan.Project, plan.Expand, plan.Join, plan.Aggregate, plan.TopN),
    *(plan.Union, plan.Shared, plan.Window, plan.Recursive, plan.RecursiveInput),
    *(plan.Windows, plan.Closing, plan.Punctual, plan.Hold, plan.IntervalJoin),
)
_REASONS: dict[type, str] = {
    plan.Remember: "it stores the results of calls that may not repeat",
    plan.TemporalJoin: "it joins to versions of rows that are no longer kept",
    plan.Lifetime: "it has a state_ttl",
    plan.Passed: "it follows the clock",
    plan.Stamp: "it records the watermark as each row arrives",
}


def obstacle_to_recomputing(view: Relation, catalog: Catalog) -> str | None:
    assert view.maintenance is not None
    if view.owner:
        return "a job keeps no rows"
    for id in sorted(scanned(view.maintenance.query)):
        if (input := catalog.relations[id]).retention is not None:
            return f"rows leave {input.describe()} with age"
    for node in nodes(view.maintenance.query.plan):
        if not isinstance(node, _REPEATABLE):
            return _REASONS.get(type(node), "its rows depend on the order in which its input changed")
        if isinstance(node, plan.Aggregate | plan.Window) and any(map(is_python, _aggregates(node))):
            return "a Python aggregate may depend on the order of its rows"
    return None


def _aggregates(node: plan.Aggregate | plan.Window) -> list[str]:
    if isinstance(node, plan.Window):
        return [call.collect or "" for call in node.calls]
    return [accumulator.function or "" for accumulator in node.accumulators]
