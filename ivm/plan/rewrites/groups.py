"""Aggregates and DISTINCTs that can keep less state, or none."""

from msgspec.structs import replace

from ivm.expr.functions.collectors import ARRIVAL
from ivm.expr.nodes import Call, Case, Column, Expr
from ivm.plan.nodes import Accumulator, Aggregate, Fold, Plan, SortKey, TopN
from ivm.plan.properties import Facts, insert_only
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import bigint, connect, is_null, negate, null
from ivm.plan.tree import extend, project, transform
from ivm.types import INT8


def simplify_aggregates(plan: Plan, context: Context) -> Plan:
    def rule(node: Plan) -> Plan:
        if isinstance(node, TopN) and node.limit == bigint(1) and not (node.offset or node.number):
            return node.input if context.facts(node.input).unique_on(node.partition) else node
        if not isinstance(node, Aggregate):
            return node
        facts = context.facts(node.input)
        simple = all(each.fold in (Fold.COUNT, Fold.MIN, Fold.MAX) for each in node.accumulators)
        if simple and node.keys and facts.unique_on(node.keys):
            return project(node.input, node.columns, (*node.keys, *map(_of_one_row, node.accumulators)))
        if not context.maintained and any(map(_has_no_order, node.accumulators)):
            node = _in_order_of_arrival(node, context)
        return _share_accumulators(node, facts)

    return transform(plan, rule)


def _has_no_order(accumulator: Accumulator) -> bool:
    return accumulator.fold is Fold.COLLECT and not accumulator.order and not accumulator.distinct


def _in_order_of_arrival(plan: Aggregate, context: Context) -> Aggregate:
    """SQL promises no order to string_agg(x, ',') and its kin, but users expect that of the rows."""
    if not insert_only(plan.input, context.catalog, maintained=False):
        return plan
    arrival = context.ids.new("arrival", INT8)
    numbered = extend(
        plan.input, {arrival: Call(INT8, ARRIVAL, next(filter(_has_no_order, plan.accumulators)).args[:1])}
    )
    accumulators = (
        replace(each, order=(SortKey(arrival),)) if _has_no_order(each) else each
        for each in plan.accumulators
    )
    return Aggregate(numbered, plan.keys, tuple(accumulators))


def _of_one_row(accumulator: Accumulator) -> Expr:
    """GROUP BY a unique key makes groups of one row."""
    conditions: list[Expr] = [accumulator.filter] if accumulator.filter else []
    value: Expr
    if accumulator.fold is Fold.COUNT:
        conditions += [negate(is_null(arg)) for arg in accumulator.args]
        value, otherwise = bigint(1), bigint(0)
    else:
        value, otherwise = accumulator.args[0], null(accumulator.output.type)
    condition = connect(conditions)
    return value if condition is None else Case(accumulator.output.type, (condition, value, otherwise))


def _share_accumulators(plan: Aggregate, facts: Facts) -> Plan:
    """count(x) is count(*) if x is never null, and DISTINCT does nothing if x is unique in each group."""
    kept: dict[Accumulator, Accumulator] = {}
    sources: list[Column] = []
    for each in plan.accumulators:
        if each.distinct and facts.unique_on((*plan.keys, *each.args)) and each.fold is not Fold.COLLECT:
            each = replace(each, distinct=False)
        if each.fold is Fold.COUNT and not each.distinct:
            each = replace(each, args=tuple(arg for arg in each.args if arg not in facts.not_null))
        sources.append(
            kept.setdefault(replace(each, output=replace(each.output, id=0, name="")), each).output
        )
    return project(replace(plan, accumulators=tuple(kept.values())), plan.columns, (*plan.keys, *sources))
