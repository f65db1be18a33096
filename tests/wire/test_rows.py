"""Assembling row messages, against plain Python."""

import random
import struct

import pyarrow as pa
import pytest

from tests.support.raw import message
from wire.copy_format import Dialect
from wire.kernel.rows import binary_copy_rows, data_rows, text_copy_rows

PIECES = [b"a", b"bc", b",", b"\t", b"\n", b"\r", b"\\", b".", b"N", b'"', b"'", b"\b\f\v", "é".encode()]
ESCAPES = dict(zip(b"\b\f\n\r\t\v\\", b"bfnrtv\\", strict=True))
DIALECTS = [
    Dialect(False, ord("\t"), b"\\N"),
    Dialect(False, ord(","), b""),
    Dialect(True, ord(","), b""),
    Dialect(True, ord("\t"), b"N", ord("'"), ord("\\"), frozenset({1})),
]


def model_counted(kind, row):
    fields = (
        struct.pack("!i", -1) if value is None else struct.pack("!i", len(value)) + value for value in row
    )
    return message(kind, struct.pack("!h", len(row)) + b"".join(fields))


def model_field(value, place, width, dialect):
    if value is None:
        return dialect.null
    if not dialect.csv:
        escapes = {dialect.delimiter: dialect.delimiter, **ESCAPES}
        return b"".join(bytes([92, escapes[byte]] if byte in escapes else [byte]) for byte in value)
    special = set(value) & {dialect.delimiter, dialect.quote, 10, 13}
    if not (
        special or place in dialect.force_quote or value == dialect.null or (width, value) == (1, b"\\.")
    ):
        return value
    inner = (bytes([dialect.escape] * (byte in (dialect.quote, dialect.escape)) + [byte]) for byte in value)
    return bytes([dialect.quote]) + b"".join(inner) + bytes([dialect.quote])


def model_line(row, dialect):
    fields = (model_field(value, place, len(row), dialect) for place, value in enumerate(row))
    return message("d", bytes([dialect.delimiter]).join(fields) + b"\n")


def as_fields(rng, values):
    """In any of the forms that a column may take."""
    if rng.random() < 0.5:
        return [value.decode() if value is not None and rng.random() < 0.5 else value for value in values]
    skipped = rng.randrange(11)
    return *pa.array([b"x"] * skipped + values, pa.large_binary()).buffers(), skipped


def test_an_int_is_sent_as_its_digits():
    numbers = [0, -1, 1 << 62, -(1 << 63), *range(1000, 1100)]
    want = b"".join(model_counted("D", [b"%d" % number]) for number in numbers)
    assert data_rows([numbers], len(numbers)) == want


def test_rows_are_assembled_as_the_model_assembles_them():
    rng = random.Random(4)
    for count in [*(rng.randrange(12) for _ in range(300)), 5000]:
        width, dialect = rng.randrange(4) if count < 12 else 3, rng.choice(DIALECTS)
        rows = [
            [
                None if rng.random() < 0.2 else b"".join(rng.choices(PIECES, k=rng.randrange(4)))
                for _ in range(width)
            ]
            for _ in range(count)
        ]
        columns = [as_fields(rng, [row[place] for row in rows]) for place in range(width)]
        assert data_rows(columns, count) == b"".join(model_counted("D", row) for row in rows)
        assert binary_copy_rows(columns, count) == b"".join(model_counted("d", row) for row in rows)
        assert text_copy_rows(columns, count, dialect) == b"".join(model_line(row, dialect) for row in rows)


@pytest.mark.parametrize(
    "column",
    [
        [b"a"],
        (None, struct.pack("2q", 0, 1), b"a", 0),
        (None, struct.pack("3q", 0, 1, 2), b"a", 0),
        (None, struct.pack("3q", 0, 1, 0), b"a", 0),
        (b"", struct.pack("3q", 0, 1, 1), b"a", 0),
    ],
)
def test_a_column_that_lacks_its_two_rows_is_refused(column):
    with pytest.raises(ValueError):
        data_rows([column], 2)
