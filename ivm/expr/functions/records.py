"""Records, and what they share with arrays: comparison, and casts that go part by part."""

from functools import partial
from typing import Any

from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from ivm.expr.functions import comparison
from ivm.expr.implementation import Implementation, Volatility
from ivm.expr.overloads import find_cast, part_types, plain
from ivm.expr.registry import Family, Form, implementation
from ivm.types import TEXT, UNKNOWN, SqlType, definition, describe

internal = Family("Records", internal=True)

internal.add("make_record(any...) -> record", "", lambda *values: values, strict=False, can_raise=False)
internal.add("field(record, int4) -> any", "", lambda record, place: record[place], can_raise=False)


def cast_steps(source: SqlType, target: SqlType, modifier: str = "fit(any)") -> list[Implementation]:
    cast = find_cast(source, target)
    assert cast
    steps = [implementation(cast.function, (source,), plain(target))] if cast.function else []
    if target.typmod not in (-1, source.typmod):
        steps.append(implementation(modifier, (plain(target),), target))
    return steps


def converted(steps: list[Implementation], environment: Environment | None, value: Any) -> Any:
    for step in steps:
        if value is not None:
            value = step.row(environment, value) if step.uses_environment else step.row(value)
    return value


@internal.generic("cast_parts(any) -> any")
def cast_parts(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    parts = [cast_steps(*pair) for pair in part_types(args[0], result) or ()]

    def array(environment: Environment | None, value: Any) -> Any:
        return value.map(partial(converted, parts[0], environment))

    def record(environment: Environment | None, value: Any) -> Any:
        return tuple(converted(steps, environment, part) for steps, part in zip(parts, value, strict=True))

    row = array if definition(result).element else record
    volatility = max((step.volatility for steps in parts for step in steps), default=Volatility.IMMUTABLE)
    if volatility:
        return Implementation(row, volatility=volatility, uses_environment=True)
    return Implementation(partial(row, None))


def _check_similar(left: SqlType, right: SqlType) -> None:
    if left.fields is None or right.fields is None:
        return
    if len(left.fields) != len(right.fields):
        raise SqlError(
            SqlState.DATATYPE_MISMATCH, "cannot compare record types with different numbers of columns"
        )
    for place, pair in enumerate(zip(left.fields, right.fields, strict=True), 1):
        a, b = (TEXT if field.type == UNKNOWN else plain(field.type) for field in pair)
        if a.oid != b.oid:
            message = f"cannot compare dissimilar column types {describe(a)} and {describe(b)}"
            raise SqlError(SqlState.DATATYPE_MISMATCH, f"{message} at record column {place}")
        _check_similar(a, b)


def _by_sort_key(compare: Form, args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    _check_similar(*args)
    left, right = map(comparison.ordering, args)
    return Implementation(lambda a, b: compare(left(a), right(b)), can_raise=False)


for _type in ("anyarray", "record", "jsonb"):
    for _name, (_compare, _) in comparison.OPERATORS.items():
        _signature = f"{_name}({_type}, {_type}) -> bool"
        comparison.family.add_generic(_signature, "Comparison.", partial(_by_sort_key, _compare))
