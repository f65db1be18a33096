"""Aggregates over overlapping windows, or over sessions, that take each row in only once.

    Aggregate(HOP(rows))  =>  Aggregate(HOP(Aggregate(TUMBLE(rows))))

The inner aggregate has a group for each *pane*, a stretch of time that no window's edge cuts. It hands each
part of a total on once and forgets it, and the outer one adds the parts up. Sessions merge such parts.
"""

from __future__ import annotations

from msgspec.structs import replace

from ivm.expr.nodes import Column, Expr, columns_in
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Accumulator, Aggregate, Closing, Filter, Fold, Plan, Project, Windows
from ivm.plan.scalars import substitute
from ivm.plan.time.frontiers import OpenWindow
from ivm.plan.time.shapes import WindowKind
from ivm.plan.tree import expressions, extend
from ivm.types import BYTEA, FLOAT8


def windows_under(plan: Plan) -> Windows | None:
    while isinstance(plan, Filter | Project):
        plan = plan.input
    return plan if isinstance(plan, Windows) else None


def in_parts(plan: Aggregate, ids: ColumnIds, *, final: bool) -> Aggregate:
    """The rows beneath its windows must only be inserted. With `final`, panes wait until they close."""
    windows = windows_under(plan.input)
    assert windows is not None
    shape, is_session = windows.shape, windows.shape.kind is WindowKind.SESSION
    if (shape.size <= shape.step and not is_session) or any(
        each.fold is Fold.COLLECT for each in plan.accumulators
    ):
        return plan
    time, source = windows.time, windows.input
    if not is_session:
        time = ids.new("pane", windows.start.type)
        pane_end = ids.like(time)
        source = Windows(source, windows.time, shape.pane, time, pane_end, (), windows.frontier, shape)
    carried = (time, *windows.partition)
    found = _without_windows(plan.input, source, carried, may_filter=not is_session)
    if found is None:
        return plan
    rows, of_window = found
    if not of_window.keys().isdisjoint(columns_in(*expressions(replace(plan, keys=())))):
        return plan

    whole = [each for each in plan.accumulators if each.distinct and each.fold not in (Fold.MIN, Fold.MAX)]
    parts = {each: _part(each, ids) for each in plan.accumulators if each not in whole}
    read_whole = (column for each in whole for column in (*each.args, each.filter) if column)
    keys = tuple(dict.fromkeys((*carried, *(key for key in plan.keys if key not in of_window), *read_whole)))
    if is_session and time in (
        *plan.keys,
        *windows.partition,
        *columns_in(*(a for e in whole for a in e.args)),
    ):
        return plan
    waits = final and windows.frontier and not is_session
    closes = OpenWindow(windows.frontier, shape.pane, True) if waits and windows.frontier else None
    panes = Closing(Aggregate(rows, keys, tuple(parts.values())), time, closes, final=True)
    if is_session:
        merge = (
            Accumulator(Fold.MIN, time, (time,)),
            *(_total(each, each.output) for each in parts.values()),
        )
        spread = replace(windows, input=panes, merge=merge)
    else:
        spread = replace(windows, input=panes, time=time, quiet=True)
    totals = tuple(_total(parts[each], each.output) if each in parts else each for each in plan.accumulators)
    computed = {key: of_window[key] for key in plan.keys if of_window.get(key, key) != key}
    return Aggregate(extend(spread, computed), plan.keys, totals)


def _part(whole: Accumulator, ids: ColumnIds) -> Accumulator:
    """A sum of floats is not rounded, or the result would depend on how the rows came."""
    is_float_sum = whole.fold is Fold.SUM and whole.args[-1].type.oid == FLOAT8.oid
    return replace(whole, output=ids.new("part", BYTEA if is_float_sum else whole.output.type))


def _total(part: Accumulator, output: Column) -> Accumulator:
    return Accumulator(Fold.SUM if part.fold is Fold.COUNT else part.fold, output, (part.output,))


def _without_windows(
    plan: Plan, source: Plan, carried: tuple[Column, ...], *, may_filter: bool
) -> tuple[Plan, dict[Column, Expr]] | None:
    """The chain over another source, and the columns that it then lacks, in terms of the window's bounds.

    None if anything reads both the window and the row.
    """
    if isinstance(plan, Windows):
        return source, {plan.start: plan.start, plan.end: plan.end}
    assert isinstance(plan, Filter | Project)
    if (found := _without_windows(plan.input, source, carried, may_filter=may_filter)) is None:
        return None
    rows, of_window = found
    if isinstance(plan, Filter):
        stays = may_filter and of_window.keys().isdisjoint(columns_in(plan.predicate))
        return (Filter(rows, plan.predicate), of_window) if stays else None
    of_row: dict[Column, Expr] = {column: column for column in carried}
    lacking: dict[Column, Expr] = {}
    for column, expr in zip(plan.columns, plan.exprs, strict=True):
        if of_window.keys().isdisjoint(read := columns_in(expr)):
            of_row[column] = expr
        elif read <= of_window.keys():
            lacking[column] = substitute(expr, of_window)
        else:
            return None
    return Project(rows, tuple(of_row), tuple(of_row.values())), lacking
