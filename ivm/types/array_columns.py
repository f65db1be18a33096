"""A column of arrays as one Arrow array of all their elements, so that the elements' column forms apply."""

from __future__ import annotations

from itertools import chain, pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.types import parts
from ivm.types.buffers import Numbers, column, numbers, string_parts
from storage.kernel.columns import to_array, to_list
from storage.kinds import Kind


class _Stored(msgspec.Struct, array_like=True, gc=False):
    dims: tuple[int, ...]
    lower: tuple[int, ...]
    items: tuple[Any, ...]


_decode_all = msgspec.msgpack.Decoder(list[_Stored]).decode
_LIST_OF = b"\xdd"  # With a count, this makes MessagePack values that follow each other into one list.
_EMPTY = parts.encode(((), (), ()))


def stored_list(items: list[Any]) -> bytes:
    """A one-dimensional array of these physical values."""
    return parts.encode(((len(items),), (1,), items)) if items else _EMPTY


class Elements(NamedTuple):
    """Those of row n lie between offsets n and n + 1. A null array has none."""

    offsets: Numbers
    items: pa.Array
    rows: pa.Array  # Any column that is null where the arrays are.
    are_lists: bool = True  # No array has a second dimension, or a first subscript but 1.

    @staticmethod
    def of(arrays: pa.Array, kind: Kind) -> Elements:
        data = string_parts(arrays.fill_null(_EMPTY) if arrays.null_count else arrays)[1]
        stored = _decode_all(b"".join((_LIST_OF, len(arrays).to_bytes(4), data.data)))
        lists = [each.items for each in stored]
        offsets = np.cumsum([0, *map(len, lists)])
        items = to_array(list(chain.from_iterable(lists)), kind)
        return Elements(offsets, items, arrays, {each.lower for each in stored} <= {(), (1,)})

    @staticmethod
    def split(texts: pa.Array, separator: str) -> Elements:
        """An empty text has no pieces."""
        lists = pc.split_pattern(pc.if_else(pc.binary_length(texts).cast(pa.bool_()), texts, None), separator)
        return Elements(np.cumsum(np.append(0, numbers(lists.value_lengths()))), lists.flatten(), texts)

    @property
    def lengths(self) -> Numbers:
        return np.diff(self.offsets)

    def arrays(self, kind: Kind) -> pa.Array:
        """The inverse of `of`, for lists."""
        items = to_list(self.items, kind)
        stored = [stored_list(items[start:end]) for start, end in pairwise(self.offsets.tolist())]
        return pc.if_else(self.rows.is_valid(), to_array(stored, Kind.BYTES), None)

    def joined(self, pieces: pa.Array, separator: str | bytes) -> pa.Array:
        """Given a text or bytes for each element."""
        lists = pa.LargeListArray.from_arrays(self.offsets, pieces, mask=self.rows.is_null())
        return pc.binary_join(lists, pa.scalar(separator, pieces.type))

    def counts(self, tests: pa.Array) -> Numbers:
        """Given a boolean for each element, how many are true in each row."""
        totals = np.cumsum(np.append(0, tests.fill_null(False).to_numpy(zero_copy_only=False)))
        return np.diff(totals[self.offsets])

    def at(self, index: int) -> pa.Array:
        """Of lists."""
        outside = (self.lengths < index) | (index < 1)
        return self.items.take(pa.array(self.offsets[:-1] + (index - 1), mask=outside))

    def result(self, values: Numbers) -> pa.Array:
        return column(values, self.rows)
