"""`python -m tests.formats.make` writes the archive of the present format version. Never after its release.

An archive holds a data directory, the statements to go on with, and what this version showed around them.
"""

import json
import os
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import lmdb
from msgspec.structs import replace

from ivm.catalog import Leftover
from server.ticks.stored_catalog import CATALOG_TRACE, catalog_changes, load_catalog
from storage.directory import FORMAT_VERSION
from storage.store import Store
from tests.support.server import Server

HERE = Path(__file__).parent
RELATIONS = """
SELECT oid::regclass::text FROM pg_class
WHERE relkind IN ('r', 'v', 'm') AND relnamespace::regnamespace::text IN ('public', 'shop')
    AND relname <> 'nowhere'"""
OTHER_QUERIES = [
    "SELECT relation, kind FROM tidewell.errors",
    "SELECT has_table_privilege('clerk', 'sale', 'SELECT'), has_table_privilege('clerk', 'sale', 'INSERT')",
    "SELECT pg_get_userbyid(relowner) FROM pg_class WHERE relname = 'note'",
    "SELECT obj_description('sale'::regclass)",
]


def find_model():
    os.environ["PYTHONPATH"] = str(HERE)


def statements(name):
    parts = (HERE / name).read_text().split("\n\n")
    return [part for part in parts if not part.startswith("--")]


def shown(connection, queries):
    """Rows as the server's text, in order."""

    def text(query):
        result = connection.execute(query).pgresult
        cells = ((result.get_value(row, at) for at in range(result.nfields)) for row in range(result.ntuples))
        return sorted("|".join("\\N" if cell is None else cell.decode() for cell in row) for row in cells)

    return {query: text(query) for query in queries}


def backlog(connection):
    """What the named subscription has for its reader, summed over time."""
    sums = {}
    with connection.transaction(), connection.cursor("feed") as feed:
        feed.execute("SUBSCRIBE audit")
        while rows := connection.execute("FETCH ALL feed WITH (TIMEOUT = '0.2s')").fetchall():
            for _, diff, *row in rows:
                sums[str(row)] = sums.get(str(row), 0) + diff
    return {row: diff for row, diff in sorted(sums.items()) if diff}


def add_leftover(directory):
    """SQL only makes one for an upstream database, which a stored directory must not depend on."""
    with closing(Store(directory)) as store:
        trace, id = store.traces[CATALOG_TRACE], store.counters["ids"]
        source = next(each for each in load_catalog(trace).relations.values() if each.name == "generated")
        leftover = Leftover(id, "dropped", replace(source, id=id + 1, name="dropped"), 0)
        edited = trace.add(catalog_changes(trace, {id: leftover}))
        store.commit({CATALOG_TRACE: edited}, {**store.counters, "ids": id + 2})


def record(home):
    with Server(home / "live", prepare=find_model) as server:
        with server.connect() as connection:
            for statement in statements("before.sql"):
                connection.execute(statement)
            queries = [f"TABLE {name}" for (name,) in connection.execute(RELATIONS)] + OTHER_QUERIES
            before = shown(connection, queries)
        server.stop()
        add_leftover(server.directory)
        # A compact copy has no free pages, and none of the process's memory in the gaps of the others.
        with lmdb.open(str(server.directory), readonly=True, lock=False, max_dbs=3) as environment:
            environment.copy(str(home / "stored"), compact=True)
        server.start()
        with server.connect() as connection:
            for statement in statements("after.sql"):
                connection.execute(statement)
            after, changes = shown(connection, queries), backlog(connection)
    return {"before": before, "statements": statements("after.sql"), "after": after, "backlog": changes}


def as_anybodys(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main():
    with tempfile.TemporaryDirectory() as scratch:
        stored = Path(scratch) / "stored"
        stored.mkdir()
        (stored / "expected.json").write_text(json.dumps(record(stored.parent), indent=1))
        (stored / "format").write_text(f"{FORMAT_VERSION}\n")
        for path in stored.iterdir():
            for place in (scratch, HERE.resolve().parents[1]):
                assert str(place).encode() not in path.read_bytes(), f"{path.name} holds a path"
        with tarfile.open(HERE / f"version-{FORMAT_VERSION}.tar.xz", "w:xz") as archive:
            for path in sorted(stored.iterdir()):
                archive.add(path, path.name, filter=as_anybodys)


if __name__ == "__main__":
    main()
