"""Whatever happens to the things that a view names, its text still gives what the view gives."""

SCHEMA = """
CREATE SCHEMA s; CREATE TYPE mood AS ENUM ('ok'); CREATE FUNCTION f(n int) RETURNS int RETURN n + 1;
CREATE TABLE t (unused int, id int PRIMARY KEY, a int, ts timestamp); CREATE TABLE u (id int, b int);
CREATE TABLE whole (id int, c int);
INSERT INTO t VALUES (0, 1, 2, '2027-01-01'); INSERT INTO u VALUES (1, 3); INSERT INTO whole VALUES (1, 4)"""
QUERIES = [
    "SELECT a, b, f(a), 'ok'::mood, '{ok}'::public.mood[] AS moods, 'u'::regclass::oid"
    " FROM t JOIN u USING (id)",
    "SELECT public.t.a, `t`.id, 'é' AS e FROM public.t WHERE EXISTS (SELECT FROM u x"
    " WHERE x.id = t.id AND b > a)",
    "SELECT t.a FROM t GROUP BY t.id",
    "SELECT y, z FROM t AS q (x, y, z)",
    "SELECT * FROM whole",
    "TABLE whole",
    "SELECT * FROM whole NATURAL JOIN u",
    "SELECT w.*, b FROM whole w, u ORDER BY c",
    "SELECT row_to_json(whole)::text AS a, to_json(w.*)::text AS b FROM whole, whole w",
    "(WITH RECURSIVE whole AS (SELECT * FROM public.whole) SELECT * FROM whole) UNION ALL TABLE public.whole",
    "WITH whole AS (SELECT * FROM whole, (SELECT) x), t2 AS (SELECT 5 AS a) SELECT whole.*, t.a"
    " FROM whole, t, t2",
    "SELECT t.a, window_end FROM TUMBLE(t, ts, '1 day')",
    "SELECT a FROM TABLE(HOP(TABLE t, DESCRIPTOR(ts), '1 day', '2 days'))",
]
CHANGES = [
    "TABLE t RENAME a TO b",
    "TABLE t ADD a int DEFAULT 9",
    "TABLE whole ADD b int DEFAULT 9",
    "TABLE whole RENAME c TO d",
    "TABLE t DROP unused",
    "TABLE t RENAME TO t2",
    "TABLE whole RENAME TO t",
    "TABLE u SET SCHEMA s",
    "TYPE mood RENAME TO feeling",
    "FUNCTION f SET SCHEMA s",
    'SCHEMA public RENAME TO "An other"',
]


def test_text_gives_what_the_view_gives(tidewell):
    tidewell.execute(SCHEMA)
    views = {}
    for number, query in enumerate(QUERIES):
        tidewell.execute(f"CREATE VIEW s.v{number} AS {query}")
        cursor = tidewell.execute(f"TABLE s.v{number}")
        views[f"s.v{number}"] = [each.name for each in cursor.description], cursor.fetchall()
    for change in CHANGES:
        tidewell.execute(f"ALTER {change}")
        for name, (columns, rows) in views.items():
            (text,) = tidewell.execute("SELECT pg_get_viewdef(%s::text)", (name,)).fetchone()
            cursor = tidewell.execute(text)
            assert rows and cursor.fetchall() == rows, (change, text)
            assert len(cursor.description) == len(columns)
