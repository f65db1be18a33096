"""Which readers of a changelog a tick concerns. One that filters by a key is only woken for that key."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ivm.batches.layout import index_layout, keys_at, layout
from ivm.catalog import Catalog, Relation
from ivm.errors import SqlError
from server.snapshot import Snapshot
from server.waiting import Signal
from storage.kernel.rows import Rows

_MOST_ROUTED_ROWS = 2000  # Routing runs on the event loop. A larger tick wakes everyone.


class Route(NamedTuple):
    positions: tuple[int, ...]  # Among the relation's stored columns.
    key: bytes


class Reader:
    """A subscription, to the extent that the changelogs know it."""

    def __init__(
        self,
        logs: dict[int, int],
        needs: Iterable[int],
        fits: Callable[[Catalog], bool],
        route: Route | None,
        max_lag: int,
    ) -> None:
        self.logs = logs  # For each relation that it reads.
        self.needs = frozenset(needs)
        self.fits = fits
        self.route = route
        self.max_lag = max_lag
        self.unread_after: int | None = None  # None while no published tick concerns it.
        self.ending: tuple[Snapshot, SqlError] | None = None  # The last that it can read, and why.
        self.signal = Signal()


class Router:
    def __init__(self) -> None:
        self.readers: set[Reader] = set()
        self._unrouted: set[Reader] = set()
        self._routes: dict[tuple[int, ...], dict[bytes, set[Reader]]] = {}

    def add(self, reader: Reader) -> None:
        self.readers.add(reader)
        if (route := reader.route) is None:
            self._unrouted.add(reader)
        else:
            self._routes.setdefault(route.positions, {}).setdefault(route.key, set()).add(reader)

    def remove(self, reader: Reader) -> None:
        self.readers.remove(reader)
        if (route := reader.route) is None:
            self._unrouted.remove(reader)
            return
        by_key = self._routes[route.positions]
        by_key[route.key].remove(reader)
        if not by_key[route.key]:
            del by_key[route.key]
        if not by_key:
            del self._routes[route.positions]

    def concerned(self, relation: Relation, delta: Iterable[Rows], count: int | None) -> Iterator[Reader]:
        """`count` is the number of rows in the change, or None if it is more than a change of rows."""
        if count is None or count > _MOST_ROUTED_ROWS:
            yield from self.readers
            return
        yield from self._unrouted
        for positions, by_key in self._routes.items():
            stored = index_layout(relation, relation.indexes[0])
            key_layout = layout(
                tuple(relation.attributes[at].type for at in positions), keys_at(range(len(positions)))
            )
            for rows in delta:
                keys = key_layout.encode_keys(stored.decode(rows, positions)).keys()
                for at in range(len(keys)):
                    yield from by_key.get(keys[at][0], ())
