"""Exact sums that can be taken back.

PostgreSQL gives a sum the greatest scale among its values, so when the only 1.500 is deleted the sum must
lose digits. While a group's values are finite and share a scale, its total says it all. Otherwise a tally, as
JSON, counts the values of each scale and the special ones, and keeps the finite part of the total.
"""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

import msgspec

from ivm.batches.zset import Ints, Sizes, Vector, ZSet, all_null, as_ints, as_list, nulls
from ivm.operators.loops import add_scaled, exact_total
from ivm.types.numeric import EXACT, ZERO, rescale, scale_of, to_text
from storage.kinds import Kind

_TALLY = msgspec.json.Decoder(tuple[str, dict[str, int]])
_SPECIALS = ("NaN", "Infinity", "-Infinity")


def add_numerics(
    rows: ZSet, groups: Ints, old: Sequence[Vector], old_groups: Ints, counts: Ints, kind: Kind
) -> tuple[Vector, Vector]:
    """Each group's total, of this kind, and tally. `old` has the totals, counts and tallies from before."""
    count = len(counts)
    if all_null(old[2]):
        values = (rows.columns[0], rows.kinds[0], rows.weights, groups)
        totals = add_scaled(*values, old[0], kind, old_groups, counts, count <= Sizes.small)
        if totals is not None:
            return totals, nulls(count, Kind.TEXT)
    return _add_decimals(rows, groups, old, old_groups, count, kind)


def _add_decimals(
    rows: ZSet, groups: Ints, old: Sequence[Vector], old_groups: Ints, count: int, kind: Kind
) -> tuple[Vector, Vector]:
    finite = [ZERO] * count
    tallies: list[Counter[str]] = [Counter() for _ in range(count)]
    before = zip(as_list(old[0], kind), as_ints(old[1]).tolist(), as_list(old[2], Kind.TEXT), strict=True)
    for group, (total, values, tally) in zip(old_groups.tolist(), before, strict=True):
        if tally is not None:
            total, counted = _TALLY.decode(tally)
            tallies[group].update(counted)
        elif total is not None:
            tallies[group][str(scale_of(Decimal(total)))] = values
        finite[group] = Decimal(total or 0)
    changes = zip(
        as_list(rows.columns[0], rows.kinds[0]), rows.weights.tolist(), groups.tolist(), strict=True
    )
    for value, weight, group in changes:
        if value in _SPECIALS:
            tallies[group][value] += weight
        elif value is not None:
            number = Decimal(value)
            tallies[group][str(scale_of(number))] += weight
            finite[group] = EXACT.fma(number, weight, finite[group])
    totals, texts = zip(*map(_finish, finite, tallies), strict=True)
    return [each if each is None or kind is Kind.NUMERIC else int(each) for each in totals], list(texts)


def _finish(finite: Decimal, tally: Counter[str]) -> tuple[str | None, str | None]:
    counted = {name: count for name, count in sorted(tally.items()) if count}
    scales = [int(name) for name in counted if name not in _SPECIALS]
    rounded = rescale(finite, max(scales, default=0))
    specials = [name for name in counted if name in _SPECIALS]
    if rounded == finite and not specials and len(scales) <= 1:
        return to_text(rounded) if scales or finite else None, None
    # They differ only while an update is half seen.
    total = to_text(rounded if rounded == finite else finite)
    shown = "NaN" if len(specials) > 1 else specials[0] if specials else total
    return shown, msgspec.json.encode((total, counted)).decode()


def float_total_text(stored: bytes) -> str:
    """Every digit of a sum of floats."""
    total = exact_total(stored)
    if isinstance(total, float):
        return to_text(Decimal(total))
    units, exponent = total
    if exponent >= 0 or not units:
        return str(units << max(exponent, 0))
    return to_text(Decimal(units * 5**-exponent).scaleb(exponent, EXACT))
