"""Splitting COPY's input. Good input is checked against plain Python; PostgreSQL judges the rest."""

import csv
import io
import random
import re
import struct

import pytest

from wire import copy_input
from wire.copy_format import BINARY_HEADER, BINARY_TRAILER, Dialect
from wire.copy_input import CopyFault, CopyInput, field_values

TEXT, CSV = Dialect(False, ord("\t"), b"\\N"), Dialect(True, ord(","), b"")
NOISE = [
    b"a",
    b"bc",
    b"1",
    b",",
    b"\t",
    b"\n",
    b"\n",
    b"\r",
    b"\r\n",
    b"\\",
    b"\\.",
    b"\\N",
    b'"',
    b"\\x",
    b"\0\2",
]
LETTERS = dict(zip(b"bfnrtv", b"\b\f\n\r\t\v", strict=True))


def read(data, dialect, width, cuts=(), header="none"):
    """The rows, and the fault's message and line if there is one."""
    splitter, rows = CopyInput([f"c{place}" for place in range(width)], dialect, header), []
    bounds = [0, *sorted(cuts), len(data)]
    try:
        for place in range(1, len(bounds)):
            found = splitter.feed([data[bounds[place - 1] : bounds[place]]], place == len(bounds) - 1)
            if found is not None:
                rows += zip(
                    *(field_values(each, found.split.count) for each in found.split.columns), strict=True
                )
                if found.fault:
                    raise found.fault
    except CopyFault as fault:
        return rows, (fault.message, fault.line)
    return rows, None


def model_text_field(field):
    def unescape(match):
        octal, hexadecimal, other = match.groups()
        code = (
            int(octal, 8)
            if octal
            else int(hexadecimal, 16)
            if hexadecimal
            else LETTERS.get(other[0], other[0])
        )
        return bytes([code % 256])

    return (
        None if field == b"\\N" else re.sub(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))", unescape, field)
    )


def random_cuts(rng, data):
    return [rng.randint(0, len(data)) for _ in range(rng.randrange(6))]


def sizes(rng):
    """Many small inputs, and one that is large enough to be split without the GIL."""
    return [*((rng.randrange(6), rng.randint(1, 3)) for _ in range(400)), (12_000, 3)]


def test_text_fields_are_decoded_as_the_model_decodes_them():
    rng = random.Random(5)
    pieces = [
        b"a",
        b"7",
        b"f",
        b".",
        b"\\N",
        b"\\\\",
        b"\\n",
        b"\\v",
        b"\\1",
        b"\\777",
        b"\\x",
        b"\\xA",
        b"\\q",
    ]
    for count, width in sizes(rng):
        rows = [
            [b"".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(width)] for _ in range(count)
        ]
        newline = rng.choice((b"\n", b"\r", b"\r\n"))
        data = b"".join(b"\t".join(row) + newline for row in rows)
        want = [tuple(map(model_text_field, row)) for row in rows]
        assert read(data, TEXT, width, random_cuts(rng, data)) == (want, None), data


def test_csv_is_read_as_pythons_module_wrote_it():
    rng = random.Random(6)
    for count, width in sizes(rng):
        rows = [
            ["".join(rng.choices('ab,"\n\r\\ ', k=rng.randint(1, 4))) for _ in range(width)]
            for _ in range(count)
        ]
        output = io.StringIO()
        csv.writer(output, quoting=rng.choice((csv.QUOTE_ALL, csv.QUOTE_MINIMAL))).writerows(rows)
        data, want = output.getvalue().encode(), [tuple(field.encode() for field in row) for row in rows]
        assert read(data, CSV, width, random_cuts(rng, data)) == (want, None), data


def binary(rows):
    def field(value):
        return struct.pack("!i", -1 if value is None else len(value)) + (value or b"")

    return (
        BINARY_HEADER
        + b"".join(struct.pack("!h", len(row)) + b"".join(map(field, row)) for row in rows)
        + BINARY_TRAILER
    )


def test_binary_rows_come_back_as_they_were_packed():
    rng = random.Random(7)
    for count, width in sizes(rng):
        rows = [
            tuple(rng.choice((None, rng.randbytes(rng.randrange(5)))) for _ in range(width))
            for _ in range(count)
        ]
        data = binary(rows)
        assert read(data, None, width, random_cuts(rng, data)) == (rows, None)


@pytest.mark.parametrize("dialect", [TEXT, CSV, CSV._replace(escape=ord("\\")), None])
def test_where_bad_input_is_cut_makes_no_difference(dialect):
    rng = random.Random(8)
    for _ in range(2000):
        width, header = rng.randint(1, 2), rng.choice(("none", "present")) if dialect else "none"
        data = b"".join(rng.choices(NOISE, k=rng.randrange(12)))
        if dialect is None:
            whole = binary([(b"ab",) * width, (None,) * width])
            data = whole[: rng.randint(0, len(whole) - 2)] + data
        whole = read(data, dialect, width, (), header)
        assert read(data, dialect, width, random_cuts(rng, data), header) == whole, data


def test_an_endless_row_is_refused(monkeypatch):
    monkeypatch.setattr(copy_input, "MAX_ROW_BYTES", 100)
    rows, fault = read(b'a\n"' + b"x" * 500, CSV, 1, range(0, 500, 10))
    assert (rows, fault) == ([(b"a",)], ("COPY row is longer than the limit of 100 bytes", 2))
