"""The binary form shared by every type that is one machine number."""

from struct import Struct
from typing import Any

import numpy as np
import pyarrow as pa

from ivm.types.base import TypeDefinition, check_length
from ivm.types.buffers import column, fixed_records, numbers, record_bytes


class FixedWidth(TypeDefinition):
    def __init__(self, code: str, native: Any) -> None:
        """Takes the `struct` code of the binary form, and the numpy type of a column's values."""
        self._struct = Struct(f">{code}")
        self.size = self._struct.size
        self.native = np.dtype(native)
        self.arrow_type = pa.from_numpy_dtype(native)

    def receive(self, data: bytes) -> Any:
        check_length(data, self.size)
        return self._struct.unpack(data)[0]

    def send(self, value: Any) -> bytes:
        return self._struct.pack(value)

    def receive_column(self, data: pa.Array) -> pa.Array | None:
        records = fixed_records(data, self._wire_layout())
        return None if records is None else column(records.astype(self.native), data)

    def send_column(self, values: pa.Array) -> pa.Array | None:
        return record_bytes(numbers(values).astype(self._wire_layout()), values)

    def _wire_layout(self) -> np.dtype[Any]:
        return np.dtype(self._struct.format)
