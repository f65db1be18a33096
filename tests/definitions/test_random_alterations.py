"""Random writes and alterations, with transactions and savepoints around them, under views."""

import os
import random

import pytest

from tests.support.compare import difference, outcome, recomputed

SEEDS = int(os.environ.get("TIDEWELL_ALTER_SEEDS", "2"))
START = """
CREATE TABLE t (x int, id int NOT NULL, y int, g int NOT NULL);
CREATE TABLE d (y int, g int PRIMARY KEY, label text);
CREATE INDEX ON t (g);
INSERT INTO d (g, label) SELECT n, 'l' || n % 2 FROM generate_series(0, 3) n;
INSERT INTO t SELECT n, n, n, n % 4 FROM generate_series(1, 12) n;
CREATE MATERIALIZED VIEW joined AS SELECT label, count(g), max(id) FROM t JOIN d USING (g) GROUP BY label;
CREATE VIEW plain AS SELECT DISTINCT id, g FROM t;
CREATE MATERIALIZED VIEW above AS
SELECT g, count(id), (SELECT sum(count) FROM joined) FROM plain GROUP BY g"""
STATEMENTS = """
INSERT INTO t (id, g) SELECT {n} + n, n % 4 FROM generate_series(1, 4) n ON CONFLICT DO NOTHING
DELETE FROM t WHERE id % 7 = {k}
UPDATE t SET g = {k} WHERE id % 5 = {k}
UPDATE d SET label = 'l{k}' WHERE g = {n} % 4
TRUNCATE t
ALTER TABLE {table} ADD {column} int DEFAULT {n}
ALTER TABLE {table} ADD {column} int GENERATED ALWAYS AS (g * 2) STORED
ALTER TABLE {table} DROP {column}
ALTER TABLE {table} ALTER {column} TYPE bigint USING g + {k}
ALTER TABLE t ADD PRIMARY KEY (id)
ALTER TABLE t DROP CONSTRAINT t_pkey
ALTER TABLE t ADD FOREIGN KEY (g) REFERENCES d
ALTER TABLE t ALTER g DROP NOT NULL; INSERT INTO t (id) VALUES (-{n})
CREATE INDEX i{k} ON {table} ({column}, g)
DROP INDEX IF EXISTS i{k}
CREATE MATERIALIZED VIEW new{k} AS SELECT a.id, b.g FROM t a JOIN t b ON a.g = b.id; TABLE new{k}
DROP MATERIALIZED VIEW IF EXISTS new{k}
TABLE new{k}
CREATE OR REPLACE VIEW plain AS SELECT DISTINCT id, g FROM t WHERE id > {k}""".strip().splitlines()


@pytest.mark.both_profiles
@pytest.mark.parametrize("seed", range(SEEDS))
def test_tables_and_views_stay_as_in_postgres(seed, tidewell, postgres):
    dice, history = random.Random(seed), []

    def run(statement):
        history.append(statement)
        got, want = outcome(tidewell, statement), outcome(postgres, recomputed(statement))
        # Which of several faults is met first depends on the order of the rows.
        if not (got.sqlstate and want.sqlstate) and "MATERIALIZED" not in statement.rpartition(";")[2]:
            problem = difference(got, want)
            assert problem is None, "\n".join([*history, problem])
        return got.sqlstate is None

    def compare():
        for relation in ("t", "d", "joined", "above", "t WHERE g = 1"):
            assert run(f"SELECT * FROM {relation}")

    run(START)
    for _ in range(10):
        run("BEGIN")
        for _ in range(dice.randint(1, 7)):
            names = {"table": dice.choice("ttd"), "column": dice.choice("xyz")}
            statement = dice.choice(STATEMENTS).format(n=dice.randint(1, 40), k=dice.randint(0, 3), **names)
            run("SAVEPOINT s")
            if not run(statement) or dice.random() < 0.1:
                run("ROLLBACK TO s")
            if dice.random() < 0.2:
                compare()
        run("COMMIT" if dice.random() < 0.9 else "ROLLBACK")
        compare()
