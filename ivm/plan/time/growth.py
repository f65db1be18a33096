"""Which operators of a view keep more and more for as long as a stream goes on."""

from ivm.catalog import Catalog
from ivm.plan import nodes
from ivm.plan.nodes import JoinKind, Plan
from ivm.plan.properties import insert_only, never_changes
from ivm.plan.time.shapes import WindowKind
from ivm.plan.tree import children
from ivm.plan.tree import nodes as walk

WAITING = (
    "A watermark does not pass a model, an async function or a lookup. Close the windows first and then call,"
    " or have a job write the results to a table with a watermark of its own."
)


def _is_endless(plan: Plan, catalog: Catalog) -> bool:
    """Whether its rows mount up with those of an append-only table."""
    match plan:
        case nodes.Scan():
            relation = catalog.relations[plan.relation]
            if relation.maintenance is not None:
                return _is_endless(relation.maintenance.query.plan, catalog)
            return relation.append_only
        case nodes.Aggregate(keys=()) | nodes.Lifetime():
            return False
        case nodes.TopN(partition=()) if plan.limit is not None:
            return False
        case nodes.Filter(input=nodes.Passed(mark=mark), predicate=predicate) if predicate != mark:
            return False  # Rows leave it as time passes.
    return any(_is_endless(child, catalog) for child in children(plan))


def grows_without_bound(plan: Plan, catalog: Catalog) -> bool:
    """Unless it is directly under a Closing."""
    kept = children(plan)
    match plan:
        case nodes.Aggregate(keys=()):
            only_grows = insert_only(plan.input, catalog, maintained=True)
            if not any(each.distinct or each.keeps_values(only_grows) for each in plan.accumulators):
                return False
        case nodes.TopN(partition=()) if plan.limit and insert_only(plan.input, catalog, maintained=True):
            return False
        case nodes.Join():
            keeps_left = plan.left_index is None and (
                plan.kind is JoinKind.FULL or not never_changes(plan.right)
            )
            kept = (plan.left,) * keeps_left + (plan.right,) * (plan.right_index is None)
        case nodes.TemporalJoin(time=None, right_index=None):
            kept = (plan.right,)
        case nodes.Windows(frontier=None) if plan.shape.kind is WindowKind.SESSION:
            pass
        case _ if not isinstance(plan, nodes.Aggregate | nodes.TopN | nodes.Window | nodes.Recursive):
            return False
    return any(_is_endless(child, catalog) for child in kept)


def windows_over_waiting_rows(plan: Plan, catalog: Catalog) -> bool:
    """Whether it has windows that never close because something outside the tick holds their rows up."""
    stuck = (each for each in walk(plan) if isinstance(each, nodes.Windows) and each.frontier is None)
    return any(_waits(each.input, catalog) for each in stuck)


def _waits(plan: Plan, catalog: Catalog) -> bool:
    match plan:
        case nodes.Remember(arguments=(_, *_)) | nodes.TemporalJoin(lookup=nodes.KeyLookup()):
            return True
        case nodes.Scan() if maintenance := catalog.relations[plan.relation].maintenance:
            return _waits(maintenance.query.plan, catalog)
    return any(_waits(child, catalog) for child in children(plan))
