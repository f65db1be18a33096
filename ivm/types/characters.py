"""Letter case and the classes of characters, as in the C.UTF-8 locale. Case maps one character to one."""

import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.types.buffers import string_parts

_PLANES_IN_USE = 4
_POINTS = frozenset(
    (*range(10, 37), 84, 91, 103, 107, 118, 122, 129, 130, 132)
)  # Combining classes of vowels.


def is_ascii(texts: pa.Array) -> bool:
    return bool(string_parts(texts)[1].max(initial=0) < 128)


def lower_column(texts: pa.Array) -> pa.Array:
    return pc.ascii_lower(texts) if is_ascii(texts) else pc.utf8_lower(texts)


def upper_column(texts: pa.Array) -> pa.Array:
    if is_ascii(texts):
        return pc.ascii_upper(texts)
    # Arrow would change the sharp s, so it hides as NUL, which no text holds.
    return pc.replace_substring(pc.utf8_upper(pc.replace_substring(texts, "ß", "\0")), "\0", "ß")


@cache
def case_tables() -> tuple[dict[int, int], dict[int, int]]:
    """To lower case and to upper case. They are read off the column forms, so that the two always agree."""
    codes = np.r_[1:0xD800, 0xE000:0x20000].astype("<u4")
    every = pa.array([codes.tobytes().decode("utf-32-le")], pa.large_string())
    tables = []
    for convert in (lower_column, upper_column):
        mapped = np.frombuffer(convert(every)[0].as_py().encode("utf-32-le"), codes.dtype)
        changed = mapped != codes
        tables.append(dict(zip(codes[changed].tolist(), mapped[changed].tolist(), strict=True)))
    return tables[0], tables[1]


def lower(text: str) -> str:
    return text.lower() if text.isascii() else text.translate(case_tables()[0])


def upper(text: str) -> str:
    return text.upper() if text.isascii() else text.translate(case_tables()[1])


def is_alphanumeric(char: str) -> bool:
    """Marks that serve as vowels count, and accents do not."""
    if char.isalpha() or char.isdecimal():
        return True
    category = unicodedata.category(char)
    if category == "Mn":
        place = unicodedata.combining(char)
        return place in _POINTS or (place == 0 and "\u0900" <= char < "\ufe00")
    return category in ("Mc", "Nl") or char.isupper() or char.islower()


def _is_space(char: str) -> bool:
    return char.isspace() and char not in "\x85\xa0\u2007\u202f"


def _is_printable(char: str) -> bool:
    return unicodedata.category(char) not in ("Cc", "Cn", "Cs", "Zl", "Zp")


def _is_graphic(char: str) -> bool:
    return _is_printable(char) and not _is_space(char)


_TESTS = {
    **dict.fromkeys(("alpha", "alnum", "word"), is_alphanumeric),
    "upper": lambda char: char.isupper() or char.istitle(),
    "lower": lambda char: char.islower() or (char.istitle() and upper(char) != char),
    "space": _is_space,
    "print": _is_printable,
    "graph": _is_graphic,
    "punct": lambda char: _is_graphic(char) and not is_alphanumeric(char),
}


@cache
def beyond_ascii(name: str) -> list[tuple[int, int]]:
    """The inclusive ranges of code points that a POSIX class has above 127."""
    if name not in _TESTS:
        return []
    members = [False, *map(_TESTS[name], map(chr, range(128, _PLANES_IN_USE << 16))), False]
    edges = (np.flatnonzero(np.diff(members)) + 128).tolist()
    return [(first, end - 1) for first, end in zip(edges[::2], edges[1::2], strict=True)]
