import gzip
import tomllib
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SAVED = tomllib.loads(Path(__file__).with_name("saved.toml").read_text())
COLUMNS = "id int, zip text, amount numeric, day date"
ROWS = [
    (1, "01067", Decimal("1234.50"), date(2024, 1, 5)),
    (2000, "90210", Decimal("-7.25"), date(2024, 2, 13)),
]


def test_files_as_people_save_them(command, save, tidewell):
    for name, text in SAVED["same"].items():
        path = save(f"{name}.csv", text)
        tidewell.execute(f"CREATE TABLE old_{name} ({COLUMNS})")
        options = f"connector = 'filesystem', format = 'csv', path = '{path}'"
        tidewell.execute(f"CREATE TABLE source_{name} ({COLUMNS}) WITH ({options})")
        command("load", path)
        command("load", path, "--table", f"old_{name}")
        for table in (name, f"old_{name}", f"source_{name}"):
            assert tidewell.execute(f"SELECT id, zip, amount, day FROM {table}").fetchall() == ROWS, table


def test_an_unclear_file_names_the_option_that_settles_it(command, save, tidewell):
    for name, case in SAVED["unclear"].items():
        path = save(f"{name}.csv", case["text"])
        assert case["message"] in command("load", path, fails=True)
        command("load", path, "--option", case["option"])
        assert [list(map(str, row)) for row in tidewell.execute(f"TABLE {name}")] == case["rows"]


@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_other_encodings_need_their_option(command, save, tidewell, encoding):
    path = save("t.csv", "id,name\n1,Zoë\n".encode(encoding))
    assert "set 'csv.encoding'" in command("load", path, fails=True)
    command("load", path, "--option", f"csv.encoding={encoding}")
    assert tidewell.execute("TABLE t").fetchall() == [(1, "Zoë")]


def test_types_hold_the_whole_file_and_names_are_quoted(command, save, tidewell):
    rows = "".join(f'{n},{n},"two\nlines {"x" * 150}"\n' for n in range(30_000))
    path = save(
        "Order Lines.csv.gz", gzip.compress(f'Order,"Unit ""Price""",note\n{rows}A7,0.5,\n'.encode(), 1)
    )
    output = command("load", path)
    assert 'order       text (it has "A7")\n  unit_price  numeric\n' in output
    assert "Loaded 30,001 rows into order_lines." in output
    assert tidewell.execute("SELECT sum(unit_price), count(note) FROM order_lines").fetchone() == (
        Decimal("449985000.5"),
        30_000,
    )
    command("load", save("a.csv", "a\nb\n"), "--table", 'x"; DROP TABLE order_lines; --%s')
    assert tidewell.execute('TABLE "x""; DROP TABLE order_lines; --%s"').fetchall() == [("b",)]


def test_nothing_is_half_loaded(command, save, tidewell):
    tidewell.execute("CREATE TABLE t (id int PRIMARY KEY, note text, n int DEFAULT 7)")
    for text, message in [
        ("id,note\n1,a\n\nx,b\n", 'row 4: column "id": invalid input syntax for type integer: "x"'),
        ("id,note\n1,a\n2,b,c\n3,d\n", "row 3: expected 2 fields"),
        ('id,note\n1,"a\nb"\n\n1,b\n', "row 4: duplicate key"),
        ('id,note\n1,a\n2,"b\n3,c\n', "quote"),
        ("id,nite\n1,a\n", 'it has "nite"'),
    ]:
        assert message in command("load", save("t.csv", text), fails=True)
    assert "row 3" in command("load", save("new.csv", "a,b\n1,2\n3\n4,5\n"), fails=True)
    assert tidewell.execute("SELECT count(*), to_regclass('new') FROM t").fetchone() == (0, None)
    command("load", save("t.csv", 'note,id\n"",1\n,2\n'))
    assert tidewell.execute("TABLE t").fetchall() == [(1, "", 7), (2, None, 7)]


def test_a_long_row_among_short_ones(command, save, tidewell):
    short = [f"{number},{'x' * 1000}\n" for number in range(6000)]
    tidewell.execute("CREATE TABLE notes (id int PRIMARY KEY, body text)")
    command("load", save("notes.csv", "".join([*short[:5000], f"-1,{'y' * (3 << 20)}\n", *short[5000:]])))
    assert tidewell.execute("SELECT count(*), max(length(body)) FROM notes").fetchone() == (6001, 3 << 20)


def test_long_lines_above_the_data(command, save, tidewell):
    tidewell.execute("CREATE TABLE t (id int, note text)")
    file = save("t.csv", f"{'x' * 1000}\n" * 400 + "1,a\n2,b\n")
    command("load", file, "--option", "csv.skip-lines=400")
    assert tidewell.execute("TABLE t").fetchall() == [(1, "a"), (2, "b")]


def test_json(command, save, tidewell):
    objects = [
        '{"id": 1, "zip": "01067", "at": "2024-01-05T10:00:00Z"}',
        '{"ID": 2, "x": 1.5, "tags": {"a": [1]}}',
    ]
    expected = [
        (1, "01067", datetime(2024, 1, 5, 10, tzinfo=UTC), None, None),
        (2, None, None, 1.5, {"a": [1]}),
    ]
    command("load", save("lines.jsonl", "\ufeff" + "\r\n\r\n".join(objects)))
    command("load", save("whole.json", "[\n" + ",\n".join(objects) + "\n]"))
    assert (
        tidewell.execute("TABLE lines").fetchall() == tidewell.execute("TABLE whole").fetchall() == expected
    )
    tidewell.execute("CREATE TABLE prices (unit_price int)")
    command("load", save("prices.json", '{"Unit Price": "3"}'))
    assert tidewell.execute("TABLE prices").fetchall() == [(3,)]
    assert "line 2" in command("load", save("bad.jsonl", '{}\n{"a":\n'), fails=True)


def test_parquet(command, save, tidewell, tmp_path):
    row = {
        "n": 1,
        "price": Decimal("1.50"),
        "at": datetime(2024, 1, 5),
        "tags": ["a"],
        "o": {"k": 1},
        "b": b"\0",
    }
    table = pa.Table.from_pylist([row, {}])
    pq.write_table(table.set_column(2, "at", table["at"].cast(pa.timestamp("ns"))), tmp_path / "t.parquet")
    command("load", tmp_path / "t.parquet")
    assert tidewell.execute("TABLE t").fetchall() == [tuple(row.values()), (None,) * 6]
    assert "not a whole Parquet file" in command("load", save("u.parquet", "a,b\n1,2\n3,4\n"), fails=True)
