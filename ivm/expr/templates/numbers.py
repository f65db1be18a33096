"""Numbers by template, with the C locale's signs, point and separator."""

import math
from decimal import Decimal
from functools import lru_cache

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.registry import implementation
from ivm.expr.templates.tokens import Tokenizer, ordinal_suffix, roman
from ivm.types import INT4, NUMERIC, definition
from ivm.types.base import out_of_range
from ivm.types.numeric import EXACT, rescale, to_text

_DIGITS, _POINTS, _SEPARATORS = ("9", "0"), (".", "D"), (",", "G")
_SIGNS = {"MI": "-", "PL": "+", "SG": "+-"}
_ROMAN_WIDTH = 15
_POWER_SCALE = 16  # Of a negative power of ten, as numeric computes it.
# What may not have come before each pattern.
_CONFLICTS = {
    **dict.fromkeys(_DIGITS, ("PR",)),
    **dict.fromkeys(_POINTS, (*_POINTS, "V")),
    **dict.fromkeys(_SIGNS, ("S",)),
    "S": ("S", "PR", *_SIGNS),
    "PR": ("S", *_SIGNS),
    "V": _POINTS,
    "EEEE": ("B", "FM", "S", "PR", "RN", "V", *_SIGNS),
}
_tokenize = Tokenizer([*_CONFLICTS, *_SEPARATORS, "B", "C", "FM", "L", "RN", "SP", "TH"], modifiers=False)


class Template:
    def __init__(self, text: str) -> None:
        self._tokens = list(_tokenize(text))
        self.has: set[str] = set()
        self._whole = self.scale = self._shift = 0  # Digits before the point, after it, and after V.
        self._first_zero: int | None = None
        self._last_zero = 0
        self._digits_before_sign = 0
        for token in self._tokens:
            if token.pattern:
                self._add(token.pattern)
        self.fills = "FM" not in self.has

    @property
    def has_point(self) -> bool:
        return not self.has.isdisjoint(_POINTS)

    def _add(self, pattern: str) -> None:
        if clashes := self.has.intersection((*_CONFLICTS.get(pattern, ()), "EEEE")):
            raise SqlError(SqlState.SYNTAX_ERROR, f'cannot use "{pattern}" after "{min(clashes)}"')
        self.has.add(pattern)
        if pattern == "S":
            self._digits_before_sign = -1 if self.has_point else self._whole
        elif pattern == "9" and "V" in self.has:
            self._shift += 1
        elif pattern in _DIGITS:
            if pattern == "0" and self._first_zero is None and not self.has_point:
                self._first_zero = self._whole
            self.scale += self.has_point
            self._whole += not self.has_point
            if pattern == "0":
                self._last_zero = self._whole + self.scale

    def write_decimal(self, value: Decimal) -> str:
        if "EEEE" in self.has:
            if not value.is_finite():
                return self._no_exponent()
            exponent = value.adjusted() if value else 0
            return f"{rescale(value.scaleb(-exponent, EXACT), self.scale): f}e{exponent:+03}"
        if "RN" in self.has:
            return self._write_roman(implementation("int4(numeric)", (NUMERIC,), INT4).row(value))
        if value.is_finite():
            value = rescale(value.scaleb(self._shift, EXACT), self.scale)
        return self._write(to_text(value), self.scale)

    def write_float(self, precision: int, value: float) -> str:
        """It shows no more decimals than the type's precision allows."""
        if "EEEE" in self.has:
            return f"{value: .{self.scale}e}" if math.isfinite(value) else self._no_exponent()
        if "RN" in self.has:
            return self._write_roman(round(value) if math.isfinite(value) else 0)
        value *= float(f"1e{self._shift}")
        whole = f"{abs(value):.0f}" if math.isfinite(value) else to_text(Decimal(abs(value)))
        scale = max(0, min(self.scale, precision - len(whole)))
        return self._write(f"{value:.{scale}f}" if math.isfinite(value) else to_text(Decimal(value)), scale)

    def _no_exponent(self) -> str:
        return f" {'#' * self._whole}.{'#' * (self.scale + 4)}"

    def _write_roman(self, value: int) -> str:
        numeral = (roman(value) if 0 < value < 4000 else "#" * _ROMAN_WIDTH).rjust(_ROMAN_WIDTH * self.fills)
        texts = {"RN": numeral, "rn": numeral.lower()}
        return "".join(texts.get(token.text, "") if token.pattern else token.text for token in self._tokens)

    def _cells(self, digits: str, scale: int) -> tuple[list[str], int, int | None]:
        """What each digit or point of the template shows, with a space for nothing.

        Also the cell that a leading sign goes before, and the one that a trailing sign follows if FM drops
        the zeros after it.
        """
        spare = max(0, self._whole + self._shift - len(digits.partition(".")[0]))
        blanks = spare if self._first_zero is None else min(spare, self._first_zero)
        cells, last = list(" " * blanks + "0" * (spare - blanks) + digits), None
        if not self.fills and self.has_point and "." in digits:
            last = min(max(spare + len(digits.rstrip("0")) - 1, self._last_zero), len(cells) - 1)
            cells[last + 1 :] = " " * (len(cells) - last - 1)
        if digits[0] == "0" and scale and self._first_zero is None and not (last and cells[last] == "."):
            cells[spare] = " "
            blanks += 1
        return cells, blanks, last

    def _write(self, number: str, scale: int) -> str:
        sign, digits = "-" if number[0] == "-" else "+", number.lstrip("-")
        whole = self._whole + self._shift
        if len(digits.partition(".")[0]) > whole:
            digits = "#" * whole + "." + "#" * scale
        cells, first, last = self._cells(digits, scale)
        opening, closing = self._sign_texts(sign)
        if last is None:
            last = whole + scale + self.has_point - 1
        parts, place, after_digit = [], 0, False
        for token in self._tokens:
            pattern, text = token.pattern, ""
            if pattern in _DIGITS or pattern in _POINTS:
                parts.append(opening * (place == first))
                if place >= len(cells):
                    if self.fills or "." not in digits:
                        break
                    cells.append(" ")
                text, after_digit = cells[place], cells[place] not in " ."
                text = text.strip(" " * (not self.fills)) + closing * (place == last)
                place += 1
            elif pattern in _SEPARATORS:
                text = "," if after_digit else " " * self.fills
            elif pattern in _SIGNS:
                text = sign if sign in _SIGNS[pattern] else " " * self.fills
            elif pattern == "TH" and not (sign == "-" or self.has_point or digits[0] == "#"):
                if not digits.isdigit():
                    raise SqlError(SqlState.INVALID_TEXT_REPRESENTATION, f'"{digits}" is not a number')
                text = ordinal_suffix(digits, token.text)
            elif pattern in ("", "L"):
                text = " " if pattern else token.text
            parts.append(text)
        return "".join(parts)

    def _sign_texts(self, sign: str) -> tuple[str, str]:
        """What goes just before the digits, and just after them."""
        if "S" in self.has:
            return (sign, "") if 0 <= self._digits_before_sign < self._whole + self._shift else ("", sign)
        if not self.has.isdisjoint(("MI", "SG")):
            return "", ""
        if "PR" in self.has:
            return ("<", ">") if sign == "-" else (" " * self.fills,) * 2
        return "-" if sign == "-" else " " * self.fills, ""

    def read(self, text: str) -> Decimal:
        if not self.has.isdisjoint(("RN", "EEEE")):
            raise unsupported(f'"{"RN" if "RN" in self.has else "EEEE"}" for input')
        reader = _Reader(self, text)
        for token in self._tokens:
            if reader.ahead():
                reader.take(token.pattern)
        value: Decimal = definition(NUMERIC).parse((reader.sign or " ") + reader.digits.rstrip("."), Locale())
        if value and value.adjusted() >= self._whole + self._shift:
            raise out_of_range("numeric field overflow")
        if self._shift:
            return rescale(value.scaleb(-self._shift, EXACT), max(_POWER_SCALE, self._shift))
        return value


