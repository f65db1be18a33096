"""Each check takes a setting's name and the text given for it, and returns the text that SHOW gives."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from ivm.errors import SqlError, SqlState, unsupported
from ivm.types.strings import as_name, ascii_lower
from ivm.types.zones import zone_setting

Check: TypeAlias = Callable[[str, str], str]

_MOST = 2**31 - 1
_MICROSECONDS = {"d": 86_400_000_000, "h": 3_600_000_000, "min": 60_000_000, "s": 10**6, "ms": 1000, "us": 1}
_BYTES = {"TB": 1 << 40, "GB": 1 << 30, "MB": 1 << 20, "kB": 1 << 10, "B": 1}
# For each unit that a setting counts: those it may be written in, and its own size.
_UNITS = {"ms": (_MICROSECONDS, 1000), "kB": (_BYTES, 1 << 10), "8kB": (_BYTES, 8 << 10)}
_QUANTITY = re.compile(
    r"\s*([-+]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,2})?)\s*([a-zA-Z]*)\s*"
)
_TRUE = ("on", "1", "t", "tr", "tru", "true", "y", "ye", "yes")
_FALSE = ("of", "off", "0", "f", "fa", "fal", "fals", "false", "n", "no")
_DATE_ORDERS = {
    **dict.fromkeys(("mdy", "us", "noneuro", "noneuropean"), "MDY"),
    **dict.fromkeys(("dmy", "euro", "european"), "DMY"),
    "ymd": "YMD",
}
_MAX_NAME_BYTES = 63


def invalid(name: str, text: str, *, detail: str | None = None, hint: str | None = None) -> SqlError:
    message = f'invalid value for parameter "{name}": "{text}"'
    return SqlError(SqlState.INVALID_PARAMETER_VALUE, message, detail=detail, hint=hint)


def anything(name: str, text: str) -> str:
    return text


def printable(name: str, text: str) -> str:
    return re.sub(rb"[^ -~]", b"?", text.encode()[:_MAX_NAME_BYTES]).decode()


def boolean(name: str, text: str) -> str:
    if text.lower() not in _TRUE + _FALSE:
        raise SqlError(SqlState.INVALID_PARAMETER_VALUE, f'parameter "{name}" requires a Boolean value')
    return "on" if text.lower() in _TRUE else "off"


def one_of(*choices: str) -> Check:
    def check(name: str, text: str) -> str:
        choice = text.lower()
        if "on" in choices and choice in _TRUE + _FALSE:
            return boolean(name, text)
        if choice not in choices:
            raise invalid(name, text, hint=f"Available values: {', '.join(choices)}.")
        return choice

    return check


def only(check: Check, *supported: str) -> Check:
    """Refuses the values that PostgreSQL takes and that would have no effect here."""

    def restricted(name: str, text: str) -> str:
        value = check(name, text)
        if value not in supported:
            raise unsupported(f"{name} = '{value}'", hint=f"Supported values: {', '.join(supported)}.")
        return value

    return restricted


@dataclass(frozen=True, slots=True)
class Integer:
    """A count of `unit`, which may be written in any unit of the same kind."""

    least: int
    greatest: int = _MOST
    unit: str = ""

    def __call__(self, name: str, text: str) -> str:
        count = self.count(name, text)
        if count <= 0 or not self.unit:
            return str(count)
        units, size = _UNITS[self.unit]
        unit = next(unit for unit, each in units.items() if count * size % each == 0)
        return f"{count * size // units[unit]}{unit}"

    def count(self, name: str, text: str) -> int:
        match = _QUANTITY.fullmatch(text)
        if match is None or (match[2] and not self.unit):
            raise invalid(name, text)
        value = float(match[1])
        if match[2]:
            units, size = _UNITS[self.unit]
            if match[2] not in units:
                *others, last = (f'"{unit}"' for unit in reversed(units))
                hint = f"Valid units for this parameter are {', '.join(others)}, and {last}."
                raise invalid(name, text, hint=hint)
            value *= units[match[2]] / size
        if not -_MOST - 1 <= (count := round(value)) <= _MOST:
            raise invalid(name, text, hint="Value exceeds integer range.")
        if not self.least <= count <= self.greatest:
            raise _out_of_range(name, f"{count} {self.unit}".strip(), f"{self.least} .. {self.greatest}")
        return count


@dataclass(frozen=True, slots=True)
class Real:
    least: float
    greatest: float = sys.float_info.max

    def __call__(self, name: str, text: str) -> str:
        match = _QUANTITY.fullmatch(text)
        if match is None or match[2]:
            raise invalid(name, text)
        if not self.least <= (value := float(match[1])) <= self.greatest:
            raise _out_of_range(name, f"{value:g}", f"{self.least:g} .. {self.greatest:g}")
        return f"{value:g}"


duration = Integer(0, unit="ms")


def _out_of_range(name: str, value: str, bounds: str) -> SqlError:
    message = f'{value} is outside the valid range for parameter "{name}" ({bounds})'
    return SqlError(SqlState.INVALID_PARAMETER_VALUE, message)


def encoding(name: str, text: str) -> str:
    """SQL_ASCII asks for no conversion, so such a client gets UTF-8 too."""
    match re.sub(r"[^a-z0-9]", "", text.lower()):
        case "utf8" | "unicode":
            return "UTF8"
        case "sqlascii":
            return "SQL_ASCII"
        case known if re.fullmatch(
            r"(latin|iso8859|win|windows)\d+|(euc|koi8|sjis|shiftjis|big5|gb|uhc).*", known
        ):
            raise unsupported(f"{name} = '{text}'", hint="Use UTF8.")
    raise invalid(name, text)


def date_style(name: str, text: str) -> str:
    """Gives "ISO" alone if no order of fields is named."""
    orders = set()
    for word in (each.strip().strip('"').lower() for each in text.split(",")):
        if word in ("sql", "postgres", "german"):
            raise unsupported(f"{name} = '{text}'", hint="Dates are always written in ISO style.")
        if word in _DATE_ORDERS:
            orders.add(_DATE_ORDERS[word])
        elif word not in ("iso", "default"):
            raise invalid(name, text, detail=f'Unrecognized key word: "{word}".')
    if len(orders) > 1:
        raise invalid(name, text, detail='Conflicting "datestyle" specifications.')
    return ", ".join(("ISO", *orders))


def time_zone(name: str, text: str) -> str:
    zone = zone_setting(text)
    if zone is None:
        raise invalid(name, text)
    return zone


def search_path(name: str, text: str) -> str:
    schema_names(text)
    return text


@lru_cache(maxsize=64)
def schema_names(text: str) -> tuple[str, ...]:
    names: list[str] = []
    at = 0
    while text.strip() and (part := _LISTED_NAME.match(text, at)):
        names.append(as_name(ascii_lower(part[2]) if part[2] else part[1].replace('""', '"')))
        if not part[3]:
            return tuple(names)
        at = part.end()
    if text.strip():
        raise SqlError(
            SqlState.INVALID_PARAMETER_VALUE,
            f'invalid value for parameter "search_path": "{text}"',
            detail="List syntax is invalid.",
        )
    return ()


_LISTED_NAME = re.compile(r'\s*+(?:"((?:[^"]|"")*+)"|([^\s,"]++))\s*+(,|\Z)')
_isolation_name = one_of("serializable", "repeatable read", "read committed", "read uncommitted")


def isolation(name: str, text: str) -> str:
    level = _isolation_name(name, text)
    if level == "serializable":
        raise unsupported("the SERIALIZABLE isolation level", hint="Use REPEATABLE READ.")
    return level


def auto_or_boolean(name: str, text: str) -> str:
    return "auto" if text.lower() == "auto" else boolean(name, text)
