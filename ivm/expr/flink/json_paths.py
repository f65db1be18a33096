"""The paths of JSON_VALUE: members and elements, as in `lax $.a['b c'][0]`."""

import re
from functools import lru_cache
from typing import NamedTuple

from ivm.errors import unsupported

_START = re.compile(r"\s*(?:(lax|strict)\s+)?(\$)?", re.IGNORECASE)
_STEP = re.compile(r"""\.([^.\[\]*()\s]+)|\.?\[\s*(?:'([^']*)'|"([^"]*)"|(-?\d{1,9}))\s*\]""")


class Path(NamedTuple):
    lax: bool
    steps: tuple[str | int, ...]


@lru_cache(maxsize=256)
def parsed(text: str) -> Path:
    start = _START.match(text)
    assert start
    rest, at = "." * (start[2] is None) + text[start.end() :].rstrip(), 0
    steps: list[str | int] = []
    while at < len(rest):
        if (step := _STEP.match(rest, at)) is None:
            hint = "It may only name members and elements. jsonb_path_query_first() takes any path."
            raise unsupported(f'the JSON_VALUE path "{text}"', hint=hint)
        steps.append(int(step[4]) if step[4] else step[1] or step[2] or step[3] or "")
        at = step.end()
    return Path((start[1] or "").lower() == "lax", tuple(steps))
