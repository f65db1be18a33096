"""Lets one set of operators hold all the rounds of a recursion at once."""

from __future__ import annotations

from msgspec.structs import replace

from ivm.plan.nodes import Plan, Recursive, RecursiveInput, Shared, TopN, Union, Values
from ivm.plan.rewrites.context import Context
from ivm.plan.rewrites.domain import Unnester
from ivm.plan.scalars import bigint
from ivm.plan.tree import FreeColumns, map_children, project
from ivm.types import INT8


def number_rounds(plan: Plan, context: Context) -> Plan:
    """Each RecursiveInput, and each step, gains a last column: the round that the input rows belong to.

    The step is treated as a subquery that is correlated with the round. So a DISTINCT, a LIMIT or a window
    function in it sees one round at a time, as it does in PostgreSQL.
    """
    done: dict[Plan, Plan] = {}

    def visit(node: Plan) -> Plan:
        if isinstance(node, Recursive):  # Before any inside it, whose own round must come last.
            node = _numbered(node, context)
        if not isinstance(node, Shared):
            return map_children(node, visit)
        if node not in done:
            done[node] = map_children(node, visit)
        return done[node]

    return visit(plan)


def _numbered(plan: Recursive, context: Context) -> Recursive:
    ids = context.ids
    number = ids.new("round", INT8)
    previous = RecursiveInput(plan.id, (*map(ids.like, plan.columns), number))
    # The step runs on each round that has rows, and on the first even if that has none.
    first, each = Values((ids.like(number),), ((bigint(0),),)), ids.like(number)
    rounds = TopN(Union((first, project(previous, [number])), (each,)), (each,), (), bigint(1))
    unnester = Unnester(rounds, (ids.like(number),), FreeColumns(), ids, everywhere=False)
    return replace(plan, step=unnester.recursive_step(plan))
