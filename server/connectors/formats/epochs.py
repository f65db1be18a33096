"""Dates and times that are given as counts since 1970, or since midnight."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import is_true
from ivm.environment import Locale
from ivm.types import INT8, TypeDefinition, definition
from ivm.types.buffers import column, numbers
from ivm.types.calendar import DAY, FIRST_TIMESTAMP, UNIX_EPOCH, UNIX_EPOCH_DAYS
from server.connectors.formats.cells import Cells, matching, parsed, refused, without
from server.connectors.options import Options

UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}  # In microseconds.
TEMPORAL = ("date", "time", "timestamp", "timestamptz")

_COUNT = r"^-?[0-9]+(\.[0-9]+)?([eE]\+?[0-9]{1,2})?$"
# From 1973 to 2286. Within these years, a count's size tells its unit.
_EARLIEST, _LATEST = 1e14, 1e16
_MOST_DAYS = 100_000  # A longer number is a date such as 20240131.
_MOST_MICROSECONDS = 9e18


def unit_option(options: Options, name: str) -> str | None:
    return options.choice(name, UNITS) if name in options else None


def read_moments(
    texts: pa.Array, form: TypeDefinition, locale: Locale, unit: str | None, option: str
) -> Cells:
    """Each is a count or a text. `option` is the one that sets the unit."""
    whole = definition(INT8).parse_column(texts, locale)
    counted = is_true(texts.is_valid()) if whole is not None else matching(texts, _COUNT)
    counts = without(texts, ~counted) if whole is None else whole
    sizes = numbers(counts.cast(pa.float64(), safe=False))
    scales = np.full(len(sizes), UNITS[unit] if unit else 0.0)
    if form.name == "date":
        scales[np.abs(sizes) < _MOST_DAYS] = DAY
        counted = counted & ~((sizes >= 1e7) & (sizes < 1e8))
    if unit is None:
        scales[sizes == 0] = 1
        for scale in UNITS.values() if form.name != "time" else ():
            scales[(sizes >= _EARLIEST / scale) & (sizes < _LATEST / scale)] = scale
    unclear = counted & (scales == 0)
    problem = f"may count seconds, milliseconds or less: set '{option}' to 's', 'ms', 'us' or 'ns'"
    failures = dict(refused(texts, unclear, problem).failures) if unclear.any() else {}

    rough = sizes * scales
    least, most = (0, DAY) if form.name == "time" else (FIRST_TIMESTAMP - UNIX_EPOCH, _MOST_MICROSECONDS)
    if (outside := counted & ((rough < least) | (rough > most))).any():
        failures |= refused(texts, outside, f"is out of range for type {form.sql_name}").failures
    counted_well = counted & ~unclear & ~outside
    times = np.where(counted_well, rough, 0).round().astype(np.int64)
    if whole is not None:  # A float would lose the last digits.
        exact = numbers(whole)
        times = np.where(scales < 1, exact // 1000, exact * scales.astype(np.int64))
    if form.name == "date":
        times = (times // DAY + UNIX_EPOCH_DAYS).astype(np.int32)
    elif form.name != "time":
        times = times + UNIX_EPOCH
    if counted_well.all():
        return Cells(column(times), {})
    year_last = matching(texts, r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.]")
    failures |= refused(texts, year_last, "may have its day or its month first: write YYYY-MM-DD").failures
    spelled = parsed(without(texts, counted | year_last), form, locale)
    values = pc.if_else(pa.array(counted_well), column(times), spelled.values)
    return Cells(values, {**spelled.failures, **failures})
