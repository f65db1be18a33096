"""How a system relation says where its rows come from."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from ivm.system.objects import Objects

Row: TypeAlias = Mapping[str, Any]  # Working values by column. The others take their defaults.
Producer: TypeAlias = Callable[[Objects], Iterable[Row]]


class Source(NamedTuple):
    produce: Producer
    with_system: bool  # It is run on the system's objects too, once, and those rows come first.


SOURCES: dict[str, Source] = {}


def rows_of(*relations: str, with_system: bool = False) -> Callable[[Producer], Producer]:
    def declare(produce: Producer) -> Producer:
        SOURCES.update(dict.fromkeys(relations, Source(produce, with_system)))
        return produce

    return declare
