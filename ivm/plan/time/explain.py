"""EXPLAIN's lines for the nodes of event time."""

from collections.abc import Callable, Iterable, Iterator

from ivm.catalog import Catalog
from ivm.expr.nodes import Const, Expr
from ivm.plan import nodes
from ivm.plan.time.frontiers import Frontier, sources
from ivm.plan.time.shapes import WindowKind
from ivm.types import INTERVAL, Interval


def describe_timed(plan: nodes.Plan, catalog: Catalog, text: Callable[[Expr], str]) -> Iterator[str]:
    yield from _lines(plan, text)
    frontier: Frontier | None = getattr(plan, "frontier", None)
    if frontier is not None:
        names = {
            each.trace: f"{table.name}.{table.attributes[each.column].name}"
            for table in catalog.relations.values()
            for each in table.watermarks
        }
        yield f"Watermark: {', '.join(sorted({names[trace] for trace in sources(frontier)}))}"


def _lines(plan: nodes.Plan, text: Callable[[Expr], str]) -> Iterator[str]:
    def length(microseconds: int) -> str:
        return text(Const.of(Interval(0, 0, microseconds), INTERVAL))

    match plan:
        case nodes.Windows(shape=shape):
            lengths = [shape.step] * (shape.kind in (WindowKind.HOP, WindowKind.CUMULATE)) + [shape.size]
            name = "Panes" if plan.lateness else shape.kind.title()
            arguments = ", ".join(
                [text(plan.time), *map(length, lengths + [shape.offset] * bool(shape.offset))]
            )
            yield f"{name} ({arguments}) AS ({text(plan.start)}, {text(plan.end)})"
            if shape.kind is WindowKind.SESSION:
                yield f"Key: ({', '.join(map(text, plan.partition))})"
                yield f"State: {'the rows' if plan.merge is None else 'the totals'} of each open session"
        case nodes.Closing(frontier=None):
            yield "Pass On At Once"
        case nodes.Closing(reach=int(reach)):
            yield f"Free {length(reach)} Behind {text(plan.time)}"
        case nodes.Closing():
            yield f"{'Emit And Free' if plan.final else 'Free'} Behind {text(plan.time)}"
        case nodes.Hold():
            yield f"Hold Until {text(plan.time)}"
            yield "State: the changes that are not yet final"
        case nodes.Punctual():
            yield f"Drop Late {text(plan.time)}"
        case nodes.Stamp():
            yield f"Stamp AS {text(plan.output)}"
        case nodes.Lifetime():
            yield f"Expire After {length(plan.ttl)}"
        case nodes.Passed():
            yield f"Timer {text(plan.value)} <{'=' * plan.inclusive} {text(plan.bound)} AS {text(plan.mark)}"
            yield "State: the rows for which that is still to come"
        case nodes.Process():
            yield from _process(plan, text)
            yield "State: each key's state and timers" + (f", for {length(plan.ttl)}" if plan.ttl else "")
        case nodes.IntervalJoin(times=(left, right)):
            yield f"{plan.kind.title()} Interval Join"
            yield from _matching(plan, text)
            span = f"from {length(plan.lower)} to {length(plan.upper)}"
            yield f"State: both inputs, while {text(right)} - {text(left)} may yet be {span}"
        case nodes.TemporalJoin(lookup=nodes.KeyLookup(arguments=arguments)):
            yield f"{plan.kind.title()} Lookup Join BY ({', '.join(map(text, arguments))})"
            yield from _matching(plan, text)
            yield "State: the rows that wait for the other system's answer"
        case nodes.TemporalJoin(time=time):
            yield f"{plan.kind.title()} Temporal Join AS OF {text(time) if time else 'arrival'}"
            yield from _matching(plan, text)
            copied = "none" if plan.right_index else "the rows of the second input"
            yield f"State: {'the rows that wait, and the versions that they may need' if time else copied}"


def _process(plan: nodes.Process, text: Callable[[Expr], str]) -> Iterator[str]:
    def listed(exprs: Iterable[Expr]) -> str:
        return ", ".join(map(text, exprs))

    tables = iter(plan.tables)
    arguments = (f"TABLE {next(tables).parameter}" if each is None else text(each) for each in plan.scalars)
    yield f"Process {plan.code.name}({', '.join(arguments)}) AS ({listed(plan.columns)})"
    for table in plan.tables:
        notes = f", on time {text(table.time)}" if table.time else ""
        notes += ", with retractions" * table.retractions
        yield f"Key of {table.parameter}: ({listed(table.keys)}){notes}"
    fallback = f"by commit, {'time, ' * bool(plan.time)}then argument"
    yield f"Order: {'by row number' if all(table.arrival for table in plan.tables) else fallback}"


def _matching(join: nodes.IntervalJoin | nodes.TemporalJoin, text: Callable[[Expr], str]) -> Iterator[str]:
    yield f"Key: ({', '.join(f'{text(key.left)} = {text(key.right)}' for key in join.keys)})"
    if join.condition is not None:
        yield f"Condition: {text(join.condition)}"
