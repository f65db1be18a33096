"""The narrowest type that holds every text of a column, without changing what any says."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pyarrow as pa

from ivm.types import BOOL, DATE, INT8, NUMERIC, TEXT, TIME, TIMESTAMP, TIMESTAMPTZ, UUID, SqlType
from server.connectors.formats.cells import Cells, matching

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/](\d\d|\d{4})|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?\.?[- /]{_MONTH}[- /](\d\d|\d{{4}})|{_MONTH} \d\d?,? \d{{4}})"
)
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
_MOMENT = rf"{_DATE}((,? |T){_CLOCK})?"
# A code with a zero or a plus sign in front is no number.
_SIGN, _GROUP = r"[-\x{2212}]?", r"[., '\x{2019}\x{A0}\x{202F}]"
_WHOLE = rf"{_SIGN}(0|[1-9]\d*|[1-9]\d{{0,2}}({_GROUP}\d{{2,3}})*{_GROUP}\d{{3}})"
_SHAPES = {
    BOOL: "true|false",
    INT8: rf"{_SIGN}(0|[1-9]\d*|[1-9]\d{{0,2}}({_GROUP}\d{{3}})+)",
    NUMERIC: rf"({_WHOLE}([.,]\d+)?|{_SIGN}[.,]\d+)(e[-+]\d\d?\d?)?|nan|-?inf(inity)?",
    DATE: _DATE,
    TIMESTAMP: _MOMENT,
    TIMESTAMPTZ: rf"{_MOMENT}( ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?))?",
    TIME: _CLOCK,
    UUID: r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}
_SAMPLE = 50
WRITTEN_AS_STRINGS = (DATE, TIMESTAMP, TIMESTAMPTZ, TIME, UUID)


class Guess:
    def __init__(self, candidates: Sequence[SqlType] = tuple(_SHAPES)) -> None:
        self.candidates = list(candidates)
        self.has_values = False
        self._misfit: str | None = None

    @property
    def misfit(self) -> str | None:
        return None if self.candidates else self._misfit

    @property
    def type(self) -> SqlType:
        return self.candidates[0] if self.candidates and self.has_values else TEXT

    def by_shape(self, texts: pa.Array) -> None:
        texts = texts.drop_null()
        for candidate in list(self.candidates) if len(texts) else ():
            pattern = f"(?i)^({_SHAPES[candidate]})$"
            fits = matching(texts[:_SAMPLE], pattern)
            if fits.mean() >= 0.5 and (fits := matching(texts, pattern)).all():
                continue
            self.candidates.remove(candidate)
            if fits.mean() >= 0.5:
                self._misfit = f'it has "{texts[int(fits.argmin())].as_py()[:_SAMPLE]}"'
        self.has_values |= len(texts) > 0

    def by_reading(self, read: Callable[[SqlType], Cells]) -> None:
        """A later candidate with the same shape holds whatever an earlier one does."""
        while self.candidates and (failures := read(self.candidates[0]).failures):
            self._misfit = next(iter(failures.values()))
            del self.candidates[0]
