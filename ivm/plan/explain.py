"""EXPLAIN: the plan as a tree, with what each operator stores and the key that it stores it under."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ivm.catalog import Catalog, Index, Relation
from ivm.environment import Locale
from ivm.expr.nodes import And, Call, Case, Coalesce, Column, Const, Expr, IsNull, Not, Or, Param, Try
from ivm.expr.registry import display_name
from ivm.plan.nodes import (
    Accumulator,
    Aggregate,
    Closing,
    Expand,
    Filter,
    Frame,
    Join,
    JoinKind,
    Plan,
    Project,
    Query,
    Recursive,
    RecursiveInput,
    Remember,
    Scan,
    Seek,
    Shared,
    SortKey,
    TopN,
    Union,
    Values,
    Window,
    WindowCall,
)
from ivm.plan.properties import insert_only, is_distinct, never_changes
from ivm.plan.time.explain import describe_timed
from ivm.plan.time.growth import grows_without_bound
from ivm.plan.tree import children, nodes
from ivm.types import BOOL, definition, describe


def explain(
    query: Query, catalog: Catalog, *, maintained: bool, notes: Mapping[Plan, str] | None = None
) -> list[str]:
    """The lines for an optimised query. A node's note follows its title."""
    printer = _Printer(catalog, maintained)
    printer.notes = notes or {}
    tree = printer.tree(query.plan)
    lines = [f"Output: {printer.exprs(query.columns)}"]
    if query.order:
        lines.append(f"Order: {printer.order(query.order)}")
    return lines + tree


def titles(query: Query, catalog: Catalog) -> dict[Plan, str]:
    """Each node's first line."""
    printer = _Printer(catalog, maintained=True)
    printer.tree(query.plan)
    return printer.titles


def expression_text(expr: Expr) -> str:
    return _Printer(Catalog(), maintained=False).expr(expr)


