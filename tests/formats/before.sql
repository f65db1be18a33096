-- What the stored directory holds. Statements are separated by blank lines, and each commits by itself.
-- Whatever depends on the clock is a century away from changing.

CREATE TYPE mood AS ENUM ('low', 'high');
CREATE SCHEMA shop;
CREATE SEQUENCE shop.ticket START 100;
CREATE ROLE clerk LOGIN PASSWORD 'not a secret';
CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN 2 * n;
CREATE TABLE customer (id int PRIMARY KEY, name text NOT NULL UNIQUE, boss int, mood mood);
CREATE TABLE sale (
    id serial PRIMARY KEY, customer int REFERENCES customer ON DELETE CASCADE, amount numeric CHECK (amount >= 0),
    weight float8, doubled numeric GENERATED ALWAYS AS (amount * 2) STORED, tags text[]) WITH (history = '36500 days');
CREATE INDEX ON sale (customer);
CREATE INDEX ON customer (lower(name)) WHERE boss IS NOT NULL;
CREATE TABLE typed (
    b bool, s smallint, l bigint GENERATED ALWAYS AS IDENTITY, r real, n numeric(30, 5), c char(3), y bytea, d date,
    t time, z timestamptz, i interval, u uuid, j json, jb jsonb, a int[]);
CREATE TABLE wide (id int PRIMARY KEY, pad text);
CREATE TABLE journal (n int) WITH (append_only = true, retention = '36500 days');
CREATE TABLE click (k int, n int, ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);
CREATE TABLE pay (k int, ts timestamp, WATERMARK FOR ts AS ts);
CREATE TABLE rate (k int PRIMARY KEY, rate int, ts timestamp, WATERMARK FOR ts AS ts);
CREATE VIEW named_sale AS SELECT name, amount FROM sale JOIN customer c ON c.id = customer;
COMMENT ON TABLE sale IS 'A comment';
GRANT SELECT ON sale TO clerk;
GRANT CREATE, USAGE ON SCHEMA shop TO clerk

SET ROLE clerk; CREATE TABLE shop.note (ticket bigint, body text); RESET ROLE

CREATE FUNCTION slug(t text) RETURNS text IMMUTABLE STRICT LANGUAGE python AS 'def slug(t): return t.lower()';
CREATE FUNCTION tag(s text) RETURNS text LANGUAGE python AS 'def tag(s): return s + "!"';
CREATE FUNCTION shout(s text) RETURNS text LANGUAGE python AS 'async def shout(s): return s.upper()';
CREATE FUNCTION total(n int) RETURNS bigint IMMUTABLE STRICT LANGUAGE python AS $$
class Total:
    def __init__(self): self.n = 0
    def accumulate(self, n): self.n += n
    def retract(self, n): self.n -= n
    def result(self): return self.n
$$;
CREATE FUNCTION visits(t TABLE) RETURNS TABLE (visits int) LANGUAGE python AS $$
from datetime import timedelta
class Visits:
    def eval(self, ctx, t):
        ctx.state["n"] = ctx.state.get("n", 0) + 1
        ctx.set_timer("idle", ctx.time + timedelta(minutes=10))
    def on_timer(self, ctx, name):
        yield ctx.state["n"]
$$;
CREATE MODEL grader INPUT (body text) OUTPUT (label text) WITH (provider = 'python', class = 'grading.Grader')

CREATE MATERIALIZED VIEW totals AS
SELECT customer, count(*), sum(amount), avg(weight), min(amount), max(weight), count(DISTINCT amount) AS kinds,
       string_agg(id::text, ',' ORDER BY id), stddev(amount), bool_or(amount > 5)
