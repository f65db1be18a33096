"""A user's Python function or class, as the catalog and plans hold it."""

from enum import StrEnum

from msgspec import Struct

DEFAULT_TIMEOUT = 10.0


class Shape(StrEnum):
    """How it is called. CREATE FUNCTION loads the code to find out."""

    SCALAR = "scalar"
    VECTORIZED = "vectorized"
    TABLE = "table"
    AGGREGATE = "aggregate"
    RETRACTING_AGGREGATE = "retracting aggregate"
    PROCESS = "process"
    ASYNC = "async"
    ASYNC_TABLE = "async table"


class Code(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    name: str  # The SQL name that it was created under, by which it is found in its body.
    body: str  # Source text, or `package.module.name`.
    shape: Shape = Shape.SCALAR
    timeout: float = DEFAULT_TIMEOUT  # Seconds that one call may take.
    settings: tuple[tuple[str, str], ...] = ()  # The SET clauses, as they were written.

    @property
    def retracts(self) -> bool:
        return self.shape is Shape.RETRACTING_AGGREGATE

    @property
    def package(self) -> str | None:
        """The outermost one, if the body names something to import."""
        parts = self.body.strip().replace(":", ".").split(".")
        return parts[0] if len(parts) > 1 and all(map(str.isidentifier, parts)) else None
