"""One session's settings. They change with its transactions, so each version is an immutable value."""

from __future__ import annotations

from collections.abc import Mapping

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from server.settings.checks import duration
from server.settings.definitions import MESSAGE_LEVELS, NO_ROLE, SETTINGS, find_setting, unrecognized


class Values:
    """By lower-case name, with the ones that every statement needs worked out."""

    def __init__(self, current: Mapping[str, str], lasting: Values | None = None) -> None:
        self.current = current
        self.lasting = lasting  # What a commit leaves, if there has been a SET LOCAL.
        date_order = current["datestyle"].removeprefix("ISO, ")
        self.locale = Locale(current["timezone"], date_order, int(current["extra_float_digits"]))
        self.isolation = current["default_transaction_isolation"]
        self.read_only = current["default_transaction_read_only"] == "on"
        self.session_role = int(current["session_authorization"])
        self.role = self.session_role if current["role"] == NO_ROLE else int(current["role"])
        self.lock_timeout = self._seconds("lock_timeout")
        self.statement_timeout = self._seconds("statement_timeout")
        self.idle_timeout = self._seconds("idle_session_timeout")
        self.idle_in_transaction_timeout = self._seconds("idle_in_transaction_session_timeout")

    def _seconds(self, name: str) -> float:
        return duration.count(name, self.current[name]) / 1000

    def changed(self, changes: Mapping[str, str], local: bool) -> Values:
        lasting = (self.lasting or self) if local else self.lasting and self.lasting.changed(changes, False)
        return Values({**self.current, **changes}, lasting)


class Settings:
    def __init__(self, role: int, fixed: Mapping[str, str]) -> None:
        self._defaults = {key: setting.default for key, setting in SETTINGS.items()}
        self._defaults.update(fixed, session_authorization=str(role))
        self.values = Values(dict(self._defaults))

    def set_default(self, name: str, value: str) -> None:
        """At start-up: RESET returns to this value."""
        self.set(name, value, local=False)
        self._defaults[name.lower()] = value

    def get(self, name: str) -> str:
        key = name.lower()
        if key not in self.values.current and key not in self._defaults:
            raise unrecognized(name)
        return self.values.current.get(key, "")

    def initial(self, name: str) -> str:
        return self._defaults.get(name.lower(), "")

    def checked(self, name: str, text: str | None) -> str:
        """What the setting would become. None stands for its default."""
        setting = find_setting(name)
        if setting.check is None:
            raise SqlError(
                SqlState.CANT_CHANGE_RUNTIME_PARAM, f'parameter "{setting.name}" cannot be changed'
            )
        if text is None:
            return self.initial(name)
        value = setting.check(setting.name, text)
        keeps_date_order = setting.name == "DateStyle" and value == "ISO"
        return self.values.current["datestyle"] if keeps_date_order else value

    def set(self, name: str, value: str, local: bool) -> None:
        """Takes a value that `checked` gave."""
        key = name.lower()
        self._defaults.setdefault(key, "")  # An application's own setting outlives a rollback, empty.
        changes = {key: value, "role": NO_ROLE} if key == "session_authorization" else {key: value}
        self.values = self.values.changed(changes, local)

    def reset_all(self) -> None:
        """All but who the user is."""
        changes = {
            key: value
            for key, value in self._defaults.items()
            if key not in ("role", "session_authorization")
        }
        self.values = self.values.changed(changes, local=False)

    def wants(self, severity: str) -> bool:
        least = self.values.current["client_min_messages"]
        return MESSAGE_LEVELS.index(severity.lower()) >= MESSAGE_LEVELS.index(least)
