"""Each SQL type as Python sees it, and what Python may give back."""

from collections import Counter, defaultdict, deque
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import product
from uuid import UUID

import pytest

from ivm.errors import SqlError
from ivm.python import state
from ivm.python.values import row_class
from tests.support.compare import outcome

ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
# A type, a value's text, the Python value, and the Arrow type.
VALUES = [
    ("bool", "t", True, "bool"),
    ("int2", "-32768", -32768, "int16"),
    ("int4", "7", 7, "int32"),
    ("int8", "9223372036854775807", 2**63 - 1, "int64"),
    ("float4", "1.5", 1.5, "float"),
    ("float8", "-Infinity", float("-inf"), "double"),
    ("numeric", "-12.50", Decimal("-12.50"), "decimal128(19, 2)"),
    ("numeric", "1" * 30 + ".5", Decimal("1" * 30 + ".5"), "decimal128(31, 1)"),
    ("numeric", "NaN", Decimal("NaN"), None),
    ("text", "żółw 🐢", "żółw 🐢", "string"),
    ("varchar", "", "", "string"),
    ("bytea", r"\x00ff", b"\0\xff", "binary"),
    ("uuid", ID, UUID(ID), "string"),
    ("date", "1969-12-31", date(1969, 12, 31), "date32[day]"),
    ("date", "infinity", date.max, "date32[day]"),
    ("time", "23:59:59.5", time(23, 59, 59, 500000), "time64[us]"),
    ("timestamp", "2027-01-02 03:04:05.000006", datetime(2027, 1, 2, 3, 4, 5, 6), "timestamp[us]"),
    ("timestamp", "-infinity", datetime.min, "timestamp[us]"),
    ("timestamptz", "2027-01-02 03:00:00+00", datetime(2027, 1, 2, 3, tzinfo=UTC), "timestamp[us, tz=UTC]"),
    ("interval", "-1 days -02:00:00", timedelta(hours=-26), "duration[us]"),
    ("jsonb", '{"a": [1, 2.5, null, "x"]}', {"a": [1, 2.5, None, "x"]}, "string"),
    ("json", '"a"', "a", "string"),
    ("int4[]", "{1,NULL}", [1, None], "list<item: int32>"),
    ("int4[]", "{{1,2},{3,4}}", [[1, 2], [3, 4]], None),
    ("text[]", "{}", [], "list<item: string>"),
    ("date[]", "{2027-01-02}", [date(2027, 1, 2)], "list<item: date32[day]>"),
    ("mood", "sad", "sad", "string"),
    (
        "pair",
        "(1,1.50)",
        row_class(("n", "x"))((1, Decimal("1.50"))),
        "struct<n: int32, x: decimal128(19, 2)>",
    ),
    ("MAP<int, date>", '{"1": "2027-01-02"}', {1: date(2027, 1, 2)}, "string"),
]
VECTORIZED = "import tidewell\n@tidewell.vectorized\n"


