"""What JSON files hold: their objects, and the names and types of those objects' members."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.batches.zset import Ints, Sizes
from ivm.environment import Locale
from ivm.types import BOOL, INT8, JSONB, NUMERIC, SqlType
from ivm.types.json import explained
from ivm.types.json_columns import Objects, split_arrays
from server.connectors.base import Field
from server.connectors.formats.cells import Cells, as_texts, matching
from server.connectors.formats.files import BadFile, File, lines_of
from server.connectors.formats.inference import WRITTEN_AS_STRINGS, Guess
from server.connectors.formats.json_input import Members, Rules, key_text, value_reader

LONGEST_ARRAY = 256 << 20
MOST_KEYS = 1600


def objects_of(file: File) -> Iterator[tuple[pa.Array, Ints, int]]:
    """One a line, or the elements of one array."""
    with file.stream() as stream:
        text = stream.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
        if b"\0" in text[:4]:
            raise BadFile("this is not UTF-8 text, as JSON must be")
        if not text.startswith(b"["):
            yield from lines_of(file)
            return
        text += stream.read(LONGEST_ARRAY)
        if stream.read(1):
            raise BadFile(f"one JSON array of over {LONGEST_ARRAY >> 20} MB: write an object on each line")
    _, items, faults = split_arrays([text], True)
    if faults:
        error = explained(faults[0], text)
        raise BadFile(f"it starts as a JSON array, but is not one: {error.detail or error.message}")
    for start in range(0, len(items), Sizes.batch_rows):
        part = items[start : start + Sizes.batch_rows].fill_null(b"null")
        yield part, np.arange(start + 1, start + 1 + len(part)), start + len(part)


def keys_of(file: File) -> list[str]:
    """In the order in which they first appear, each as it was first spelled."""
    keys: dict[str, str] = {}

    def note(written: bytes) -> int:
        key = key_text(written)
        keys.setdefault(key.casefold(), key)
        if len(keys) > MOST_KEYS:
            raise BadFile(f"its objects have more than {MOST_KEYS} different keys")
        return -1

    objects = Objects(note, (), False)
    for documents, numbers, _ in objects_of(file):
        if faults := objects.split(documents)[1]:
            place = min(faults)
            problem = Members((), ()).split(documents[place : place + 1])[1][0]
            raise BadFile(f"line {numbers[place]} is not one whole JSON object: {problem}")
    return list(keys.values())


def _read(texts: pa.Array, locale: Locale, type: SqlType) -> Cells:
    return value_reader(type, Rules(locale))(texts)


def fields_of(file: File, locale: Locale) -> list[Field]:
    keys = keys_of(file)
    members, nested = Members(keys, [True] * len(keys)), set()
    guesses = [Guess((BOOL, INT8, NUMERIC, *WRITTEN_AS_STRINGS)) for _ in keys]
    for documents, _, _ in objects_of(file):
        for key, guess, column in zip(keys, guesses, members.split(documents)[0], strict=True):
            written = as_texts(column.unique().drop_null()).values
            if matching(written, r"^[\[{]").any():
                nested.add(key)
            if matching(written, r'^"[^"]').any():  # A string of digits is a code, and 01/02/03 is unclear.
                is_iso = not matching(written, r'^"[0-9]{1,2}[-/.]').any()
                guess.candidates = [
                    each for each in guess.candidates if is_iso and each in WRITTEN_AS_STRINGS
                ]
            texts = pc.ascii_trim(written.filter(~matching(written, '^""$')), '"')
            guess.by_shape(pc.replace_substring_regex(texts, r"^(-?[0-9.]+[eE])([0-9])", r"\1+\2"))
            guess.by_reading(partial(_read, texts, locale))
    return [
        Field(key, JSONB if key in nested else each.type) for key, each in zip(keys, guesses, strict=True)
    ]
