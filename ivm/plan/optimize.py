"""From a bound query to one that operators can run: a fixed list of passes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ivm.catalog import Catalog
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.analysis import implementation_of
from ivm.expr.implementation import Volatility
from ivm.expr.nodes import Call, Const, walk
from ivm.expr.registry import display_name
from ivm.plan.nodes import (
    Aggregate,
    Apply,
    Filter,
    Join,
    Lifetime,
    OnClose,
    Plan,
    Process,
    Project,
    Query,
    Recursive,
    Scan,
    Shared,
    TemporalJoin,
    TopN,
    Values,
    Window,
    Windows,
)
from ivm.plan.rewrites.constants import drop_needless_checks, fold
from ivm.plan.rewrites.context import Context
from ivm.plan.rewrites.decorrelate import decorrelate
from ivm.plan.rewrites.extremes import compare_with_extremes
from ivm.plan.rewrites.filters import push_filters
from ivm.plan.rewrites.groups import simplify_aggregates
from ivm.plan.rewrites.implied_keys import imply_join_keys
from ivm.plan.rewrites.join_indexes import choose_join_indexes
from ivm.plan.rewrites.join_keys import extract_join_keys
from ivm.plan.rewrites.join_order import order_joins
from ivm.plan.rewrites.outer_joins import simplify_outer_joins
from ivm.plan.rewrites.partitions import join_to_partitions
from ivm.plan.rewrites.projects import merge_projects
from ivm.plan.rewrites.prune import prune_columns
from ivm.plan.rewrites.remembering import call_after_limits, call_before_joins, remember_results
from ivm.plan.rewrites.rounds import number_rounds
from ivm.plan.rewrites.seeks import choose_seeks, walk_indexes
from ivm.plan.rewrites.sharing import inline_single_uses, share_common_subplans
from ivm.plan.rewrites.thresholds import order_by_threshold
from ivm.plan.rewrites.top_n import bound_row_numbers
from ivm.plan.time.lowering import lower_time
from ivm.plan.time.now import HINT, reads_clock
from ivm.plan.time.process import number_arrivals
from ivm.plan.time.temporal import find_versions
from ivm.plan.tree import expressions, nodes
from ivm.system.relations import READ, READ_SEQUENCE, unfollowable


class _Pass(NamedTuple):
    run: Callable[[Plan, Context], Plan]
    # It is skipped unless the bound plan has one of these nodes, which keeps simple statements cheap.
    needs: tuple[type, ...] = ()


_JOINS = (Join, TemporalJoin, Apply, Recursive)  # The last two may give rise to joins.
_TIMED = (Windows, Process, Lifetime)
_PASSES = (
    _Pass(inline_single_uses, (Shared,)),
    _Pass(number_arrivals, (Process,)),
    _Pass(fold),
    # Filtering the outer rows first keeps the subqueries' domains small, and turns marks into semi joins.
    _Pass(push_filters, (Apply,)),
    _Pass(decorrelate, (Apply,)),
    _Pass(number_rounds, (Recursive,)),
    _Pass(inline_single_uses, (Apply, Recursive)),
    _Pass(prune_columns, (*_JOINS, Window)),
    _Pass(simplify_outer_joins, _JOINS),
    _Pass(push_filters, (Filter, *_JOINS)),
    _Pass(call_before_joins, _JOINS),
    _Pass(bound_row_numbers, (Window,)),
    _Pass(order_joins, _JOINS),
    _Pass(simplify_aggregates, (Aggregate, TopN, Apply)),
    _Pass(join_to_partitions, (Window,)),
    _Pass(extract_join_keys, (*_JOINS, Window)),
    _Pass(compare_with_extremes, (Apply, Join)),
    _Pass(imply_join_keys, (Apply, Join)),
    _Pass(choose_join_indexes, _JOINS),
    _Pass(call_after_limits, (TopN,)),
    _Pass(walk_indexes, (TopN, Aggregate)),
    _Pass(choose_seeks, (Filter, *_JOINS)),
    _Pass(prune_columns),
    _Pass(order_by_threshold, _JOINS),
    _Pass(inline_single_uses, (Shared, Apply)),
    _Pass(merge_projects),
    _Pass(drop_needless_checks, (Apply,)),
    _Pass(share_common_subplans, (*_JOINS, Aggregate)),
)
# For a projection of a filtered relation, as most reads and writes are.
_ONE_RELATION = tuple(map(_Pass, (fold, choose_seeks, prune_columns, merge_projects)))


def optimize(
    query: Query,
    catalog: Catalog,
    *,
    maintained: bool,
    use_indexes: bool = True,
    locale: Locale | None = None,
    ttl: int | None = None,
) -> Query:
    """A `maintained` query is a view's or a subscription's: it runs again on each change.

    Without `use_indexes`, its joins keep their own copy of each side, and it reads only relations' changes.
    """
    plan = query.plan.input if isinstance(query.plan, OnClose) else query.plan
    if maintained or not _is_constant(plan):
        chain = [type(node) for node in nodes(plan)]
        passes = _ONE_RELATION if chain[-2:] == [Filter, Scan] and set(chain[:-2]) <= {Project} else _PASSES
        present = set(chain)
        context = Context(query, catalog, maintained, use_indexes)
        if maintained:
            context.locale, context.ttl, context.final = locale or Locale(), ttl, plan is not query.plan
        try:
            if TemporalJoin in present:
                plan = find_versions(plan, context)
                present.update(map(type, nodes(plan)))
            for run, needs in passes:
                if not needs or not present.isdisjoint(needs):
                    plan = run(plan, context)
            if maintained:
                plan = remember_results(plan, context)
            if maintained or not present.isdisjoint(_TIMED):
                plan = lower_time(plan, context)
        except RecursionError:
            raise SqlError(SqlState.STATEMENT_TOO_COMPLEX, "stack depth limit exceeded") from None
    if maintained:
        _check_repeatable(plan)
    return Query(plan, query.columns, query.order)


def _is_constant(plan: Plan) -> bool:
    """As the source of INSERT ... VALUES is."""
    return isinstance(plan.input if isinstance(plan, Project) else plan, Values)


def _check_repeatable(plan: Plan) -> None:
    """To retract a row, a view computes it again, and must get what it got the first time."""
    calls = (
        part
        for node in nodes(plan)
        for expr in expressions(node)
        for part in walk(expr)
        if isinstance(part, Call)
    )
    for call in calls:
        if call.function == READ and isinstance(name := call.args[0], Const):
            raise unfollowable(name.stored)
        if call.function == READ_SEQUENCE:
            detail = "A sequence changes outside transactions, so its changes cannot be followed."
            message = "reading a sequence is not supported in a materialized view or subscription"
            raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, message, detail=detail, hint="Use a plain view.")
        level = implementation_of(call).volatility
        if level >= Volatility.STABLE and not implementation_of(call).outside:
            reason = "from call to call" if level is Volatility.VOLATILE else "with the session or the time"
            raise SqlError(
                SqlState.FEATURE_NOT_SUPPORTED,
                f"{display_name(call.function)}() is not supported in a materialized view or subscription",
                detail=f"Its result changes {reason}, so the rows could not be kept equal to the query.",
                hint=HINT
                if reads_clock(call)
                else "Store the value in a table, or call the function in the query that reads the view.",
            )
