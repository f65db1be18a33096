"""Which parts of an option's value must never be shown."""

from __future__ import annotations

import re

SECRET_MARK = "\0"  # `SECRET name` is stored as this and the name. No SQL text can hold it.
HIDDEN = "********"

_SECRET_NAME = re.compile(r"passw|secret|token|credential|jaas|user[-._]info|[-._]key(\.pem)?$|pwd", re.I)
_SECRET_WITHIN = re.compile(
    r"""://[^:/@]*:(.+)@                                      # user:password@host
      | (?:password|secret|secret_key|token|pwd) \s*=\s*
        (?: "((?:[^"\\]|\\.)*)" | '((?:[^'\\]|\\.)*)' | ([^\s&;]+) )""",
    re.I | re.X,
)


def _is_secret(name: str) -> bool:
    return not name.startswith(("fields.", "max-")) and _SECRET_NAME.search(name) is not None


def secret_parts(name: str, value: str) -> list[str]:
    within = [part for match in _SECRET_WITHIN.finditer(value) for part in match.groups() if part]
    return [value, *within] if _is_secret(name) else within


def shown_value(name: str, value: str) -> str:
    if value.startswith(SECRET_MARK):
        return f"SECRET {value[1:]}"
    if _is_secret(name):
        return HIDDEN
    return _SECRET_WITHIN.sub(_hide, value)


def _hide(match: re.Match[str]) -> str:
    start, end = match.span(match.lastindex or 0)
    return match.string[match.start() : start] + HIDDEN + match.string[end : match.end()]
