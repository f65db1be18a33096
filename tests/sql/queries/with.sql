WITH w AS (SELECT a, sum(b) AS s FROM t GROUP BY a) SELECT * FROM w WHERE s > (SELECT avg(s) FROM w);
WITH w (x) AS MATERIALIZED (SELECT a, b FROM t), v AS NOT MATERIALIZED (SELECT x FROM w) SELECT * FROM v JOIN w USING (x);
WITH t AS (SELECT a + 1 AS a FROM t) SELECT * FROM t UNION ALL SELECT a FROM public.t;
WITH w AS (SELECT 1 AS n) SELECT * FROM (WITH w AS (SELECT n + 1 AS n FROM w) SELECT * FROM w) s JOIN w ON s.n > w.n WHERE false;
WITH unused AS (SELECT 1 / 0) SELECT 1 AS one;
WITH w AS (SELECT a FROM t), v AS (SELECT a FROM w) SELECT count(*) FROM v, v again;
WITH w AS (SELECT a, b FROM u) SELECT * FROM t WHERE (a, b) = (SELECT a, b FROM w ORDER BY a LIMIT 1);
WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 10) SELECT sum(i) FROM n;
WITH RECURSIVE reach AS (SELECT 1 AS node UNION SELECT target FROM edges JOIN reach ON source = node) SELECT * FROM reach;
WITH RECURSIVE chain AS (
    SELECT id, name, 0 AS depth FROM customers WHERE referrer IS NULL
    UNION ALL
    SELECT c.id, chain.name || ' > ' || c.name, depth + 1 FROM customers c, chain WHERE c.referrer = chain.id)
SELECT * FROM chain ORDER BY name;
WITH RECURSIVE walk (node, path, cost) AS (
    SELECT 1, ARRAY[1], 0
    UNION ALL
    SELECT target, path || target, walk.cost + e.cost FROM walk JOIN edges e ON source = node WHERE target <> ALL (path))
SELECT * FROM walk;
WITH RECURSIVE late AS (SELECT * FROM early), early AS (SELECT 1 AS n) SELECT * FROM late;
WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT 2 UNION ALL SELECT n + 2 FROM r WHERE n < 5) SELECT a.n, b.n AS m FROM r a JOIN r b ON b.n = a.n + 1;
WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL (WITH p AS (SELECT * FROM r) SELECT n + 1 FROM p WHERE n < 3 UNION ALL SELECT n + 2 FROM p WHERE n < 3)) SELECT * FROM r;
WITH RECURSIVE r (n, s) AS (SELECT 1::bigint, 'a' UNION ALL SELECT 2, 'b' FROM r WHERE n < 2) SELECT * FROM r;
WITH RECURSIVE r (n) AS (SELECT 1.0 UNION ALL SELECT (n + 1)::numeric(4, 1) FROM r WHERE n < 3) SELECT * FROM r;
SELECT id, (WITH RECURSIVE up AS (SELECT c.referrer AS id UNION ALL SELECT referrer FROM customers JOIN up USING (id)) SELECT count(id) FROM up) FROM customers c;
WITH RECURSIVE days AS (SELECT date '2024-02-27' AS day UNION ALL SELECT day + 1 FROM days WHERE day < '2024-03-01') SELECT day, count(id) FROM days LEFT JOIN customers ON joined = day GROUP BY day;
WITH RECURSIVE tree AS (SELECT id, name FROM customers WHERE referrer IS NULL UNION ALL SELECT c.id, c.name FROM customers c JOIN tree ON c.referrer = tree.id) SEARCH DEPTH FIRST BY name SET place SELECT * FROM tree ORDER BY place;
WITH RECURSIVE tree AS (SELECT id, name FROM customers WHERE referrer IS NULL UNION ALL SELECT c.id, c.name FROM customers c JOIN tree p ON c.referrer = p.id) SEARCH BREADTH FIRST BY name, id SET place SELECT * FROM tree ORDER BY place;
WITH RECURSIVE walk (node) AS (SELECT 1 UNION ALL SELECT target FROM walk, edges WHERE source = node) CYCLE node SET looped USING path SELECT * FROM walk;
WITH RECURSIVE walk AS (SELECT source, target FROM edges UNION ALL SELECT w.* FROM walk w WHERE source = 1) CYCLE source, target SET looped TO 'y' DEFAULT 'n' USING path SELECT * FROM walk;