class _Printer:
    def __init__(self, catalog: Catalog, maintained: bool) -> None:
        self._catalog = catalog
        self._maintained = maintained
        self._labels: dict[int, str] = {}
        self._uses: dict[str, int] = {}
        self._shared: dict[Plan, int] = {}
        self.titles: dict[Plan, str] = {}
        self.notes: Mapping[Plan, str] = {}

    def tree(self, plan: Plan, closes: bool = False) -> list[str]:
        if isinstance(plan, Shared) and plan in self._shared:
            return [f"Shared {self._shared[plan]} (as above)"]
        # The inputs go first, so that columns are named at their source.
        inputs = [self.tree(child, isinstance(plan, Closing)) for child in children(plan)]
        title, *details = self._node(plan)
        self.titles[plan] = title
        if self._maintained and not closes and grows_without_bound(plan, self._catalog):
            details.append("Growth: unbounded, since no watermark or state_ttl frees this state")
        lines = [title + self.notes.get(plan, ""), *(f"  {detail}" for detail in details)]
        for first, *rest in inputs:
            lines += [f"  -> {first}", *(f"     {line}" for line in rest)]
        return lines

    def _node(self, plan: Plan) -> Iterator[str]:
        match plan:
            case Scan():
                yield f"Scan {self._catalog.relations[plan.relation].name} ({self.exprs(plan.columns)})"
                if plan.overwritten:
                    yield "Rows: those that their own commit replaced"
                if plan.seek:
                    yield self._seek(plan.relation, plan.seek)
            case Values():
                count = len(plan.rows)
                yield f"Values ({self.exprs(plan.columns)}): {count} row{'s' * (count != 1)}"
            case Filter():
                yield f"Filter {self.expr(plan.predicate)}"
            case Project():
                outputs = list(zip(plan.columns, plan.exprs, strict=True))
                # Each use of a shared subplan needs names of its own.
                if not any(isinstance(each, Shared) for each in nodes(plan)):
                    self._pass_labels(outputs)
                yield f"Project {', '.join(self._output(column, expr) for column, expr in outputs)}".rstrip()
            case Expand():
                added = plan.columns[len(plan.input.columns) :]
                yield f"Expand {self.exprs(plan.calls)} AS ({self.exprs(added)})"
            case Remember():
                yield f"Call{' Later' * bool(plan.arguments)} {self._output(plan.output, plan.call)}"
                if plan.guard:
                    yield f"Only If: {self.expr(plan.guard)}"
                kept = (
                    [] if insert_only(plan.input, self._catalog, maintained=True) else ["each row's result"]
                )
                kept += ["the rows that wait"] * bool(plan.arguments)
                yield f"State: {', and '.join(kept) or 'none'}"
            case Join():
                yield from self._join(plan)
            case Aggregate():
                yield from self._aggregate(plan)
            case TopN():
                yield from self._top(plan)
            case Window():
                yield f"Window {', '.join(map(self._window_call, plan.calls))}"
                yield from self._state("every row, in order", plan.partition, plan.order)
            case Union():
                yield f"Union All ({self.exprs(plan.columns)})"
            case Shared():
                yield f"Shared {self._shared.setdefault(plan, len(self._shared) + 1)}"
            case Recursive():
                yield f"Recursive Union{'' if plan.distinct else ' All'} ({self.exprs(plan.columns)})"
                yield from self._state("the rows of each round", plan.columns)
            case RecursiveInput():
                yield f"Previous Round ({self.exprs(plan.columns)})"
            case _:
                yield from describe_timed(plan, self._catalog, self.expr)

    def _seek(self, relation_id: int, seek: Seek) -> str:
        relation = self._catalog.relations[relation_id]
        index = self._index(relation_id, seek.index)
        names = [_key_name(relation, index, key.position) for key in index.keys]
        tests = [f"{name} = {self.expr(value)}" for name, value in zip(names, seek.equal, strict=False)]
        for sign, bound in ((">", seek.lower), ("<", seek.upper)):
            if bound:
                tests.append(
                    f"{names[len(seek.equal)]} {sign}{'=' * bound.inclusive} {self.expr(bound.value)}"
                )
        if seek.among:
            tests.append(f"{names[len(seek.equal)]} = ANY ({self.expr(seek.among)})")
        details = [f"({' AND '.join(tests)})"] * bool(tests) + [seek.walk] * bool(seek.walk)
        return f"Index: {index.name or 'row order'} {' '.join(map(str, details))}"

    def _state(self, what: str, key: Iterable[Expr], order: Iterable[SortKey] = ()) -> Iterator[str]:
        yield f"Key: ({self.exprs(key)})"
        if ordered := self.order(order):
            yield f"Order: {ordered}"
        yield f"State: {what}"

    def _join(self, join: Join) -> Iterator[str]:
        yield f"{join.kind.title()} Join" + (f" AS {self.expr(join.mark)}" if join.mark else "")
        signs = {False: "=", True: "IS NOT DISTINCT FROM"}
        pairs = (
            f"{self.expr(key.left)} {signs[key.nulls_equal]} {self.expr(key.right)}" for key in join.keys
        )
        yield f"Key: ({', '.join(pairs)})"
        if join.condition is not None:
            yield f"Condition: {self.expr(join.condition)}"
        if join.threshold:
            yield "State: the rows of the first input in order, and the one row of the second"
            return
        sides = [("second", join.right, join.right_index)]
        if (self._maintained and not never_changes(join.right)) or join.kind is JoinKind.FULL:
            sides.insert(0, ("first", join.left, join.left_index))
        copied = [name for name, _, index in sides if index is None]
        for name, side, index in sides:
            if index is not None and isinstance(side, Scan):
                yield f"Index: {self._index(side.relation, index).name or 'row order'}, for the {name} input"
        stored = "both inputs" if len(copied) == 2 else f"the {''.join(copied)} input"
        yield f"State: the rows of {stored}" if copied else "State: none"

    def _index(self, relation: int, id: int) -> Index:
        return next(each for each in self._catalog.relations[relation].all_indexes if each.id == id)

    def _only_grows(self, plan: Plan) -> bool:
        return insert_only(plan, self._catalog, maintained=self._maintained)

    def _aggregate(self, plan: Aggregate) -> Iterator[str]:
        yield (
            f"Aggregate {', '.join(map(self._accumulator, plan.accumulators))}"
            if plan.accumulators
            else "Distinct"
        )
        only_grows = self._only_grows(plan.input)
        kept = dict.fromkeys(
            arg
            for each in plan.accumulators
            if each.distinct or each.keeps_values(only_grows)
            for arg in each.args
        )
        values = f", and each group's values of {self.exprs(kept)}" if kept else ""
        yield from self._state(f"one row for each group{values}", plan.keys)

    def _top(self, plan: TopN) -> Iterator[str]:
        if plan.partition and is_distinct(plan):
            yield "Distinct"
            yield from self._state("each distinct row, counted", plan.partition)
            return
        clauses = {"LIMIT": plan.limit, "OFFSET": plan.offset, "NUMBER AS": plan.number}
        yield " ".join(["Top", *(f"{word} {self.expr(value)}" for word, value in clauses.items() if value)])
        if not (self._maintained or plan.partition or plan.order or plan.number) and self._only_grows(plan):
            return
        what = "the leading rows" if self._only_grows(plan.input) else "every row, in order"
        yield from self._state(what, plan.partition, plan.order)

    def _accumulator(self, each: Accumulator) -> str:
        args = ("DISTINCT " if each.distinct else "") + (self.exprs(each.args) or "*")
        if each.order:
            args += f" ORDER BY {self.order(each.order)}"
        name = display_name(each.function) if each.function else each.fold
        return f"{name}({args}){self._filter(each.filter)} AS {self.expr(each.output)}"

    def _window_call(self, call: WindowCall) -> str:
        name = display_name(call.collect) if call.collect else call.function
        frame = "" if call.frame == Frame() else f" OVER ({self._frame(call.frame)})"
        return (
            f"{name}({self.exprs(call.args)}){self._filter(call.filter)}{frame} AS {self.expr(call.output)}"
        )

    def _frame(self, frame: Frame) -> str:
        start, end = (
            f"{self.expr(bound.offset)} {bound.edge.upper()}" if bound.offset else bound.edge.upper()
            for bound in (frame.start, frame.end)
        )
        excluded = "" if frame.exclusion == Frame().exclusion else f" EXCLUDE {frame.exclusion.upper()}"
        return f"{frame.unit.upper()} BETWEEN {start} AND {end}{excluded}"

    def _filter(self, condition: Column | None) -> str:
        return f" FILTER (WHERE {self.expr(condition)})" if condition else ""

    def _pass_labels(self, outputs: list[tuple[Column, Expr]]) -> None:
        for column, expr in outputs:
            if isinstance(expr, Column) and expr.name == column.name:
                self._labels.setdefault(column.id, self._label(expr))

    def _output(self, column: Column, expr: Expr) -> str:
        value, label = self.expr(expr), self.expr(column)
        return label if value == label else f"{value} AS {label}"

    def order(self, keys: Iterable[SortKey]) -> str:
        def nulls(key: SortKey) -> str:
            return (
                ""
                if key.nulls_first == key.descending
                else f" NULLS {'FIRST' if key.nulls_first else 'LAST'}"
            )

        return ", ".join(f"{self.expr(key.column)}{' DESC' * key.descending}{nulls(key)}" for key in keys)

    def exprs(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self.expr, exprs))

    def _label(self, column: Column) -> str:
        """The second column to have a name is name#2."""
        if column.id not in self._labels:
            count = self._uses[column.name] = self._uses.get(column.name, 0) + 1
            self._labels[column.id] = column.name if count == 1 else f"{column.name}#{count}"
        return self._labels[column.id]

    def expr(self, expr: Expr) -> str:
        match expr:
            case Column():
                return self._label(expr)
            case Const():
                return _literal(expr)
            case Param():
                return f"${expr.index + 1}"
            case Call():
                return self._call(expr)
            case And() | Or():
                return f"({f' {type(expr).__name__.upper()} '.join(map(self.expr, expr.args))})"
            case Not():
                return f"(NOT {self.exprs(expr.args)})"
            case IsNull():
                return f"({self.exprs(expr.args)} IS NULL)"
            case Coalesce() | Try():
                return f"{type(expr).__name__.upper()}({self.exprs(expr.args)})"
            case Case():
                *arms, otherwise = map(self.expr, expr.args)
                whens = " ".join(
                    f"WHEN {test} THEN {result}" for test, result in zip(arms[::2], arms[1::2], strict=True)
                )
                return f"CASE {whens} ELSE {otherwise} END"
        return f"{self.exprs(expr.args)}::{describe(expr.type)}"

    def _call(self, call: Call) -> str:
        name, args = display_name(call.function), list(map(self.expr, call.args))
        if name[0].isalpha():
            return f"{name}({', '.join(args)})"
        return f"({args[0]} {name} {args[1]})" if len(args) == 2 else f"({name} {', '.join(args)})"


def _key_name(relation: Relation, index: Index, position: int) -> str:
    if position < 0:
        return _Printer(Catalog(), False).expr(index.exprs[~position])
    return relation.attributes[position].name if position < len(relation.attributes) else "row number"


def _literal(constant: Const) -> str:
    if constant.stored is None:
        return "NULL"
    if constant.type == BOOL:
        return str(constant.stored).lower()
    form = definition(constant.type)
    text = form.format(constant.value, Locale())
    return text if form.category == "N" else "'" + text.replace("'", "''") + "'"
