"""Process table functions: the order of their rows, the watermark of their timers, and what they refuse."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from ivm.catalog import Catalog
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import Column
from ivm.plan.deliveries import numbered, updating_operator
from ivm.plan.nodes import Filter, Plan, Process, Project, Recursive, Scan
from ivm.plan.rewrites.context import Context
from ivm.plan.time.frontiers import NEVER, Frontier, Source, least
from ivm.plan.time.progress import Watermarked
from ivm.plan.time.temporal import no_watermark
from ivm.plan.tree import nodes, transform
from ivm.types import INT8


def number_arrivals(plan: Plan, context: Context) -> Plan:
    """Gives each table argument its row numbers, if its tables have them."""

    def rule(node: Plan) -> Plan:
        if isinstance(node, Recursive) and any(isinstance(each, Process) for each in nodes(node.step)):
            raise unsupported("a process table function in the recursive term of a query")
        if not isinstance(node, Process):
            return node
        inputs, tables = [], []
        for input, table in zip(node.inputs, node.tables, strict=True):
            number = context.ids.new("arrival", INT8)
            found = numbered(input, number, context.catalog, context.ids, _keyed(input, context))
            inputs.append(found or input)
            tables.append(replace(table, arrival=found and number))
        return replace(node, inputs=tuple(inputs), tables=tuple(tables))

    return transform(plan, rule)


def _keyed(plan: Plan, context: Context) -> set[int]:
    """A retraction has no number, so nothing on its way may store a row, or fail on one."""
    if not context.maintained:
        return set()
    is_bare = all(
        isinstance(each, Scan) or (isinstance(each, Project) and all(type(it) is Column for it in each.exprs))
        for each in nodes(plan)
    )
    read = (context.catalog.relations[each.relation] for each in nodes(plan) if isinstance(each, Scan))
    return {each.id for each in read if not each.maintenance and (is_bare or each.append_only)}


def _updater(plan: Plan, catalog: Catalog) -> str | None:
    """It looks into materialized views, so the caller must be built again whenever one of those is."""
    read = (catalog.relations[each.relation] for each in nodes(plan) if isinstance(each, Scan))
    growing = {
        each.id: replace(each, append_only=True)
        for each in read
        if each.maintenance and not _updater(each.maintenance.query.plan, catalog)
    }
    return updating_operator(plan, Catalog({**catalog.entries, **growing}.values()) if growing else catalog)


def trusted_views(plan: Plan, catalog: Catalog) -> Iterator[int]:
    """Those that its process functions take as append-only, although they do not promise to stay so."""
    calls = (each for each in nodes(plan) if isinstance(each, Process))
    pending = [
        it
        for each in calls
        for it, table in zip(each.inputs, each.tables, strict=True)
        if not table.retractions
    ]
    for input in pending:
        for view in (catalog.relations[each.relation] for each in nodes(input) if isinstance(each, Scan)):
            if view.maintenance and not view.append_only:
                pending.append(view.maintenance.query.plan)
                yield view.id


def lower_process(plan: Process, context: Context) -> Plan:
    if context.maintained and not context.use_indexes:
        hint = "Subscribe to a materialized view of it."
        raise unsupported("a process table function in a subscription", hint=hint)
    known, frontiers = Watermarked(context.catalog, context.locale, followed=True), []
    for input, table in zip(plan.inputs, plan.tables, strict=True):
        subject = f'argument "{table.parameter}" of {plan.code.name}()'
        if context.maintained and not table.retractions and (updater := _updater(input, context.catalog)):
            raise SqlError(
                SqlState.FEATURE_NOT_SUPPORTED,
                f"{subject} takes no retractions, but {updater} updates or deletes its rows",
                hint="Make the table append-only, or declare the parameter as TABLE WITH RETRACTIONS"
                " and give the class a method retract.",
            )
        if table.time is not None:
            frontiers.append(_frontier(input, table.time, known, context))
            if context.maintained and frontiers[-1] == NEVER:
                raise no_watermark(
                    f'on_time needs a watermark on "{table.time.name}" of {subject}, which has none',
                    "Declare WATERMARK FOR that column. Without on_time, timers go by the clock.",
                )
    return plan if not frontiers or NEVER in frontiers else replace(plan, frontier=least(*frontiers))


def _frontier(plan: Plan, time: Column, known: Watermarked, context: Context) -> Frontier:
    """A table whose rows can change passes no watermark on, but timers can still go by its own."""
    if (frontier := known.frontier(plan, time)) != NEVER:
        return frontier
    match plan:
        case Scan():
            position, table = (
                plan.positions[plan.columns.index(time)],
                context.catalog.relations[plan.relation],
            )
            return next((Source(each.trace) for each in table.watermarks if each.column == position), NEVER)
        case Filter():
            return _frontier(plan.input, time, known, context)
        case Project() if isinstance(source := plan.exprs[plan.columns.index(time)], Column):
            return _frontier(plan.input, source, known, context)
    return NEVER
