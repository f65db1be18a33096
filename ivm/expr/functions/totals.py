"""What sum() and avg() need besides their folds."""

from dataclasses import replace
from decimal import Decimal
from operator import itemgetter

import pyarrow as pa

from ivm.expr.implementation import Implementation
from ivm.expr.registry import Family, implementation
from ivm.types import Interval, SqlType, definition, interval
from ivm.types.buffers import column

family = Family("Totals", internal=True)


def _divide(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """Where the count is zero the total is null, so this never fails."""
    names = ",".join(definition(arg).name for arg in args)
    return replace(implementation(f"/({names})", args, result), can_raise=False)


MEAN = family.add_generic("mean(any, any) -> any", "A total over its count.", _divide)


def _declare_field(place: int, name: str) -> str:
    def vector(values: pa.Array) -> pa.Array:
        return column(interval.fields(values)[place], values)

    return family.add(f"{name}(interval) -> int8", "One field.", itemgetter(place), vector, can_raise=False)


def _interval_of(months: Decimal, days: Decimal, microseconds: Decimal) -> Interval:
    return interval.checked(int(months), int(days), int(microseconds))


INTERVAL_FIELDS = [_declare_field(place, name) for place, name in enumerate(Interval._fields)]
INTERVAL_OF = family.add(
    "interval_of(numeric, numeric, numeric) -> interval", "From its fields.", _interval_of
)
