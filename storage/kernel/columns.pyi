from typing import Any

import pyarrow as pa

from storage.kinds import Kind

ARROW_TYPES: dict[Kind, pa.DataType]  # NUMERIC gives the free form.

def to_list(array: pa.Array, kind: Kind) -> list[Any]:
    """The array's values in the kind's Python form, with None for null."""

def to_array(values: list[Any], kind: Kind) -> pa.Array:
    """The inverse of `to_list`. NUMERIC comes out scaled if it can."""

def numeric_as_text(array: pa.Array) -> pa.Array:
    """A NUMERIC array in the free form."""

def numeric_as_scaled(array: pa.Array) -> pa.Array:
    """A NUMERIC array in the scaled form if it has one, otherwise in the free form."""
