"""A Nexmark query's answer from DuckDB, which computes it once and keeps nothing up to date."""

import tempfile
from pathlib import Path

from bench import nexmark
from bench.harness import copy_out, seconds


class OneShot:
    def __init__(self, query, inputs):
        self._query, self._inputs = query, inputs

    def __enter__(self):
        import duckdb  # Only `make bench-flink` installs it.

        self._database = database = duckdb.connect()
        for table in self._query.tables:
            columns = dict(column.split() for column in nexmark.COLUMNS[table].split(", "))
            files = str(self._inputs / table / "*.csv")
            database.read_csv(files, columns=columns, header=False, auto_detect=False).create_view(table)
        self.seconds = seconds(database.execute, f"CREATE TABLE wanted AS {self._query.duckdb}")
        return self

    def __exit__(self, *_):
        self._database.close()

    def summary(self):
        return self._database.execute(f"SELECT count(*), sum({self._query.summed}) FROM wanted").fetchone()

    def check(self, tidewell, view):
        """Every row. DuckDB's averages are floats, so those need only be close."""
        database = self._database
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, "answer.csv")).write_bytes(copy_out(tidewell, f"TABLE {view}"))
            database.execute("CREATE OR REPLACE TABLE given AS FROM wanted LIMIT 0")
            database.execute(f"COPY given FROM '{path}' (HEADER false)")
        described = database.execute("DESCRIBE wanted").fetchall()
        columns = ", ".join(f"{name}::float" if type == "DOUBLE" else name for name, type, *_ in described)
        for one, other in (("given", "wanted"), ("wanted", "given")):
            surplus = f"SELECT {columns} FROM {one} EXCEPT ALL SELECT {columns} FROM {other} LIMIT 3"
            if rows := database.execute(surplus).fetchall():
                raise AssertionError(f"wrong answer: only the {one} rows have {rows}")
