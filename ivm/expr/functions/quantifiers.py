"""value operator ANY (array), and ALL."""

from functools import cache, partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Environment
from ivm.expr.functions.vectors import varies
from ivm.expr.implementation import Implementation, Volatility
from ivm.expr.registry import Family, display_name, implementation
from ivm.types import BOOL, SqlType, definition
from ivm.types.array_columns import Elements
from ivm.types.arrays import Array
from storage.kernel.columns import to_array
from storage.kinds import Kind

family = Family("Arrays", internal=True)

_INTEGERS = {Kind.INT16, Kind.INT32, Kind.INT64}
_MOST_PASSES = 64  # Over a column, one for each element.
_UNKNOWN = pa.scalar(None, pa.bool_())


def _quantifier(every: bool, args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    element = definition(args[1]).element
    assert element
    left, right = definition(args[0]), definition(element)
    zoned = left.category == "D" and left.oid != right.oid
    integers = {left.kind, right.kind} <= _INTEGERS
    by_identity = not (zoned or left.sort_key) and (integers or left.kind in (Kind.TEXT, Kind.BYTES))

    @cache
    def operator(key: str) -> Implementation:
        return implementation(key, (args[0], element), BOOL)

    def is_membership(key: str) -> bool:
        return by_identity and display_name(key) == ("<>" if every else "=")

    def row(environment: Environment | None, value: Any, array: Array | None, key: str) -> bool | None:
        if array is None or (value is None and array.items):
            return None
        if is_membership(key):
            return not every if value in array.items else None if None in array.items else every
        test = operator(key)
        leading = (environment, value) if test.uses_environment else (value,)
        answer: bool | None = every
        for item in array.items:
            holds = None if item is None else test.row(*leading, item)
            if holds is None:
                answer = None
            elif holds != every:
                return not every
        return answer

    def vector(environment: Environment | None, values: Any, array: Any, key: str) -> pa.Array | None:
        if isinstance(array, pa.Array) and is_membership(key) and values is not None and not varies(values):
            elements = Elements.of(array, right.kind)
            found = elements.counts(pc.equal(elements.items, values)) > 0
            known = found | (elements.counts(elements.items.is_null()) == 0)
            return pc.if_else(known, elements.result(found != every), _UNKNOWN)
        if not isinstance(array, Array) or not (items := [item for item in array.items if item is not None]):
            return None
        test, combine = operator(key), pc.and_kleene if every else pc.or_kleene
        if is_membership(key):
            wanted = to_array(items, Kind.INT64 if integers else right.kind)
            found = pc.is_in(values.cast(wanted.type), wanted)
            answer = pc.if_else(values.is_valid(), pc.invert(found) if every else found, _UNKNOWN)
        elif test.vector and len(items) <= _MOST_PASSES:
            leading = (environment, values) if test.uses_environment else (values,)
            passes = [test.vector(*leading, item) for item in items]
            if any(each is None for each in passes):
                return None
            answer = reduce(combine, passes)
        else:
            return None
        return combine(answer, _UNKNOWN) if len(items) < len(array.items) else answer

    def is_safe(value: Any, array: Array | None, key: str) -> bool:
        test = operator(key)
        if test.can_raise and test.safe_with and array:
            return all(test.safe_with(value, item) for item in array.items)
        return not test.can_raise

    if zoned:
        return Implementation(row, vector, strict=False, volatility=Volatility.LOCALE, uses_environment=True)
    return Implementation(partial(row, None), partial(vector, None), strict=False, safe_with=is_safe)


family.add_generic("any(any, anyarray, text) -> bool", "", partial(_quantifier, False))
family.add_generic("all(any, anyarray, text) -> bool", "", partial(_quantifier, True))
