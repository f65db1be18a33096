"""Z-sets: batches of rows with a weight each. +1 inserts a row, -1 retracts it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray

from ivm.batches.vector_loops import picked, take_values, true_values
from storage.kernel.columns import ARROW_TYPES, numeric_as_scaled, numeric_as_text, to_array, to_list
from storage.kinds import Kind
from storage.memory import afford

Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

# One column of a batch, in physical values. An Arrow call costs microseconds and drops the GIL however
# little it does, so a handful of values travel as a list. Anything that takes a Vector takes both.
Vector: TypeAlias = pa.Array | list[Any]

_SHORT_VALUE = 1024
_TAKEN_WITHOUT_ARROW = 2048  # From about this many values, Arrow's speed makes up for its start.


class Sizes:
    """Read at each use: --memory sets them, and tests shrink them to reach every path with little data."""

    small = 32  # Up to this many rows, columns are lists and expressions run row by row.
    batch_rows = 65_536
    batch_bytes = 16 << 20
    surplus_pairs = 1 << 27  # Past this, a step's joins count as exploding.


def afford_values(size: int) -> None:
    """They will be copied a few times on their way to a trace or a client."""
    if size > _SHORT_VALUE:
        afford(4 * size, "the value of an expression")


def as_array(vector: Vector, kind: Kind) -> pa.Array:
    return to_array(vector, kind) if isinstance(vector, list) else vector


def as_list(vector: Vector, kind: Kind) -> list[Any]:
    return vector if isinstance(vector, list) else to_list(vector, kind)


def from_numbers(numbers: Ints | Mask) -> Vector:
    return numbers.tolist() if len(numbers) <= Sizes.small else pa.array(numbers)


def as_ints(vector: Vector) -> Ints:
    """A vector of bigints that has no nulls."""
    return np.array(vector, np.int64) if isinstance(vector, list) else vector.to_numpy()


def is_true(vector: Vector) -> Mask:
    return true_values(vector)


def present(vector: Vector) -> Mask | None:
    """Which values are not null, or None if all."""
    if isinstance(vector, list):
        return np.array([value is not None for value in vector]) if None in vector else None
    return is_true(vector.is_valid()) if vector.null_count else None


def all_null(vector: Vector) -> bool:
    return (vector.count(None) if isinstance(vector, list) else vector.null_count) == len(vector)


def nulls(count: int, kind: Kind) -> Vector:
    return [None] * count if count <= Sizes.small else pa.nulls(count, ARROW_TYPES[kind])


def repeat(value: Any, count: int, kind: Kind) -> Vector:
    if value is None:
        return nulls(count, kind)
    if count <= Sizes.small:
        return [value] * count
    if isinstance(value, str | bytes):
        afford_values(len(value) * count)
    return to_array([value], kind).take(np.zeros(count, np.int64))


def take(vector: Vector, indices: Ints, kind: Kind) -> Vector:
    if isinstance(vector, list) and len(indices) <= Sizes.small:
        return picked(vector, indices.tolist())
    if len(indices) <= _TAKEN_WITHOUT_ARROW:
        return take_values(vector, kind, indices, False)
    return as_array(vector, kind).take(indices)


def concat(vectors: Sequence[Vector], kind: Kind) -> Vector:
    if sum(map(len, vectors)) <= Sizes.small:
        return [value for vector in vectors for value in as_list(vector, kind)]
    arrays = [as_array(vector, kind) for vector in vectors if len(vector)]
    if kind is Kind.NUMERIC and len({array.type for array in arrays}) > 1:
        return numeric_as_scaled(pa.concat_arrays([numeric_as_text(array) for array in arrays]))
    return pa.concat_arrays(arrays)


def spread(vector: Vector, places: Ints, count: int, kind: Kind, otherwise: Vector | None = None) -> Vector:
    """`count` values: the vector's at these rising places, and elsewhere null or those of `otherwise`."""
    if len(places) == count:
        return vector
    if otherwise is None:
        otherwise, sources = [None], np.full(count, len(places))
    else:
        sources = np.arange(len(places), len(places) + count)
    sources[places] = np.arange(len(places))
    return take(concat([vector, otherwise], kind), sources, kind)


_ONE = np.ones(1, np.int64)
_ONE.flags.writeable = False


class ZSet(Struct, eq=False):
    """Never changed once made. The same row may appear more than once."""

    columns: Sequence[Vector]
    kinds: Sequence[Kind]
    weights: Ints

    @staticmethod
    def of(columns: Sequence[Vector], kinds: Sequence[Kind], count: int) -> ZSet:
        """`count` rows, each inserted once."""
        return ZSet(columns, kinds, _ONE if count == 1 else np.ones(count, np.int64))

    @staticmethod
    def concat(parts: Sequence[ZSet]) -> ZSet:
        if len(parts) == 1:
            return parts[0]
        kinds = parts[0].kinds
        columns = [concat([part.columns[at] for part in parts], kind) for at, kind in enumerate(kinds)]
        return ZSet(columns, kinds, np.concatenate([part.weights for part in parts]))

    def __len__(self) -> int:
        return len(self.weights)

    def with_weights(self, weights: Ints) -> ZSet:
        return ZSet(self.columns, self.kinds, weights)

    def select(self, positions: Sequence[int]) -> ZSet:
        return ZSet(picked(self.columns, positions), picked(self.kinds, positions), self.weights)

    def extend(self, columns: Sequence[Vector], kinds: Sequence[Kind]) -> ZSet:
        return ZSet([*self.columns, *columns], [*self.kinds, *kinds], self.weights)

    def take(self, indices: Ints) -> ZSet:
        if len(indices) == 1 == len(self.weights):
            return self
        wanted = indices.tolist() if len(indices) <= Sizes.small else None
        columns = [
            picked(each, wanted) if wanted and type(each) is list else take(each, indices, kind)
            for each, kind in zip(self.columns, self.kinds, strict=True)
        ]
        return ZSet(columns, self.kinds, self.weights[indices])

    def filter(self, mask: Mask) -> ZSet:
        indices = mask.nonzero()[0]
        return self if len(indices) == len(mask) else self.take(indices)

    def slice(self, start: int, stop: int) -> ZSet:
        return ZSet([column[start:stop] for column in self.columns], self.kinds, self.weights[start:stop])
