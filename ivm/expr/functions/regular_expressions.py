"""The operators and functions that take a regular expression."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from ivm.errors import SqlError
from ivm.expr.functions.patterns import similar_to_escape
from ivm.expr.functions.strings import check_size
from ivm.expr.functions.vectors import with_constants
from ivm.expr.regex.backtracking import Spans
from ivm.expr.regex.matching import Regex, compiled
from ivm.expr.registry import Family
from ivm.types.arrays import Array
from ivm.types.base import invalid_parameter
from ivm.types.buffers import string_parts
from ivm.types.characters import is_ascii
from ivm.types.strings import LONGEST_VALUE

family = Family("Regular expressions")

_REFERENCE = re.compile(rb"\\([1-9&\\])")


def _is_linear(text: str | None, pattern: str | None, *others: object) -> bool:
    """Whether a pattern is a valid constant that RE2 runs."""
    try:
        return pattern is not None and compiled(pattern, "", False).suits_re2
    except SqlError:
        return False


_declare = partial(family, blocks=True, quick_with=_is_linear)


def _single(function: str, pattern: str, flags: str, narrow: bool) -> Regex:
    regex = compiled(pattern, flags, narrow)
    if "g" in flags:
        raise invalid_parameter(f'{function}() does not support the "global" option')
    return regex


def _require(name: str, value: int, least: int) -> None:
    if value < least:
        raise invalid_parameter(f'invalid value for parameter "{name}": {value}')


def _matches_from(regex: Regex, text: str, start: int) -> Iterator[Spans]:
    _require("start", start, 1)
    return (
        regex.matches(text.encode(), len(text[: start - 1].encode())) if start <= len(text) + 1 else iter(())
    )


def _part(data: bytes, span: tuple[int, int]) -> str | None:
    return None if span[0] < 0 else data[span[0] : span[1]].decode()


def _like_column(texts: pa.Array, pattern: str, flags: str = "") -> pa.Array | None:
    regex = _single("regexp_like", pattern, flags, is_ascii(texts))
    return pc.match_substring_regex(texts, regex.source()) if regex.suits_re2 else None


@_declare("regexp_like(text, text, text=) -> bool", with_constants(_like_column))
def regexp_like(text: str, pattern: str, flags: str) -> bool:
    """Whether the pattern occurs in the text."""
    return _single("regexp_like", pattern, flags, text.isascii()).occurs_in(text.encode())


def _operator(flags: str, negated: bool, text: str, pattern: str) -> bool:
    return regexp_like(text, pattern, flags) != negated


def _operator_column(flags: str, negated: bool, texts: pa.Array, pattern: str) -> pa.Array | None:
    found = _like_column(texts, pattern, flags)
    return pc.invert(found) if negated and found is not None else found


for _name in ("~", "~*", "!~", "!~*"):
    _mode = "i" * ("*" in _name), "!" in _name
    _doc = f"Whether the pattern {'is absent' if _mode[1] else 'occurs'}{', in any case' * len(_mode[0])}."
    for _type in ("text", "bpchar", "name"):
        family.add(
            f"{_name}({_type}, text) -> bool",
            _doc,
            partial(_operator, *_mode),
            with_constants(partial(_operator_column, *_mode)),
            safe_with=_is_linear,
            blocks=True,
            quick_with=_is_linear,
        )


def _groups(regex: Regex, text: str) -> Iterator[Array]:
    data = text.encode()
    return (Array.of(_part(data, span) for span in spans[1:] or spans) for spans in regex.matches(data))


@_declare("regexp_match(text, text, text=) -> text[]")
def regexp_match(text: str, pattern: str, flags: str) -> Array | None:
    """The groups of the first match, or the whole match if the pattern has none."""
    return next(_groups(_single("regexp_match", pattern, flags, text.isascii()), text), None)


@_declare("regexp_matches(text, text, text=) -> setof text[]")
def regexp_matches(text: str, pattern: str, flags: str) -> Iterable[tuple[Array]]:
    """As regexp_match, with a row for each match under the flag `g`."""
    return zip(islice(_groups(compiled(pattern, flags, text.isascii()), text), None if "g" in flags else 1))


def _substring_column(texts: pa.Array, pattern: str) -> pa.Array | None:
    regex = compiled(pattern, "", is_ascii(texts))
    if not regex.is_straight:
        return None
    source = regex.source(lambda number: "(?P<part>" if number == 1 else "(?:")
    return pc.struct_field(pc.extract_regex(texts, source if regex.groups else f"(?P<part>{source})"), 0)


@_declare("substring(text, text) -> text", with_constants(_substring_column))
def substring(text: str, pattern: str) -> str | None:
    """substring(text FROM pattern): the first group of the first match, or the whole match."""
    found = regexp_match(text, pattern, "")
    return found.items[0] if found else None


@_declare("substring(text, text, text) -> text")
def similar_substring(text: str, pattern: str, escape: str) -> str | None:
    """substring(text SIMILAR pattern ESCAPE escape): the part between the two escaped double quotes."""
    return substring(text, similar_to_escape(pattern, escape))


@_declare("regexp_count(text, text, int4=1, text=) -> int4")
def regexp_count(text: str, pattern: str, start: int, flags: str) -> int:
    """The number of matches, from a position on."""
    return sum(1 for _ in _matches_from(_single("regexp_count", pattern, flags, text.isascii()), text, start))


def _nth_span(regex: Regex, text: str, start: int, n: int, group: int) -> tuple[int, int]:
    _require("n", n, 1)
    _require("subexpr", group, 0)
    spans = next(islice(_matches_from(regex, text, start), n - 1, None), [])
    if not regex.groups:
        spans *= 2  # The whole match counts as the first group.
    return spans[group] if group < len(spans) else (-1, -1)


@_declare("regexp_instr(text, text, int4=1, int4=1, int4=0, text=, int4=0) -> int4")
def regexp_instr(text: str, pattern: str, start: int, n: int, end: int, flags: str, group: int) -> int:
    """Where the nth match or one of its groups starts, or ends if the fifth argument is 1. Otherwise 0."""
    if end not in (0, 1):
        raise invalid_parameter(f'invalid value for parameter "endoption": {end}')
    at = _nth_span(_single("regexp_instr", pattern, flags, text.isascii()), text, start, n, group)[end]
    return 0 if at < 0 else len(text.encode()[:at].decode()) + 1


@_declare("regexp_substr(text, text, int4=1, int4=1, text=, int4=0) -> text")
def regexp_substr(text: str, pattern: str, start: int, n: int, flags: str, group: int) -> str | None:
    """The nth match from a position on, or one of its groups."""
    return _part(
        text.encode(),
        _nth_span(_single("regexp_substr", pattern, flags, text.isascii()), text, start, n, group),
    )


@lru_cache(maxsize=256)
def _template(replacement: str) -> list[bytes | int]:
    """Literal bytes, and the numbers of groups."""
    parts: list[bytes | int] = []
    for place, part in enumerate(_REFERENCE.split(replacement.encode())):
        parts.append(int(part.replace(b"&", b"0")) if place % 2 and part != b"\\" else part)
    return parts


@_declare("regexp_replace(text, text, text, int4, int4, text=) -> text")
def replace_nth(text: str, pattern: str, replacement: str, start: int, n: int, flags: str) -> str:
    """Replaces the nth match from a position on, or every match if n is 0."""
    _require("n", n, 0)
    regex, data, at = compiled(pattern, flags, text.isascii()), text.encode(), 0
    matches, result = _matches_from(regex, text, start), bytearray()
    for spans in islice(matches, n - 1, n) if n else matches:
        result += data[at : spans[0][0]]
        for part in _template(replacement):
            if isinstance(part, bytes):
                result += part
            elif part < len(spans):
                result += data[spans[part][0] : spans[part][1]]
            check_size(len(result))
        at = spans[0][1]
    return (result + data[at:]).decode()


def _replace_column(texts: pa.Array, pattern: str, replacement: str, flags: str) -> pa.Array | None:
    regex, template = compiled(pattern, flags, is_ascii(texts)), _template(replacement)
    # Arrow treats empty matches differently, and loses the context of a single match.
    if not regex.is_straight or regex.can_be_empty or (regex.has_anchors and "g" not in flags):
        return None
    if len(string_parts(texts)[1]) * len(replacement.encode()) > LONGEST_VALUE:
        return None
    rewrite = b"".join(
        part.replace(b"\\", b"\\\\") if isinstance(part, bytes) else b"\\%d" % part * (part <= regex.groups)
        for part in template
    )
    return pc.replace_substring_regex(
        texts, regex.source(), rewrite, max_replacements=None if "g" in flags else 1
    )


@_declare("regexp_replace(text, text, text, text=) -> text", with_constants(_replace_column))
def regexp_replace(text: str, pattern: str, replacement: str, flags: str) -> str:
    r"""Replaces the first match, or each under the flag `g`. `\1` is a group and `\&` the whole match."""
    return replace_nth(text, pattern, replacement, 1, int("g" not in flags), flags)


@_declare("regexp_replace(text, text, text, int4) -> text")
def replace_from(text: str, pattern: str, replacement: str, start: int) -> str:
    """Replaces the first match from a position on."""
    return replace_nth(text, pattern, replacement, start, 1, "")


def _split(regex: Regex, text: str) -> Iterator[str]:
    data, at = text.encode(), 0
    for (start, end), *_ in regex.matches(data):
        if start < len(data) and end > at:
            yield data[at:start].decode()
            at = end
    yield data[at:].decode()


@_declare("regexp_split_to_array(text, text, text=) -> text[]")
def regexp_split_to_array(text: str, pattern: str, flags: str) -> Array:
    """The pieces between the matches."""
    return Array.of(_split(_single("regexp_split_to_array", pattern, flags, text.isascii()), text))


@_declare("regexp_split_to_table(text, text, text=) -> setof text")
def regexp_split_to_table(text: str, pattern: str, flags: str) -> Iterable[tuple[str]]:
    """A row for each piece between the matches."""
    return zip(_split(_single("regexp_split_to_table", pattern, flags, text.isascii()), text))
