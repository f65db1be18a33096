from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from storage.kinds import Kind

def take_values(vector: Any, kind: Kind, indices: NDArray[np.int64], as_list: bool) -> Any: ...
def true_values(vector: Any) -> NDArray[np.bool_]: ...
def compare_values(
    left: Any, left_kind: Kind, right: Any, right_kind: Kind, answers: tuple[bool, ...], padded: bool
) -> pa.Array | None: ...
