"""Where windows lie. Times are the physical values of timestamps, as integers or int64 arrays."""

from __future__ import annotations

from enum import StrEnum
from math import gcd
from typing import Any

from msgspec import Struct

from ivm.environment import Locale
from ivm.types.calendar import DAY, UNIX_EPOCH
from ivm.types.zones import session_zone

LONGEST = 1000 * 365 * DAY


class WindowKind(StrEnum):
    TUMBLE = "tumble"
    HOP = "hop"
    CUMULATE = "cumulate"
    SESSION = "session"


class Shape(Struct, frozen=True, omit_defaults=True):
    """A window ends every `step`, counted from 1970 plus `offset`. A session has only its gap, as `size`."""

    kind: WindowKind
    size: int
    step: int
    offset: int = 0
    zone: str | None = None  # If the lengths are on this zone's calendar, whose days vary.

    @property
    def pane(self) -> Shape:
        """The longest tumbling windows that no window's edge cuts."""
        length = gcd(self.size, self.step)
        return Shape(WindowKind.TUMBLE, length, length, self.offset, self.zone)

    def local(self, times: Any) -> Any:
        return times if self.zone is None else session_zone(Locale(self.zone)).to_local(times)

    def absolute(self, times: Any) -> Any:
        return times if self.zone is None else session_zone(Locale(self.zone)).to_utc(times)

    # The rest take and give local times.

    def _floor(self, times: Any, length: int) -> Any:
        return times - (times - (UNIX_EPOCH + self.offset) % length) % length

    def last_start(self, times: Any) -> Any:
        """Of the windows that hold each time."""
        return self._floor(times, self.size if self.kind is WindowKind.CUMULATE else self.step)

    def first_end(self, times: Any) -> Any:
        """The first that comes after each time."""
        if self.kind is WindowKind.CUMULATE:
            return self._floor(times, self.step) + self.step
        return self._floor(times - self.size, self.step) + self.step + self.size

    def start_of(self, ends: Any) -> Any:
        return self.last_start(ends - 1) if self.kind is WindowKind.CUMULATE else ends - self.size
