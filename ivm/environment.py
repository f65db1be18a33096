"""What a value's text form, or a function's result, may depend on besides its arguments."""

from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct


class Locale(Struct, frozen=True):
    """The settings that change results. A view keeps those it was made under."""

    time_zone: str = "UTC"
    date_order: str = "MDY"
    extra_float_digits: int = 1


class SessionFacts(Protocol):
    """The connection that runs a statement. Times are timestamptz values."""

    database: str
    backend_pid: int
    statement_time: int

    @property
    def user(self) -> str: ...
    @property
    def session_user(self) -> str: ...
    @property
    def transaction_time(self) -> int: ...
    def clock(self) -> int: ...
    def sleep(self, seconds: float) -> None: ...
    def get_setting(self, name: str) -> str: ...
    def set_setting(self, name: str, value: str | None, local: bool) -> str: ...
    def send_notification(self, channel: str, payload: str) -> None: ...
    def signal(self, backend_pid: int, terminate: bool) -> bool: ...


@dataclass(frozen=True, slots=True)
class Environment:
    locale: Locale
    session: SessionFacts | None = None  # None in a materialized view.
