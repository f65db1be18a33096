"""Whole columns of dates and times to and from ISO 8601 text, for the years 1 to 9999."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.types.buffers import column, join_texts, numbers, string_parts, try_cast, within
from ivm.types.calendar import DAY, UNIX_EPOCH, UNIX_EPOCH_DAYS, days_from_civil
from ivm.types.zones import Zone, offset_text

_FIRST_DAY, _LAST_DAY = days_from_civil(1, 1, 1), days_from_civil(9999, 12, 31)
_FIRST_TIME, _LAST_TIME = _FIRST_DAY * DAY, (_LAST_DAY + 1) * DAY - 1
_DATE_LENGTH, _FIRST_COLON = len("2000-01-01"), len("2000-01-01 00")
_LATEST_OFFSET_HOUR = 15


def parse_times(texts: pa.Array) -> pa.Array | None:
    return parse_timestamps(join_texts(["2000-01-01 ", texts]), None)


def _offset_width(texts: pa.Array) -> int | None:
    """The length of the zone that ends each text. None where Arrow would take more than PostgreSQL does."""
    offsets, content = string_parts(texts.drop_null() if texts.null_count else texts)
    lengths = np.diff(offsets)
    timed = offsets[:-1][lengths > _DATE_LENGTH]
    if not len(timed):
        return 0
    if timed[-1] + _FIRST_COLON >= len(content) or (content[timed + _FIRST_COLON] != ord(":")).any():
        return None
    first = content[: offsets[1]].tobytes()[_FIRST_COLON:]
    sign = max(first.find(b"+"), first.find(b"-"), first.find(b"Z"))
    if sign < 0:
        return 0
    width = len(first) - sign
    if lengths.min() <= _FIRST_COLON + width:
        return None
    signs = offsets[1:] - width
    if width == 1:
        return width if (content[signs] == ord("Z")).all() else None
    if width == 2 or not ((content[signs] == ord("+")) | (content[signs] == ord("-"))).all():
        return None
    hours = 10 * (content[signs + 1] & 15) + (content[signs + 2] & 15)
    return width if hours.max() <= _LATEST_OFFSET_HOUR else None


def parse_timestamps(texts: pa.Array, zone: Zone | None) -> pa.Array | None:
    """With no zone, an offset in the text is ignored."""
    width = _offset_width(texts)
    if width is None:
        return None
    parsed = try_cast(texts, pa.timestamp("us", "UTC" if width else None))
    if parsed is not None and width and zone is None:
        parsed = try_cast(pc.utf8_slice_codeunits(texts, 0, -width), pa.timestamp("us"))
    if parsed is None:
        return None
    times = numbers(parsed.view(pa.int64())) + UNIX_EPOCH
    if times.min(initial=0) < _FIRST_TIME + DAY * bool(width):  # Arrow also takes the year 0.
        return None
    return column(zone.to_utc(times) if zone and not width else times, texts)


def format_dates(days: pa.Array) -> pa.Array | None:
    if not within(days, _FIRST_DAY, _LAST_DAY):
        return None
    return column(numbers(days) - UNIX_EPOCH_DAYS, days).view(pa.date32()).cast(pa.large_string())


def _without_zero_fraction(times: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(pc.ascii_rtrim(times.cast(pa.large_string()), "0"), ".")


def format_times(times: pa.Array) -> pa.Array | None:
    return _without_zero_fraction(times.view(pa.time64("us"))) if within(times, 0, DAY - 1) else None


def format_timestamps(times: pa.Array, zone: Zone | None) -> pa.Array | None:
    if not within(times, _FIRST_TIME, _LAST_TIME):
        return None
    offsets: Any = zone.offset_at(numbers(times)) if zone else 0
    local = column(numbers(times) + (offsets - UNIX_EPOCH), times)
    if zone and not within(local, _FIRST_TIME - UNIX_EPOCH, _LAST_TIME - UNIX_EPOCH):
        return None
    texts = _without_zero_fraction(local.view(pa.timestamp("us")))
    if zone is None:
        return texts
    if not zone.changes:
        return join_texts([texts, offset_text(offsets)])
    distinct = pa.array(offsets).dictionary_encode()
    suffixes = pa.array(map(offset_text, distinct.dictionary.to_pylist()), pa.large_string())
    return join_texts([texts, suffixes.take(distinct.indices)])
