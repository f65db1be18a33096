"""How the evaluator sees a function."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Any

import pyarrow as pa


class Volatility(IntEnum):
    IMMUTABLE = 0
    LOCALE = 1  # Depends on the Locale alone, which a view captures.
    STABLE = 2  # Depends on the session or the statement's time.
    VOLATILE = 3


class Outside(Enum):
    """When a view calls a function that may never give the same result again, and whose results it stores."""

    NOW = 1  # In the tick, for each row.
    LATER = 2  # Outside the tick, for each distinct set of arguments.


@dataclass(frozen=True, slots=True)
class Implementation:
    """`row` defines the function; `vector` is a faster way to the same answer.

    `row` takes and returns working values, and raises SqlError. If it returns a set, it returns an
    iterable of tuples, one item for each output column.

    `vector` takes an Arrow array for each argument that varies and a working value for each that does not
    (at least one varies, and a strict function's constants are not None). It returns an array of the result's
    kind; for a set, the index of each output row's input row and a list of arrays, in an iterator of bounded
    batches. It returns None or raises ArrowInvalid to have `row` run instead, so it need not tell which row
    failed, or why.
    """

    row: Callable[..., Any]
    vector: Callable[..., pa.Array | None] | None = None
    strict: bool = True  # A null argument gives null (or no rows) without calling `row`.
    can_raise: bool = True
    # Whether it cannot raise after all, given each argument that is a constant, and None for the others.
    safe_with: Callable[..., bool] | None = None
    volatility: Volatility = Volatility.IMMUTABLE
    uses_environment: bool = False  # Both forms then take an Environment first.
    blocks: bool = False  # It may take long on a single row, so it stays off the event loop.
    quick_with: Callable[..., bool] | None = None  # Whether it does not block after all. As `safe_with`.
    # For a volatile function: an array of so many calls' results. It takes constants, and then the count.
    repeated: Callable[..., pa.Array] | None = None
    # For users' code, in place of other forms. From the Bindings, a vector for each argument and the count
    # of rows, it gives a vector, and a SqlError for each row that failed, by index. An aggregate takes, for
    # the count, each group's stretches of rows as a list of starts and stops.
    batch: Callable[..., tuple[Any, dict[int, Any]]] | None = None
    outside: Outside | None = None
