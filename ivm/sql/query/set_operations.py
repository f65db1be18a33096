"""UNION, INTERSECT and EXCEPT."""

from __future__ import annotations

from collections.abc import Sequence

from ivm.errors import SqlState
from ivm.expr.nodes import Call, Const
from ivm.plan.nodes import Accumulator, Aggregate, Expand, Filter, Fold, Plan, Project, Union
from ivm.sql.binder import Binder
from ivm.sql.parsing.tree import Node, error_at
from ivm.sql.query.selection import FALSE, TRUE, Output, Selection, all_of, comparable, first_of_each, project
from ivm.sql.scope import Scope
from ivm.types import INT8

_OWN_CLAUSES = {"sortClause", "limitCount", "limitOffset", "withClause", "lockingClause"}


def bind_set_operation(body: Node, scope: Scope) -> Selection:
    """A chain of operations leans left. It is bound in a loop, and a run of UNIONs becomes one node."""
    binder, chain = scope.binder, [body]
    while "larg" in chain[-1]["larg"] and not chain[-1]["larg"].keys() & _OWN_CLAUSES:
        chain.append(chain[-1]["larg"])
    branches = [scope.query(chain[-1]["larg"])]
    distinct = False  # Whether the union of `branches` is still to lose its duplicates.
    for step in reversed(chain):
        operation, keep_all = step["op"].removeprefix("SETOP_"), "all" in step
        right = scope.query(step["rarg"])
        if len(branches) > 1 and (
            operation != "UNION" or (distinct and keep_all) or not _fits(binder, branches[0], right)
        ):
            branches = [_union(binder, branches, distinct)]
        match_columns(binder, branches[0], right, operation, keep_all)
        if operation == "UNION":
            branches.append(right)
            distinct = not keep_all
        else:
            branches = [_counted(binder, branches[0], right, operation, keep_all)]
    return _union(binder, branches, distinct) if len(branches) > 1 else branches[0]


def _fits(binder: Binder, left: Selection, right: Selection) -> bool:
    """Whether the right side can join a union without changing its types."""
    pairs = zip(left.exprs, right.exprs, strict=False)
    return all(one.type == other.type or binder.shared_type([one, other]) == one.type for one, other in pairs)


def match_columns(binder: Binder, left: Selection, right: Selection, operation: str, keep_all: bool) -> None:
    """Gives both sides the same types."""
    if len(left.outputs) != len(right.outputs):
        location = binder.locate(right.exprs[0]) if right.outputs else None
        raise error_at(
            location, SqlState.SYNTAX_ERROR, f"each {operation} query must have the same number of columns"
        )
    for place, (one, other) in enumerate(zip(left.outputs, right.outputs, strict=True)):
        first, second = binder.unify([one.expr, other.expr], operation)
        if operation != "UNION" or not keep_all:
            comparable(binder, first, location=binder.locate(one.expr))
        left.outputs[place], right.outputs[place] = Output(one.name, first), Output(other.name, second)


def branch_plan(binder: Binder, branch: Selection) -> Project:
    return project(binder, branch.plan, branch.exprs, [output.name for output in branch.outputs])


def _union(binder: Binder, branches: Sequence[Selection], distinct: bool) -> Selection:
    inputs = tuple(branch_plan(binder, branch) for branch in branches)
    columns = tuple(map(binder.ids.like, inputs[0].columns))
    plan = Union(inputs, columns)
    return Selection.of(first_of_each(plan, columns) if distinct else plan, columns)


def _counted(binder: Binder, left: Selection, right: Selection, operation: str, keep_all: bool) -> Selection:
    """Counts each distinct row on both sides, and gives it as many times as the operation leaves it."""
    sides = [
        Selection(side.plan, [*side.outputs, Output("left", flags[0]), Output("right", flags[1])])
        for side, flags in ((left, (TRUE, FALSE)), (right, (FALSE, TRUE)))
    ]
    both = _union(binder, sides, distinct=False).plan
    keys, flags = both.columns[:-2], both.columns[-2:]
    counts = [binder.ids.new(flag.name, INT8) for flag in flags]
    accumulators = (
        Accumulator(Fold.COUNT, count, (), flag) for count, flag in zip(counts, flags, strict=True)
    )
    plan: Plan = Aggregate(both, keys, tuple(accumulators))
    zero = Const(INT8, 0)
    if not keep_all:
        in_left = binder.operator(">", [counts[0], zero])
        in_right = binder.operator(">" if operation == "INTERSECT" else "=", [counts[1], zero])
        return Selection.of(Filter(plan, all_of([in_left, in_right])), keys)
    copies = binder.function("least", counts) if operation == "INTERSECT" else binder.operator("-", counts)
    series = binder.function("generate_series", [Const(INT8, 1), copies])
    assert isinstance(series, Call)
    return Selection.of(Expand(plan, (series,), ((binder.ids.new("copy", INT8),),)), keys)
