"""Keys that the planner gives to joins that have no equality."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from ivm.batches.zset import present
from ivm.expr.functions.temporal import INFINITIES
from ivm.expr.implementation import Implementation
from ivm.expr.registry import Family
from ivm.types import SqlType
from ivm.types.arrays import Array
from ivm.types.buffers import numbers, require

family = Family("Join keys", internal=True)
_ENDLESS = 1 << 62  # The stretch of infinite dates and times alike.


def _stretch(infinities: tuple[int, ...], value: int, width: int) -> int:
    return _ENDLESS if value in infinities else value // width


def _stretches(infinities: tuple[int, ...], values: pa.Array, width: int) -> pa.Array:
    require(isinstance(values, pa.Array) and isinstance(width, int))
    given, known = numbers(values).astype(np.int64), present(values)
    found = np.where(np.isin(given, infinities), _ENDLESS, given // width)
    return pa.array(found, mask=None if known is None else ~known)


def _stretch_of(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    infinities = tuple(INFINITIES.get(args[0].oid, ()))
    return Implementation(partial(_stretch, infinities), partial(_stretches, infinities), can_raise=False)


def _members(array: Array) -> Iterator[tuple[object]]:
    return zip(dict.fromkeys(array.items))


STRETCH = family.add_generic("stretch(any, int8) -> int8", "Which stretch of that width has it.", _stretch_of)
MEMBERS = family.add("members(anyarray) -> setof anyelement", "Each element once.", _members, can_raise=False)
