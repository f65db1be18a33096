"""A connector table's options, and the secrets among them."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from ivm import options as values
from ivm.errors import SqlError, SqlState
from ivm.secrets import HIDDEN, SECRET_MARK, secret_parts


def invalid_table(message: str, hint: str | None = None) -> SqlError:
    return SqlError(SqlState.INVALID_TABLE_DEFINITION, message, hint=hint)


class Options:
    """Each getter raises a SqlError that names the option and never shows a secret."""

    def __init__(self, stored: Mapping[str, str], secrets: Path | None = None, prefix: str = "") -> None:
        self._stored = stored
        self._secrets = secrets  # The directory.
        self._prefix = prefix

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._stored

    def within(self, prefix: str) -> Options:
        """Under "key.", the option "json.x" is the one that was written "key.json.x"."""
        return Options(self._stored, self._secrets, self._prefix + prefix)

    def names(self) -> list[str]:
        return [name[len(self._prefix) :] for name in self._stored if name.startswith(self._prefix)]

    def get(self, name: str) -> str | None:
        """A SECRET is read at each call, so that a retry finds a new password."""
        value = self._stored.get(self._prefix + name)
        return self._secret(value[1:]) if value and value.startswith(SECRET_MARK) else value

    def text(self, name: str, default: str | None = None) -> str:
        """Without a default, here and below, the option is required."""
        value = self.get(name)
        if value is None and default is None:
            raise SqlError(SqlState.INVALID_PARAMETER_VALUE, f'option "{self._prefix}{name}" is required')
        return (default or "") if value is None else value

    def choice(self, name: str, choices: Collection[str], default: str | None = None) -> str:
        if (value := self.text(name, default).lower()) not in choices:
            raise self.invalid(name, "one of " + ", ".join(f"'{each}'" for each in choices))
        return value

    def integer(
        self, name: str, default: int | None = None, *, least: int = 0, most: int = (1 << 63) - 1
    ) -> int:
        text = self.text(name, None if default is None else str(default))
        if not re.fullmatch(r"\s*[-+]?[0-9]{1,19}\s*", text) or not least <= int(text) <= most:
            raise self.invalid(name, f"a whole number from {least} to {most}")
        return int(text)

    def number(self, name: str, default: float | None = None) -> float:
        try:
            value = float(self.text(name, None if default is None else str(default)))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.invalid(name, "a number")
        return value

    def switch(self, name: str, default: bool = False) -> bool:
        try:
            return values.switch({name: self.text(name, str(default))}, name)
        except SqlError:
            raise self.invalid(name, "true or false") from None

    def seconds(self, name: str) -> float | None:
        """An interval, as PostgreSQL or Flink spells it."""
        return self._seconds(name, self.get(name))

    def flink_seconds(self, name: str) -> float | None:
        """For an option that has Flink's name, and so reads a bare number as Flink does."""
        text = self.get(name)
        return self._seconds(name, text and values.in_milliseconds(text))

    def _seconds(self, name: str, text: str | None) -> float | None:
        try:
            return None if text is None else (values.duration({name: text}, name) or 0) / 1e6
        except SqlError:
            raise self.invalid(name, values.A_DURATION) from None

    def invalid(self, name: str, expected: str) -> SqlError:
        name = self._prefix + name
        return values.invalid_option(name, self._stored.get(name, ""), expected)

    def check_known(self, patterns: Iterable[str]) -> None:
        """A pattern may have a `*`, as in "properties.*"."""
        known = list(patterns)
        unmatched = [name for name in self.names() if not any(fnmatchcase(name, each) for each in known)]
        values.check_known(unmatched, known)

    def scrub(self, text: str) -> str:
        """Without any password or key of these options. Every error passes through this before it shows."""
        parts: set[str] = set()
        for name, value in self._stored.items():
            if value.startswith(SECRET_MARK):
                try:
                    value = self._secret(value[1:])
                except SqlError:
                    continue
                parts.add(value)
            parts.update(secret_parts(name, value))
        for part in sorted(filter(None, parts | set(map(unquote, parts))), key=len, reverse=True):
            text = text.replace(part, HIDDEN)
        return text

    def _secret(self, name: str) -> str:
        variable = f"TIDEWELL_SECRET_{name.upper()}"
        if (value := os.environ.get(variable)) is not None:
            return value
        problem = "does not exist"
        if self._secrets is not None and re.fullmatch(r"\w[\w.-]*", name):
            try:
                return (self._secrets / name).read_text().rstrip("\r\n")
            except FileNotFoundError:
                pass
            except (OSError, UnicodeError):
                problem = "cannot be read as text"
        hint = f"Set {variable} for the server, or write the file secrets/{name} in its data directory."
        raise SqlError(SqlState.UNDEFINED_OBJECT, f'secret "{name}" {problem}', hint=hint)
