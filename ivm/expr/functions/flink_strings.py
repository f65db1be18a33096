"""Flink's functions on strings."""

import re
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import re2

from ivm.errors import SqlError, unsupported
from ivm.expr.flink import family
from ivm.expr.functions.vectors import by_distinct_value, with_constants

# The opening of a capturing group, and all within which a parenthesis is only a character.
_GROUP = re.compile(
    r"\\Q.*?(?:\\E|\Z)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*+\]|(?P<opening>\((?:\?P?<\w+>|(?!\?)))",
    re.DOTALL,
)
_INVALID_IN_JAVA_TOO = (b"missing", b"unexpected", b"no argument", b"trailing")
_SPACE = re.compile(r"\s")


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    """None if it is no regular expression. RE2 prefers the same match as Java does."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        if error.args[0].startswith(_INVALID_IN_JAVA_TOO):
            return None
        hint = "regexp_substr() takes lookaround and back references."
        construct = f"in REGEXP_EXTRACT, this pattern ({error.args[0].decode(errors='replace')})"
        raise unsupported(construct, hint=hint) from None


def _is_valid(text: str | None, pattern: str | None, group: int | None) -> bool:
    try:
        return pattern is not None and _compiled(pattern) is not None
    except SqlError:
        return False


def _extract_column(texts: pa.Array, pattern: str, group: int) -> pa.Array | None:
    regex, numbers = _compiled(pattern), count(1)
    if regex is None or not 0 <= group <= regex.groups or "\\Q" in pattern:
        return None

    def renamed(found: re.Match[str]) -> str:
        return found[0] if not found["opening"] else "(?P<part>" if next(numbers) == group else "(?:"

    source = _GROUP.sub(renamed, pattern)
    parts = pc.struct_field(pc.extract_regex(texts, source if group else f"(?P<part>{source})"), 0)
    empty = pc.equal(parts, "").fill_null(False)  # Arrow gives that also for a group that took no part.
    if not group or not empty.true_count:
        return parts
    exact = by_distinct_value(texts.filter(empty), lambda text: extract(text, pattern, group), parts.type)
    return pc.replace_with_mask(parts, empty, exact)


@family("regexp_extract(text, text, int4=0) -> text", with_constants(_extract_column), safe_with=_is_valid)
def extract(text: str, pattern: str, group: int) -> str | None:
    """A group of the first match of a pattern in Java's syntax. Group 0 is the whole match."""
    regex = _compiled(pattern)
    found = regex.search(text) if regex is not None and 0 <= group <= regex.groups else None
    return found.group(group) if found else None


def _piece_column(texts: pa.Array, separator: str, index: int) -> pa.Array | None:
    if not separator or index < 0:
        return None
    pieces = pc.split_pattern(texts.fill_null(""), separator, max_splits=index + 1)
    offsets = pieces.offsets.to_numpy().astype(np.int64)
    absent = (np.diff(offsets) <= index) | (pc.binary_length(texts).fill_null(0).to_numpy() == 0)
    return pieces.values.take(pa.array(offsets[:-1] + index, mask=absent))


@family("split_index(text, text, int4) -> text", with_constants(_piece_column), can_raise=False)
def split_index(text: str, separator: str, index: int) -> str | None:
    """A piece between separators, counted from 0. An integer separator is a character's code."""
    pieces = text.split(separator) if separator else _SPACE.split(text)
    return pieces[index] if text and 0 <= index < len(pieces) else None


def _by_code(form: Any) -> Any:
    return lambda text, code, index: form(text, chr(code), index) if 0 < code < 256 else None


family.add(
    "split_index(text, int4, int4) -> text",
    split_index.__doc__ or "",
    _by_code(split_index),
    with_constants(_by_code(_piece_column)),
    can_raise=False,
)
