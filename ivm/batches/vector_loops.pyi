from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from storage.kinds import Kind

T = TypeVar("T")

def take_values(vector: Any, kind: Kind, indices: NDArray[np.int64], as_list: bool) -> Any: ...
def has_nulls(columns: Sequence[Any], positions: Iterable[int]) -> bool: ...
def picked(items: Sequence[T], positions: Iterable[int]) -> list[T]: ...
def true_values(vector: Any) -> NDArray[np.bool_]: ...
def compare_values(
    left: Any, left_kind: Kind, right: Any, right_kind: Kind, answers: tuple[bool, ...], padded: bool
) -> pa.Array | None: ...
