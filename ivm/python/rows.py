"""A record as users' code sees it."""

from __future__ import annotations

from functools import lru_cache
from typing import Any


class Row(tuple[Any, ...]):
    """A record: a tuple whose fields can also be had by name, as `row.amount` or `row["amount"]`."""

    __slots__ = ()
    _fields: tuple[str, ...] = ()

    def __getitem__(self, at: Any) -> Any:
        if not isinstance(at, str):
            return super().__getitem__(at)
        if at not in self._fields:
            raise KeyError(at)
        return super().__getitem__(self._fields.index(at))

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def __repr__(self) -> str:
        return f"Row({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"


@lru_cache(maxsize=1024)
def row_class(names: tuple[str, ...]) -> type[Row]:
    """Call it with an iterable of the values."""

    def field(place: int) -> property:
        return property(lambda row: tuple.__getitem__(row, place))

    members = {name: field(place) for place, name in enumerate(names) if not name.startswith("_")}
    return type("Row", (Row,), {**members, "__slots__": (), "_fields": names})
