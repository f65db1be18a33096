"""Numbers and dates as people write them, respelled as PostgreSQL reads them.

1,234 and 01/02/2024 can be read in two ways. An option settles that, or else the other values of the column,
or else those of the other columns. Nothing is guessed.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import Mask
from ivm.environment import Locale
from ivm.types import TypeDefinition
from server.connectors.formats.cells import Cells, matching, parsed, refused, without
from storage.kinds import Kind

_NOTHING = r"(?i)^(|null|\\N|#?n/a|na|none|-)$"
_GAPS = r" '’\x{A0}\x{202F}"  # noqa: RUF001
_DATE = r"^([0-9]{1,2})[-/.] ?([0-9]{1,2})[-/.] ?([0-9]{4}|[0-9]{2})\b,?"
_ABOVE_TWELVE = "(1[3-9]|[23][0-9])"
_INTEGERS = (Kind.INT16, Kind.INT32, Kind.INT64)


def _number(mark: str, group: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}([{group}{_GAPS}][0-9]{{2,3}})*[{group}{_GAPS}][0-9]{{3}}"
    return f"^[-+−]?(({grouped}|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$"  # noqa: RUF001


def trimmed(texts: pa.Array) -> pa.Array:
    """With NULL for the ways in which people say that there is no value."""
    texts = pc.utf8_trim_whitespace(texts)
    return without(texts, matching(texts, _NOTHING))


@dataclass(frozen=True, slots=True)
class Question:
    """Which of two conventions a column follows."""

    option: str
    answers: tuple[str, str]

    def fits(self, texts: pa.Array) -> tuple[Mask, Mask, Mask]:
        """The texts that only the first can read, only the second, and both but differently."""
        raise NotImplementedError

    def respelled(self, texts: pa.Array, answer: str) -> pa.Array:
        raise NotImplementedError


class _DecimalMark(Question):
    def fits(self, texts: pa.Array) -> tuple[Mask, Mask, Mask]:
        point, comma = matching(texts, _number(".", ",")), matching(texts, _number(",", "."))
        return point & ~comma, comma & ~point, point & comma & matching(texts, "[.,]")

    def respelled(self, texts: pa.Array, answer: str) -> pa.Array:
        group = "," if answer == "." else "."
        plain = pc.replace_substring_regex(texts, f"[{group}{_GAPS}]", "")
        plain = pc.replace_substring(pc.replace_substring(plain, answer, "."), "\N{MINUS SIGN}", "-")
        return pc.if_else(pc.match_substring_regex(texts, _number(answer, group)), plain, texts)


class _DateOrder(Question):
    def fits(self, texts: pa.Array) -> tuple[Mask, Mask, Mask]:
        dates = matching(texts, _DATE)
        if not dates.any():
            return dates, dates, dates
        months_first = dates & matching(texts, f"^[0-9]+[-/.] ?{_ABOVE_TWELVE}")
        days_first = dates & matching(texts, rf"^({_ABOVE_TWELVE}|[0-9]+\.)") & ~months_first
        alike = matching(texts, "^(" + "|".join(rf"0?{n}[-/]0?{n}\b" for n in range(1, 13)) + ")")
        return days_first, months_first, dates & ~days_first & ~months_first & ~alike

    def respelled(self, texts: pa.Array, answer: str) -> pa.Array:
        if answer == "ymd":
            return pc.replace_substring_regex(texts, r"^([0-9]{2})[-/.]([0-9]+)[-/.]", r"20\1-\2-")
        # As in PostgreSQL, a year of two digits is one of 1970 to 2069.
        for century, digits in (("19", "[7-9][0-9]"), ("20", "[0-6][0-9]")):
            short_year = rf"^([0-9]{{1,2}}[-/.] ?[0-9]{{1,2}}[-/.] ?)({digits})\b"
            texts = pc.replace_substring_regex(texts, short_year, rf"\1{century}\2")
        return pc.replace_substring_regex(texts, _DATE, r"\3-\2-\1" if answer == "dmy" else r"\3-\1-\2")


DECIMAL_MARK: Question = _DecimalMark("csv.decimal-separator", (".", ","))
DATE_ORDER: Question = _DateOrder("csv.date-order", ("dmy", "mdy"))


def question_for(form: TypeDefinition) -> Question | None:
    if form.name in ("date", "timestamp", "timestamptz"):
        return DATE_ORDER
    return DECIMAL_MARK if form.category == "N" else None


class Conventions:
    """Those of one file, or one topic. A column is known by its place."""

    def __init__(self, given: dict[Question, str], *, expects_points: bool) -> None:
        self._given = given
        self._expects_points = expects_points  # Whether 1.234 is taken as it stands, unless commas are seen.
        self._seen: dict[Question, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._doubts: dict[tuple[Question, int], str] = {}

    def observe(self, texts: pa.Array, place: int, question: Question) -> None:
        if question in self._given:
            return
        texts = pc.utf8_trim_whitespace(texts)
        *telling, doubtful = self._fits(texts, question)
        for answer, mask in zip(question.answers, telling, strict=True):
            if mask.any():
                self._seen[question][place].add(answer)
        if doubtful.any():
            self._doubts.setdefault((question, place), texts[int(doubtful.argmax())].as_py())

    def _fits(self, texts: pa.Array, question: Question) -> tuple[Mask, Mask, Mask]:
        first, second, doubtful = question.fits(texts)
        if question is DECIMAL_MARK and self._expects_points and doubtful.any():
            doubtful = doubtful & matching(texts, ",")
        return first, second, doubtful

    def answer(self, place: int, question: Question) -> str | None:
        columns = self._seen[question]
        seen = columns.get(place) or set().union(*columns.values())
        return self._given.get(question) or (next(iter(seen)) if len(seen) == 1 else None)

    def open_doubt(self) -> tuple[int, str] | None:
        """A column that cannot be read yet, and why."""
        for (question, place), text in self._doubts.items():
            if self.answer(place, question) is None:
                return place, f'"{text}" {_two_readings(question)}'
        return None

    def read(self, texts: pa.Array, place: int, form: TypeDefinition, locale: Locale) -> Cells:
        if (form.kind is Kind.TEXT and not form.sort_key) or form.name == "bytea":
            return parsed(texts, form, locale)
        question = question_for(form)
        answer = self.answer(place, question) if question else None
        is_plain = answer != "," or form.kind in _INTEGERS
        if is_plain and (whole := form.parse_column(texts, locale)) is not None:
            return Cells(whole, {})
        if question is None:
            return parsed(texts if form.kind is Kind.TEXT else trimmed(texts), form, locale)
        texts, failures = self._respelled(trimmed(texts), question, answer)
        if form.kind in _INTEGERS:
            texts = pc.replace_substring_regex(texts, r"^([-+]?[0-9]+)\.0*$", r"\1")
        cells = parsed(texts, form, locale)
        return Cells(cells.values, {**cells.failures, **failures})

    def _respelled(self, texts: pa.Array, question: Question, answer: str | None) -> Cells:
        first, second, doubtful = self._fits(texts, question)
        if answer is None:
            texts, failures = refused(texts, doubtful, _two_readings(question))
            one, other = (question.respelled(texts, each) for each in question.answers)
            return Cells(pc.if_else(pa.array(second), other, one), failures)
        contrary = dict(zip(question.answers, (second, first), strict=True)).get(answer, first & second)
        if question is DATE_ORDER and answer == "mdy":  # Points only hint at the order.
            contrary = contrary & matching(texts, f"^{_ABOVE_TWELVE}")
        texts, failures = refused(texts, contrary, f"does not go with '{question.option}' = '{answer}'")
        return Cells(question.respelled(texts, answer), failures)


def _two_readings(question: Question) -> str:
    return "can be read in two ways: set '{}' to '{}' or '{}'".format(question.option, *question.answers)