FROM sale GROUP BY ROLLUP (customer);
CREATE INDEX ON totals (sum);
CREATE MATERIALIZED VIEW above AS SELECT max(count), twice(count(*)::int) FROM totals;
CREATE MATERIALIZED VIEW joined AS SELECT * FROM named_sale;
CREATE MATERIALIZED VIEW outer_joined AS
SELECT name, s.id FROM customer c FULL JOIN (SELECT * FROM sale WHERE amount > 2) s ON s.customer = c.id;
CREATE MATERIALIZED VIEW subqueries AS
SELECT id, boss IN (SELECT customer FROM sale) AS marked, (SELECT amount FROM sale WHERE sale.id = c.id) AS single
FROM customer c
WHERE EXISTS (SELECT FROM sale WHERE customer = c.id) AND NOT EXISTS (SELECT FROM wide WHERE -id = c.id);
CREATE MATERIALIZED VIEW best AS SELECT DISTINCT ON (customer) customer, id FROM sale ORDER BY customer, amount DESC, id;
CREATE MATERIALIZED VIEW first_three AS SELECT id, amount FROM sale ORDER BY amount, id LIMIT 3 OFFSET 1;
CREATE MATERIALIZED VIEW sets AS
SELECT id FROM customer INTERSECT ALL SELECT customer FROM sale UNION VALUES (0), (99) EXCEPT SELECT boss FROM customer;
CREATE MATERIALIZED VIEW shared AS
WITH sums AS (SELECT customer, sum(amount) FROM sale GROUP BY 1)
SELECT a.customer, b.sum FROM sums a JOIN sums b ON a.sum < b.sum;
CREATE MATERIALIZED VIEW unnested AS SELECT id, unnest(tags) FROM sale;
CREATE MATERIALIZED VIEW ranked AS
SELECT id, rank() OVER w, lag(amount) OVER w, sum(amount) OVER w, max(weight) OVER (w ROWS 2 PRECEDING)
FROM sale WINDOW w AS (PARTITION BY customer ORDER BY id);
CREATE MATERIALIZED VIEW chains AS
WITH RECURSIVE up (id, top) AS (SELECT id, id FROM customer UNION SELECT up.id, boss FROM up JOIN customer c ON c.id = top)
TABLE up;
CREATE MATERIALIZED VIEW depths AS
WITH RECURSIVE down (id, depth) AS (
    SELECT id, 0 FROM customer WHERE boss IS NULL UNION ALL SELECT c.id, depth + 1 FROM down JOIN customer c ON boss = down.id)
TABLE down;
CREATE MATERIALIZED VIEW with_errors WITH (on_error = 'skip') AS SELECT id, 10 / amount AS ratio FROM sale;
CREATE MATERIALIZED VIEW by_value AS SELECT b, s, r, n, c, y, d, t, z, i, u, jb, a, count(*) FROM typed GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13;
CREATE MATERIALIZED VIEW padding AS SELECT id % 3 AS part, max(pad), count(*) FROM wide GROUP BY 1;
CREATE MATERIALIZED VIEW running AS SELECT max(n), sum(n) FROM journal;
CREATE MATERIALIZED VIEW in_python AS SELECT slug(left(name, 1)), total(id) FROM customer GROUP BY 1;
CREATE MATERIALIZED VIEW slugs AS SELECT slug(name) FROM customer;
CREATE MATERIALIZED VIEW remembered AS SELECT tag(name), shout(name) FROM customer;
CREATE MATERIALIZED VIEW graded AS SELECT name, label FROM ML_PREDICT(TABLE customer, MODEL grader, DESCRIPTOR(name))