def test_each_type_is_a_natural_value_and_comes_back_unchanged(db, define):
    db.execute(
        "CREATE TYPE mood AS ENUM ('glad', 'sad'); CREATE TABLE pair (n int, x numeric); SET timezone = UTC"
    )
    for type in {each[0] for each in VALUES}:
        db.execute(f'CREATE SCHEMA "{type}"; SET search_path = "{type}", public')
        define(f"shown(x {type}) RETURNS text", "shown = repr")
        define(f"same(x {type}) RETURNS {type}", "def same(x): return x")
        define(f"arrow(x {type}) RETURNS text", f"{VECTORIZED}def arrow(x): return [str(x.type)] * len(x)")
        define(f"all_same(x {type}) RETURNS {type}", f"{VECTORIZED}def all_same(x): return x")
    for (type, text, value, arrow), rows in product(VALUES, (2, 60)):
        db.execute(f'SET search_path = "{type}", public')
        column = f"SELECT CASE WHEN n % 2 = 0 THEN '{text}'::{type} END x FROM generate_series(1, {rows}) n"
        got = outcome(db, f"SELECT shown(x), same(x) FROM ({column}) t")
        assert Counter(got.rows) == {(repr(value), text): rows // 2, ("None", None): rows // 2}, (type, got)
        if arrow:
            got = outcome(db, f"SELECT arrow(x), all_same(x) FROM ({column}) t")
            assert Counter(got.rows) == {(arrow, text): rows // 2, (arrow, None): rows // 2}, (type, got)


# A type, a Python expression, and the result's text or a SQLSTATE in a tuple.
RESULTS = [
    ("int4", "2.0", "2"),
    ("int4", "numpy.int64(3)", "3"),
    ("int4", "'12'", "12"),
    ("int4", "2.5", ("42804",)),
    ("int4", "2 ** 31", ("22003",)),
    ("int8", "-2 ** 70", ("22003",)),
    ("int4", "'x'", ("22P02",)),
    ("float8", "2 ** 60 + 1", "1.152921504606847e+18"),
    ("float8", "10 ** 400", ("22003",)),
    ("float4", "1e39", ("22003",)),
    ("numeric", "0.1", "0.1"),
    ("numeric", "decimal.Decimal('1E+3')", "1000"),
    ("bool", "numpy.bool_(1)", "t"),
    ("bool", "1", ("42804",)),
    ("text", "5", ("42804",)),
    ("text", "'a\\0b'", ("22021",)),
    ("text", "'\\ud800'", ("22021",)),
    ("timestamptz", "datetime.datetime.fromisoformat('2027-01-01T12:00+02:00')", "2027-01-01 10:00:00+00"),
    ("timestamp", "datetime.date(2027, 1, 1)", "2027-01-01 00:00:00"),
    ("timestamp", "datetime.datetime.fromisoformat('2027-01-01T12:00+02:00')", "2027-01-01 10:00:00"),
    ("timestamptz", "datetime.datetime(1, 2, 3)", "0001-02-03 00:00:00+00"),
    ("interval", "'1 year'", "1 year"),
    ("jsonb", "{'b': decimal.Decimal('1.50'), 'a': numpy.arange(2)}", '{"a": [0, 1], "b": 1.50}'),
    ("jsonb", "object()", ("42804",)),
    ("float8[]", "numpy.eye(2)", "{{1,0},{0,1}}"),
    ("int4[]", "[[1], [2, 3]]", ("2202E",)),
    ("int4[]", "7", ("42804",)),
]


@pytest.mark.parametrize("rows", [1, 30])
def test_a_result_is_converted_or_refused(db, define, rows):
    db.execute("SET timezone = UTC")
    for place, (type, python, want) in enumerate(RESULTS):
        define(
            f"f{place}() RETURNS {type}", f"import datetime, decimal, numpy\ndef f{place}(): return {python}"
        )
        got = outcome(db, f"SELECT f{place}() FROM generate_series(1, {rows})")
        assert ((got.sqlstate,) if got.sqlstate else got.rows) == (
            want if isinstance(want, tuple) else ((want,),) * rows
        ), (type, python, got)


def test_a_value_that_python_cannot_hold_is_its_rows_error(db, define):
    define("yr(d date) RETURNS int IMMUTABLE", "def yr(d): return d.year")
    db.execute("""CREATE TABLE t AS SELECT unnest('{2027-01-01, 0044-03-15 BC, 2028-01-01}'::date[]) d;
        CREATE MATERIALIZED VIEW v WITH (on_error = 'skip') AS SELECT yr(d) FROM t""")
    assert sorted(db.execute("TABLE v")) == [(2027,), (2028,)]
    assert outcome(db, "SELECT yr(d) FROM t").message == 'date "0044-03-15 BC" is out of range for Python'


def test_state_comes_back_with_its_types():
    value = {
        (1, "a"): [{Decimal("1.50")}, frozenset([date.max]), 2**80, -0.0, b"x", None, UUID(ID)],
        "times": (datetime(2027, 1, 1, tzinfo=UTC), datetime.min, time(1), timedelta(-1, 2, 3)),
        "boxes": [Counter("aab"), defaultdict(list, a=[1]), deque([1], 3), row_class(("n",))((1,))],
    }
    assert repr(state.unpack(state.pack(value))) == repr(value)


def test_state_that_is_not_data_is_refused():
    (cycle := []).append(cycle)
    for value in (object(), print, cycle, defaultdict(lambda: 1), "\ud800"):
        with pytest.raises(SqlError, match="cannot store"):
            state.pack({"x": value})