class _Reader:
    def __init__(self, template: Template, text: str) -> None:
        self._template, self._text, self._at = template, text, 0
        self.sign = self.digits = ""

    def ahead(self, distance: int = 0) -> str:
        return self._text[self._at + distance : self._at + distance + 1]

    def _skip_words(self, count: int) -> None:
        for _ in range(count):
            self._at += self.ahead() not in "0123456789.,+-"

    def take(self, pattern: str) -> None:
        template, char = self._template, self.ahead()
        if pattern in _DIGITS or pattern in _POINTS:
            self._take_digit(pattern in _DIGITS)
        elif pattern in _SEPARATORS:
            self._at += char == "," and template.fills
        elif pattern in _SIGNS and char in _SIGNS[pattern]:
            self.sign, self._at = char, self._at + 1
        elif pattern in _SIGNS or pattern == "L":
            self._skip_words(1)
        elif pattern == "TH" and not template.has_point:
            self._skip_words(2)
        else:
            self._at += not pattern

    def _take_digit(self, may_be_signed: bool) -> None:
        template, has = self._template, self._template.has
        self._at += self.ahead() == " "
        if may_be_signed and not self.sign and not self.digits.strip("."):
            self.sign = {"-": "-", "+": "+", "<": "-" * ("PR" in has)}.get(self.ahead(), "")
            self._at += bool(self.sign)
        char, (_, point, decimals) = self.ahead(), self.digits.partition(".")
        is_digit = "0" <= char <= "9"
        full = is_digit and bool(point) and len(decimals) == template.scale
        taken = not full and (is_digit or (char == "." and template.has_point and not point))
        self.digits += char * taken
        if not self.sign and not full and self.digits.strip("."):
            if taken and "S" in has and self.ahead(1) in ("+", "-"):
                self.sign, self._at = self.ahead(1), self._at + 1
            elif not has.isdisjoint(_SIGNS) and char in ("+", "-"):
                self.sign = char
        self._at += 1


template = lru_cache(maxsize=256)(Template)