CREATE MATERIALIZED VIEW tumbling AS
SELECT window_start, count(*) FROM TUMBLE(click, ts, '1 min') GROUP BY window_start, window_end EMIT ON WINDOW CLOSE;
CREATE MATERIALIZED VIEW hopping AS
SELECT window_start, k, sum(n) FROM HOP(click, ts, '1 min', '3 min') GROUP BY window_start, window_end, k;
CREATE MATERIALIZED VIEW cumulating AS
SELECT window_end, max(n) FROM CUMULATE(click, ts, '1 min', '4 min') GROUP BY window_start, window_end;
CREATE MATERIALIZED VIEW sessions AS
SELECT k, window_start, window_end, count(*) FROM SESSION(TABLE click PARTITION BY k, DESCRIPTOR(ts), INTERVAL '90' SECOND)
GROUP BY k, window_start, window_end;
CREATE MATERIALIZED VIEW window_joined AS
SELECT k, window_start, n FROM TUMBLE(click, ts, '1 min') x LEFT JOIN TUMBLE(pay, ts, '1 min') y USING (k, window_start, window_end)
EMIT ON WINDOW CLOSE;
CREATE MATERIALIZED VIEW sliding AS
SELECT k, ts, sum(n) OVER (PARTITION BY k ORDER BY ts RANGE INTERVAL '2 min' PRECEDING) FROM click;
CREATE MATERIALIZED VIEW paid AS
SELECT c.n, p.ts FROM click c LEFT JOIN pay p ON p.k = c.k AND p.ts BETWEEN c.ts AND c.ts + INTERVAL '2' MINUTE;
CREATE MATERIALIZED VIEW priced AS SELECT c.n, r.rate FROM click c JOIN rate FOR SYSTEM_TIME AS OF c.ts AS r ON r.k = c.k;
CREATE MATERIALIZED VIEW stamped AS SELECT n, CURRENT_WATERMARK(ts) FROM click;
CREATE MATERIALIZED VIEW lasting AS SELECT n FROM click WHERE ts + INTERVAL '36500 days' > now();
CREATE MATERIALIZED VIEW forgetful WITH (state_ttl = '36500 days') AS
SELECT k, count(*) FROM click JOIN pay USING (k) GROUP BY k;
CREATE MATERIALIZED VIEW idle AS SELECT * FROM visits(TABLE click PARTITION BY k, on_time => DESCRIPTOR(ts))

CREATE SUBSCRIPTION audit FROM totals WITH (max_lag = '36500 days');
CREATE TABLE copied (customer int PRIMARY KEY, sales bigint);
CREATE JOB copier WITH (max_lag = '36500 days') AS INSERT INTO copied SELECT customer, count(*) FROM sale GROUP BY 1;
CREATE TABLE nowhere (name text) WITH (connector = 'blackhole');
CREATE JOB waiting WITH (max_lag = '36500 days') AS INSERT INTO nowhere SELECT name FROM customer;
CREATE SOURCE generated (n int) WITH (
    connector = 'datagen', 'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '20')

STOP JOB waiting

INSERT INTO customer VALUES (1, 'Ada', NULL, 'high'), (2, 'Alan', 1, 'low'), (3, 'Grace', 2, NULL), (4, 'Edsger', 1, 'low');
INSERT INTO sale (customer, amount, weight, tags)
SELECT 1 + g % 3, g % 7 * 1.5, g / 8.0, ARRAY['a', 't' || g % 2] FROM generate_series(1, 30) g;
INSERT INTO typed (b, s, r, n, c, y, d, t, z, i, u, j, jb, a) VALUES (
    true, -3, 1.5, 12345678901234567890123.5, 'ab', '\x00ff', '2020-02-29', '12:34:56', '2020-01-01 00:00+00', '1 mon 2 days',
    'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": 1}', '{"b": [1.0, null]}', '{1,NULL}');
INSERT INTO wide SELECT g, repeat('x', g % 50) || g FROM generate_series(1, 1500) g;
INSERT INTO journal VALUES (3), (8);
INSERT INTO shop.note VALUES (nextval('shop.ticket'), 'first');
INSERT INTO rate VALUES (1, 10, '2030-01-01 11:00'), (2, 20, '2030-01-01 11:00');
INSERT INTO click SELECT 1 + g % 2, g, '2030-01-01 12:00'::timestamp + g * INTERVAL '25 s' FROM generate_series(1, 9) g;
INSERT INTO pay VALUES (1, '2030-01-01 12:01:30'), (2, '2030-01-01 12:03:20')

UPDATE sale SET amount = amount + 1 WHERE id % 5 = 0;
DELETE FROM wide WHERE id % 100 = 0;
UPDATE rate SET rate = 11, ts = '2030-01-01 12:02' WHERE k = 1;
INSERT INTO click VALUES (1, 50, '2030-01-01 12:00:01'), (2, 51, '2030-01-01 12:03:30')

ALTER TABLE wide ADD COLUMN added int DEFAULT 7

FLUSH
