"""What the body of a Python function may use."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def vectorized(function: _Function) -> _Function:
    """Marks a function that takes an Arrow array for each parameter, and returns one of the same length."""
    function.__tidewell_vectorized__ = True  # type: ignore[attr-defined]
    return function
