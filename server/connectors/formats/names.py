"""Matching outside names to columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence

_SEPARATORS = re.compile(r"[\W_]+")


def simplified(name: str) -> str:
    """ "Order ID" gives order_id."""
    return _SEPARATORS.sub("_", unicodedata.normalize("NFC", name).lower()).strip("_")


class Names:
    """A name matches exactly or in another letter case. A heading may also be spaced in another way."""

    def __init__(self, names: Sequence[str], *, headings: bool = False) -> None:
        self._forms: list[Callable[[str], str]] = [str, str.casefold]
        if headings:
            self._forms.append(lambda name: simplified(name).replace("_", "") or name)
        self._places = [
            {form(name): place for place, name in reversed(list(enumerate(names)))} for form in self._forms
        ]

    def place(self, name: str) -> int:
        """Or -1."""
        for form, places in zip(self._forms, self._places, strict=True):
            if (place := places.get(form(name))) is not None:
                return place
        return -1
