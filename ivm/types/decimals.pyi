from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

class Operation(IntEnum):
    """The last four bring the left operand to the scale that the right one gives."""

    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    DIVIDE_WHOLE = 4
    REMAINDER = 5
    COMPARE = 6  # Gives -1, 0 or 1.
    ROUND = 7
    TRUNCATE = 8
    FLOOR = 9
    CEILING = 10

class Decimals:
    """Whatever is malformed, undefined, not finite or too long raises ArrowInvalid.

    `nulls` has a byte for each value, or is None. The bytes are the binary form, or else the text.
    """

    @staticmethod
    def from_bytes(
        offsets: NDArray[Any], content: NDArray[Any], nulls: NDArray[Any] | None, binary: bool
    ) -> Decimals: ...
    @staticmethod
    def from_units(units: NDArray[Any], nulls: NDArray[Any] | None, scale: int) -> Decimals: ...
    @staticmethod
    def from_floats(values: NDArray[Any], nulls: NDArray[Any] | None, digits: int) -> Decimals:
        """Each rounded to so many significant digits."""

    def combine(self, operation: Operation, other: Decimals) -> Decimals:
        """An operand of one value stands for that value in every row."""

    def to_units(self) -> tuple[NDArray[Any], int] | None:
        """The int64 units and their scale, if the values share one and fit."""

    def to_bytes(self, binary: bool) -> tuple[NDArray[Any], NDArray[Any]]:
        """Offsets and content."""
