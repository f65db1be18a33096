"""Process table functions: the order of their rows, the watermark of their timers, and what they refuse."""

from __future__ import annotations

from msgspec.structs import replace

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
            found = numbered(input, number, context.catalog, context.ids)
            inputs.append(found or input)
            tables.append(replace(table, arrival=found and number))
        return replace(node, inputs=tuple(inputs), tables=tuple(tables))

    return transform(plan, rule)


def lower_process(plan: Process, context: Context) -> Plan:
    if context.maintained and not context.use_indexes:
        hint = "Subscribe to a materialized view of it."
        raise unsupported("a process table function in a subscription", hint=hint)
    known, frontiers = Watermarked(context.catalog, context.locale, followed=True), []
    for input, table in zip(plan.inputs, plan.tables, strict=True):
        subject = f'argument "{table.parameter}" of {plan.code.name}()'
        if (
            context.maintained
            and not table.retractions
            and (updater := updating_operator(input, context.catalog))
        ):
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
