"""Named numbers that are stored with the ticks, outside any transaction."""

import threading

_RESERVED = 100_000


class Counters:
    """Any thread may use them."""

    def __init__(self, stored: dict[str, int]) -> None:
        self._values = dict(stored)
        self._next: dict[str, int] = {}
        self._guard = threading.Lock()
        self.version = 0  # Rises with each change that has to be stored.

    def get(self, name: str) -> int | None:
        return self._values.get(name)

    def set(self, name: str, value: int | None) -> None:
        with self._guard:
            if self._values.get(name) == value:
                return
            if value is None:
                del self._values[name]
            else:
                self._values[name] = value
            self.version += 1

    def take(self, name: str, count: int, *, first: int = 1, reserve: int = _RESERVED) -> int:
        """The first of `count` new numbers. What is stored runs ahead, so it seldom needs to change."""
        with self._guard:
            start = self._next.get(name) or self._values.get(name, first)
            self._next[name] = start + count
            if start + count > self._values.get(name, first):
                self._values[name] = start + count + reserve
                self.version += 1
            return start

    def copy(self) -> tuple[int, dict[str, int]]:
        with self._guard:
            return self.version, dict(self._values)
