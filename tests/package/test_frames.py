import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas
import polars
import pyarrow as pa
import pytest

import tidewell

TEXTS = ["", 'a,"b"\r\n\\.', "\\N"]
EVERY_TYPE = pa.table(
    {
        "id": pa.array(range(4), pa.int16()),
        "big": [-(2**63), 2**63 - 1, 0, None],
        "float": [0.1, float("inf"), 5e-324, None],
        "real": pa.array([0.1, -1e30, 0, None], pa.float32()),
        "money": pa.array([Decimal("1.50"), Decimal("-0.01"), 0, None], pa.decimal128(9, 2)),
        "tiny": pa.array([Decimal("1e-20"), 1, 0, None], pa.decimal128(30, 20)),
        "flag": [True, False, True, None],
        'a "text"': [*TEXTS, None],
        "bytes": [b"", b"\0\xff", b"\\", None],
        "day": [date(1, 1, 1), date(2027, 1, 1), date(9999, 12, 31), None],
        "time": [time(0), time(23, 59, 59, 999999), time(12), None],
        "ts": [datetime(1800, 1, 1), datetime(2027, 1, 1, 0, 0, 0, 1), datetime(1970, 1, 1), None],
        "instant": [datetime(2027, 6, 1, tzinfo=UTC), datetime(1800, 1, 1, tzinfo=UTC), None, None],
        "length": [timedelta(days=400, microseconds=1), timedelta(seconds=-1), timedelta(0), None],
        "texts": [[*TEXTS, "NULL", None], [], ["{}"], None],
        "floats": [[1.5, None], [], [2.0], None],
        "blobs": [[b"\\", None], [], [b""], None],
        "days": [[date(2027, 1, 1)], [], [None], None],
    }
)


def test_every_arrow_type_comes_back_as_it_went_in(db):
    db.execute("SET TIME ZONE 'Europe/Amsterdam'")  # In 1800 its offset had seconds.
    table = db.create_table("t", EVERY_TYPE.slice(0, 1), primary_key="id")
    assert table.insert(EVERY_TYPE.slice(1)) == 3
    assert table.to_arrow().equals(EVERY_TYPE)
    assert table.limit(0).to_arrow().schema == EVERY_TYPE.schema
    assert db.create_table("u", table.to_polars()).to_arrow().equals(EVERY_TYPE)


def test_pandas_and_polars(db):
    frame = pandas.DataFrame(
        {
            "n": [1, None, 3],
            "kind": pandas.Categorical(["a", None, "b"]),
            "at": pandas.to_datetime(["2027-01-01 12:00", None, "2027-01-02 00:00"]).tz_localize(
                "Asia/Tokyo"
            ),
        },
        index=[7, 3, 5],
    )
    table = db.create_table("t", frame)
    expected = frame.reset_index(drop=True).astype({"kind": "str", "at": "datetime64[us, UTC]"})
    pandas.testing.assert_frame_equal(table.to_pandas(), expected)
    assert table.insert(polars.DataFrame({"kind": polars.Series(["c"], dtype=polars.Categorical)})) == 1
    assert polars.DataFrame(table.select("kind"))["kind"].to_list() == ["a", None, "b", "c"]


def test_what_arrow_has_no_exact_type_for(db):
    id = uuid.UUID(int=5)
    table = db.create_table("t", [{"doc": {"a": [1]}, "grid": [[1], [2, 3]]}, {"id": id}])
    assert table.to_list() == [
        {"doc": {"a": [1]}, "grid": [[1], [2, 3]], "id": None},
        {"doc": None, "grid": None, "id": id},
    ]
    assert table.to_arrow().to_pydict()["id"] == [None, str(id)]
    sums = db.sql("SELECT * FROM (VALUES (1.5, 1.5, 1e40), (-20.125, 'NaN', 1)) t (a, b, c)").to_arrow()
    assert sums.schema.types == [pa.decimal128(38, 3), pa.float64(), pa.float64()]
    with pytest.raises(tidewell.Error, match='column "d" has a value that Arrow cannot hold'):
        db.sql("SELECT date 'infinity' AS d").to_arrow()


def test_many_batches_go_in_together_or_not_at_all(db):
    table = db.create_table("t", pa.schema({"n": pa.int64()}), primary_key=["n"])
    with pytest.raises(tidewell.Error, match="duplicate key"):
        table.insert({"n": [*range(40_000), 0]})
    assert table.insert([]) == 0 and table.to_list() == []
    assert table.insert(pa.table({"n": range(40_000)}).to_reader(1000)) == 40_000
    assert table.insert(table.filter(table.n == 0).select(n=table.n - 1)) == 1
    assert table.to_arrow()["n"].to_pylist() == list(range(-1, 40_000))
    with pytest.raises(KeyError), db.transaction():
        db.create_table("only nulls", {"a": [None, None]})
        assert db.table("only nulls").to_list() == [{"a": None}] * 2
        raise KeyError
    with pytest.raises(tidewell.Error, match="does not exist"):
        db.table("only nulls")
