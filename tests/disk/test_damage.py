"""Bytes that change on disk give an error that names their relation, and never a wrong answer."""

import shutil
from contextlib import closing

import pytest
from click.testing import CliRunner
from psycopg.errors import DataCorrupted

from storage.kernel.rows import Rows
from storage.store import Store
from tests.support.damage import flip_each
from tests.support.server import Server
from tidewell.cli import main

SCHEMA = """
CREATE TABLE large (id int PRIMARY KEY, note text, code text);
INSERT INTO large SELECT g, 'note-' || g || '.', 'code-' || g || '.' FROM generate_series(1, 3000) g;
CREATE INDEX by_code ON large (code);
CREATE TABLE small (id int PRIMARY KEY, word text);
INSERT INTO small VALUES (1, 'tiny-word');
CREATE TABLE other (id int);
CREATE MATERIALIZED VIEW shouted AS SELECT id, upper(note) FROM large;
CREATE MATERIALIZED VIEW paired AS SELECT code FROM other JOIN large USING (id);
CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM other;
CREATE MATERIALIZED VIEW recent AS SELECT * FROM other WHERE to_timestamp(id) > now()"""
IN_TABLE, IN_INDEX, IN_VIEW = b"note-1500.\0\1code", b"code-1500.\0", b"NOTE-1500."


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A backup, in which each row is stored exactly once."""
    home = tmp_path_factory.mktemp("damage")
    with Server(home / "data") as server, server.connect() as connection:
        connection.execute(SCHEMA)
        connection.execute("CALL tidewell.backup(%s)", [str(home / "copy")])
    return home / "copy"


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data")


def check(directory):
    result = CliRunner().invoke(main, ["check", "--data", str(directory)], catch_exceptions=False)
    return result.exit_code, result.output


def test_a_sound_directory_passes_and_is_left_as_it_was(data):
    def files():
        return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in data.iterdir()}

    before = files()
    code, output = check(data)
    assert (code, files()) == (0, before)
    assert "ok       index by_code of table large matches its rows" in output
    assert "ok       materialized view shouted matches its query" in output
    assert "skipped  materialized view recent is not recomputed: it follows the clock" in output


def test_check_refuses_what_it_cannot_read(data, tmp_path):
    assert check(tmp_path / "none") == (1, f'Error: "{tmp_path / "none"}" is not a data directory\n')
    assert not (tmp_path / "none").exists()
    with closing(Store(data)):
        assert "is in use by another server" in check(data)[1]


def test_check_finds_a_view_and_an_index_that_are_intact_but_wrong(data):
    with closing(Store(data)) as store:
        for id, trace in list(store.traces.items()):
            row, key_size, _ = trace.rows()[0]
            if b"NOTE-" in row or row.startswith(b"\1code-"):
                store.commit({id: trace.add(Rows.of([(row, key_size, -1)]))})
    code, output = check(data)
    assert code == 1
    assert "view shouted differs from its query (rows missing: 1, rows too many: 0)" in output
    assert "index by_code of table large differs from its rows (rows missing: 1, rows too many: 0)" in output


@pytest.mark.parametrize(
    ("marker", "subject", "query"),
    [
        (IN_TABLE, "table large", "SELECT note FROM large WHERE id = 1500"),
        (IN_INDEX, "index by_code of table large", "SELECT id FROM large WHERE code = 'code-1500.'"),
        (IN_VIEW, "materialized view shouted", "SELECT count(upper) FROM shouted"),
        (b"tiny-word", "table small", "SELECT * FROM small WHERE id = 2"),
    ],
    ids=["table", "index", "view", "listing"],
)
def test_the_error_names_the_relation_and_the_rest_goes_on(data, marker, subject, query):
    flip_each(data, marker)
    code, output = check(data)
    assert code == 1
    assert f"FAULT    {subject} is damaged" in output
    with Server(data) as server, server.connect() as connection:
        with pytest.raises(DataCorrupted, match=f"^{subject} is damaged"):
            connection.execute(query)
        connection.execute("INSERT INTO other VALUES (1)")
        assert connection.execute("SELECT * FROM counted").fetchall() == [(1,)]
        connection.execute("DROP TABLE large, small CASCADE")
    assert check(data)[0] == 0


def test_a_view_that_meets_damage_fails_alone_and_a_damaged_one_is_rebuilt(data):
    flip_each(data, IN_VIEW)
    with Server(data) as server, server.connect() as connection:
        with pytest.raises(DataCorrupted):
            connection.execute("SELECT count(upper) FROM shouted")
        connection.execute("REFRESH MATERIALIZED VIEW shouted")
        assert connection.execute("SELECT upper FROM shouted WHERE id = 1500").fetchall() == [("NOTE-1500.",)]
    flip_each(data, IN_TABLE)
    with Server(data) as server, server.connect() as connection:
        connection.execute("INSERT INTO other VALUES (1500)")
        assert connection.execute("SELECT * FROM counted").fetchall() == [(1,)]
        with pytest.raises(DataCorrupted, match="table large is damaged"):
            connection.execute("SELECT * FROM paired")
        with pytest.raises(DataCorrupted, match="table large is damaged"):
            connection.execute("CALL tidewell.backup(%s)", [str(data.with_name("copy"))])
        assert not data.with_name("copy").exists()


def test_a_damaged_catalog_keeps_the_server_from_starting(data):
    flip_each(data, b"by_code")
    assert check(data) == (1, "Error: the catalog is damaged: its stored bytes do not match their checksum\n")
    with pytest.raises(RuntimeError, match="the catalog is damaged"):
        Server(data).start()
