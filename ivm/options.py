"""The values of options such as `retention = '7 days'`."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.secrets import shown_value
from ivm.types import BOOL, INTERVAL, definition
from ivm.types.calendar import DAY

_LONGEST = 1000 * 365 * DAY
_BARE_NUMBER = re.compile(r"[-+@.\d\s]*")
A_DURATION = "a length of time with its unit, such as '500 ms' or '7 days', and not negative"


def check_known(options: Collection[str], known: Collection[str]) -> None:
    for name in options:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f'Perhaps you meant "{close[0]}".' if close else None
            raise SqlError(SqlState.INVALID_PARAMETER_VALUE, f'unrecognized parameter "{name}"', hint=hint)


def invalid_option(name: str, text: str, expected: str) -> SqlError:
    message = f'invalid value for option "{name}": {shown_value(name, text)}'
    return SqlError(SqlState.INVALID_PARAMETER_VALUE, message, hint=f"It must be {expected}.")


def switch(options: Mapping[str, str], name: str) -> bool:
    try:
        return bool(definition(BOOL).parse(options.get(name, "false"), Locale()))
    except SqlError:
        raise invalid_option(name, options[name], "true or false") from None


def in_milliseconds(text: str) -> str:
    """Flink's unit for a duration that is a bare number."""
    return f"{text.strip()} ms" if text.strip().isdigit() and text.strip("0 ") else text


def duration(options: Mapping[str, str], name: str) -> int | None:
    """In microseconds. A month counts as 30 days. Only 0 needs no unit: Flink and PostgreSQL differ."""
    if name not in options:
        return None
    refusal = invalid_option(name, options[name], A_DURATION)
    try:
        months, days, microseconds = definition(INTERVAL).parse(options[name], Locale())
    except SqlError:
        raise refusal from None
    total: int = (months * 30 + days) * DAY + microseconds
    if total < 0 or (total and _BARE_NUMBER.fullmatch(options[name])):
        raise refusal
    return min(total, _LONGEST)
