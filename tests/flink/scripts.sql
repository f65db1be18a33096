-- types
CREATE TABLE t (s STRING, d DOUBLE, i TINYINT, b BYTES, l TIMESTAMP_LTZ(3), z TIMESTAMP(3) WITH LOCAL TIME ZONE, v VARIANT, a ARRAY<INT>, aa ARRAY<ARRAY<STRING>>, r ROW<x INT>, m MAP<STRING, INT>)
SELECT pg_typeof(s), pg_typeof(d), pg_typeof(i), pg_typeof(b), pg_typeof(l), pg_typeof(z), pg_typeof(v), pg_typeof(a), pg_typeof(aa), pg_typeof(r) FROM t RIGHT JOIN (SELECT) one ON true
  text|double precision|smallint|bytea|timestamp with time zone|timestamp with time zone|jsonb|integer[]|text[]|record
SELECT CAST(1 AS STRING), '2.5'::DOUBLE, CAST('{1,2}' AS ARRAY<BIGINT>), CAST('2024-01-01 10:00:00.12345' AS TIMESTAMP_LTZ(2))
  1|2.5|{1,2}|2024-01-01 10:00:00.12+00
CREATE FUNCTION first_of(a ARRAY<INT>, m MAP<INT, STRING>) RETURNS ARRAY<STRING> RETURN ARRAY[m[a[1]]]
SELECT first_of(ARRAY[2], MAP[1, 'a', 2, 'b'])
  {b}
ALTER TABLE t ADD COLUMN more ARRAY<ROW<n INT 'described', o STRING NULL>>
CREATE TABLE u (a ARRAY<¦nothing>)
  ! 42704 "nothing
CREATE TABLE u (a ROW<x INT, y ¦nothing>)
  ! 42704 "nothing"
CREATE TABLE u (a ROW<x INT, ¦x INT>)
  ! 42701 "x"
CREATE TABLE u (a ARRAY<INT¦, b INT)
  ! 42601 at or near ","
CREATE TABLE u (a MAP<INT¦>)
  ! 42601 at or near ">"
CREATE TABLE u (a ARRAY<INT¦>>)
  ! 42601 at or near ">>"
CREATE TABLE u (a ARRAY<INT ¦NOT NULL>)
  ! 0A000 NOT NULL
CREATE TABLE u (a ¦MULTISET<INT>)
  ! 0A000 MULTISET
CREATE TABLE u (a ¦MAP<DOUBLE, INT>)
  ! 0A000 keys of type double precision

-- rows
CREATE TABLE event (id INT, `user` ROW<name STRING, address ROW<city STRING, `order` INT>>, tags ARRAY<ROW(k STRING, v DECIMAL(4, 1))>)
CREATE MATERIALIZED VIEW cities AS SELECT e.`user`.address.city, sum(`user`.address.`order`) FROM event e GROUP BY `user`.address.city
INSERT INTO event VALUES (1, ROW('Ann', ROW('Oslo', 2)), ARRAY[ROW('a', 1.25)]), (2, '(Bo,"(Oslo,3)")', NULL), (3, NULL, NULL)
TABLE cities
  Oslo|5
  |
SELECT tags[1].v, event.`user`.name FROM event WHERE id = 1
  1.3|Ann
SELECT id, t.k, t.v FROM event CROSS JOIN UNNEST(tags) AS t (k, v)
  1|a|1.3
SELECT ¦`user`.address.street FROM event
  ! 42703 "street"
SELECT ¦id.x FROM event
  ! 42P01 "id"

-- maps and variants
CREATE TABLE t (m MAP<STRING, INT>, n MAP<INT, ARRAY<STRING>>, o MAP<STRING, MAP<STRING, TIMESTAMP(3)>>, v VARIANT)
CREATE MATERIALIZED VIEW totals AS SELECT sum(m['a'] + 1) FROM t
INSERT INTO t VALUES (MAP['a', 1, 'b', NULL], MAP[7, ARRAY['x', 'y']], '{"p": {"q": "2024-01-02 03:04:05"}}', PARSE_JSON('{"k": [1, "two"]}'))
INSERT INTO t (m, v) VALUES ('{"a": "20"}', TRY_PARSE_JSON('{'))
COPY t (m) FROM STDIN <<< {"a": 300}\n{}
SELECT m, m['a'], m['z'], n[7][2], o['p']['q'], v['k'][1] FROM t
  {"a": 1, "b": null}|1||y|2024-01-02 03:04:05|"two"
  {"a": 20}|20||||
  {"a": 300}|300||||
  {}|||||
TABLE totals
  324
SELECT key, value FROM t, jsonb_each_text(m) WHERE m ? 'b'
  a|1
  b|
SELECT (CAST('{"a": 1}'::jsonb AS MAP<STRING, DOUBLE>))['a'] / 2, (ARRAY[MAP['k', true]])[1]['k']
  0.5|t
INSERT INTO t (m) VALUES (¦'{"a": "x"}')
  ! 22P02 type integer
INSERT INTO t (m) VALUES (¦'[1]')
  ! 22P02 must be a JSON object
INSERT INTO t (m) VALUES (MAP['a', 'x'])
  ! 22P02 type integer
COPY t (m) FROM STDIN <<< {"a": 1.5}
  ! 22P02 type integer
SELECT PARSE_JSON('{"a": {"b": 1}}')['a']['b'], MAP[1, 2][1], TRY_CAST('{3}' AS ARRAY<INT>)[1]
  1|2|3
SELECT CAST(MAP[1, ROW(2, ARRAY['z'])] AS MAP<STRING, ROW<a DOUBLE, b ARRAY<STRING>>>), CAST(MAP['a', NULL] AS MAP<STRING, INT>), CAST(MAP['a', 1.5] AS MAP<STRING, INT>)
  {"1": {"a": 2, "b": ["z"]}}|{"a": null}|{"a": 2}
SELECT PARSE_JSON('{')
  ! 22P02 json

-- backticks
CREATE TABLE `Order` (`select` INT, `a b` INT, `it's -- odd` INT, `x``y` INT)
INSERT INTO `ORDER` VALUES (1, 2, 3, 4)
SELECT `select`+1, -`A B`, o.`it's -- odd`, `x``y`, "select" FROM `order` `o`
  2|-2|3|4|1
SELECT '`a`', $$`$$, $q$ $$ ` $q$, E'\'`', 1 AS "`" /* ` /* ` */ ` */ -- `
  `a`|`| $$ ` |'`|1
SELECT 'é', `select`, ¦`nothing` FROM `order`
  ! 42703 "nothing"
SELECT ¦`open
  ! 42601 unterminated
SELECT ¦`a"b`
  ! 0A000 double quote

-- intervals
SELECT INTERVAL '10' SECONDS, interval '2' Minutes, INTERVAL '-3' HOURS, INTERVAL '1' WEEK, INTERVAL '2' QUARTER, INTERVAL '500' MILLISECONDS
  00:00:10|00:02:00|-03:00:00|7 days|6 mons|00:00:00.5
SELECT TIMESTAMP '2024-01-01' - INTERVAL '10' /* so many */ MINUTES, INTERVAL '100' DAY(3), INTERVAL '120' DAYS(3)
  2023-12-31 23:50:00|100 days|120 days
SELECT days FROM (SELECT INTERVAL '3 days' days) s
  3 days
SELECT INTERVAL '10' SECONDS, 'é', ¦nothing
  ! 42703 "nothing"

-- what PostgreSQL reads keeps its meaning
CREATE TYPE string AS ENUM ('one'); CREATE TABLE t (map int, row int, watermark int, comment text, emit int, s string); SELECT `map` FROM t
INSERT INTO t VALUES (1, 2, 3, 'c', 4, 'one')
SELECT pg_typeof(s), map < 2, row > 1, (map < 2), watermark, comment, TRY_CAST('x' AS INT) FROM t
  string|t|t|t|3|c|
CREATE FUNCTION hour(timestamp) RETURNS text RETURN 'mine'; CREATE FUNCTION ifnull(int, int) RETURNS text RETURN 'mine'
CREATE FUNCTION tumble(int, int, int) RETURNS int RETURN 7
SELECT hour(TIMESTAMP '2024-01-01'), ifnull(1, 2), * FROM tumble(1, 2, 3)
  mine|mine|7
SELECT tumble(map, 2, 3) FROM t GROUP BY tumble(map, 2, 3)
  7
SELECT to_timestamp('86400'), to_timestamp(0) /*+ BROADCAST(t) */
  1970-01-02 00:00:00+00|1970-01-01 00:00:00+00
CREATE TABLE checked (a int, CONSTRAINT "$watermark" CHECK (a = 1))
INSERT INTO checked VALUES (2)
  ! 23514 $watermark

-- computed columns and comments
CREATE TABLE bid (price INT COMMENT 'In cents' NOT NULL, total AS price * n COMMENT 'It''s derived', seen AS PROCTIME(), n BIGINT, millis BIGINT, ts AS TO_TIMESTAMP_LTZ(millis, 3)) COMMENT 'Bids'
INSERT INTO bid VALUES (2, 3, 1000)
COPY bid FROM STDIN <<< 4\t5\t2000
UPDATE bid SET n = n + 1
SELECT price, total, pg_typeof(total), ts, seen BETWEEN now() - INTERVAL '1' HOUR AND PROCTIME() FROM bid
  2|8|bigint|1970-01-01 00:00:01+00|t
  4|24|bigint|1970-01-01 00:00:02+00|t
SELECT obj_description('bid'::regclass), col_description('bid'::regclass, 1), col_description('bid'::regclass, 2)
  Bids|In cents|It's derived
INSERT INTO bid SELECT n, 0, 0 FROM generate_series(1, 300) n
SELECT count(DISTINCT seen), bool_and(price = place) FROM (SELECT *, row_number() OVER (ORDER BY seen) AS place FROM bid WHERE n = 0) s
  300|t
INSERT INTO bid (price, total) VALUES (1, 1)
  ! 428C9 "total"
INSERT INTO bid VALUES (1, 2, 3, ¦4)
  ! 42601 more expressions
CREATE TABLE u (a INT, b AS a + ¦nothing)
  ! 42703 "nothing"
CREATE TABLE u (a INT, b AS a + 1, c AS ¦b + 1)
  ! 42P17 computed column "b"
CREATE TABLE u (a INT, b AS ¦sum(a))
  ! 42803 computed columns
CREATE TABLE u (a INT, b AS a +¦, c INT)
  ! 42601 at or near ","
ALTER TABLE bid ADD ¦half AS price / 2
  ! 0A000 computed column
ALTER TABLE bid ADD COLUMN note STRING ¦COMMENT 'Free text'
  ! 0A000 COMMENT
ALTER TABLE bid ADD ¦WATERMARK FOR ts AS ts
  ! 0A000 WATERMARK
CREATE TABLE u (a INT) ¦PARTITIONED BY (a)
  ! 0A000 PARTITIONED BY

-- watermarks
CREATE TABLE t (n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '5' SECONDS)
DELETE FROM t
  ! 42809 append-only
CREATE TABLE u (n INT, WATERMARK FOR ¦n AS n)
  ! 42804 of type integer
CREATE TABLE u (p AS PROCTIME(), WATERMARK FOR ¦p AS p)
  ! 42804 PROCTIME()
CREATE TABLE u (n INT, WATERMARK FOR ¦ts AS ts)
  ! 42703 "ts"
CREATE TABLE u (é TIMESTAMP, WATERMARK FOR é AS é - INTERVAL '1' SECONDS - ¦nothing)
  ! 42703 "nothing"
CREATE TABLE u (ts TIMESTAMP, WATERMARK FOR ts AS ¦1)
  ! 42804 integer
CREATE TABLE u (ts TIMESTAMP, WATERMARK FOR ts AS ¦now())
  ! 0A000 more than the row
CREATE TABLE u (ts TIMESTAMP, WATERMARK FOR ts AS ts, WATERMARK FOR ¦ts AS ts)
  ! 42P16 multiple watermarks
CREATE TABLE u (ts TIMESTAMP, WATERMARK FOR ts ¦ts)
  ! 42601 at or near "ts"
CREATE TABLE plain (ts TIMESTAMP)
CALL tidewell.advance_watermark('public.t', '2027-01-01')
CALL tidewell.advance_watermark(¦'plain', '2027-01-01')
  ! 42809 no watermark
CALL tidewell.advance_watermark(¦'nothing', '2027-01-01')
  ! 42P01 "nothing"
CALL tidewell.advance_watermark('t', ¦'soon')
  ! 22007 "soon"
CALL ¦tidewell.advance_watermark('t')
  ! 42883 (table, time)
SELECT CURRENT_WATERMARK(TIMESTAMP '2024-01-01')
  ! 0A000 CURRENT_WATERMARK

-- the last write wins
CREATE TABLE t (k INT, v STRING CHECK (v <> 'bad'), u INT UNIQUE, CONSTRAINT key PRIMARY KEY (k) NOT ENFORCED)
CREATE TABLE child (k INT REFERENCES t ON DELETE CASCADE)
CREATE MATERIALIZED VIEW counts AS SELECT v, count(*) FROM t GROUP BY v
INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 2), (1, 'b', 1), (3, 'a', 3), (1, 'c', 1); INSERT INTO child VALUES (2)
INSERT INTO t VALUES (2, 'c', 2)
COPY t FROM STDIN <<< 3\td\t3\n4\td\t4\n3\te\t3\n5\td\t5\n4\te\t4
TABLE t
  1|c|1
  2|c|2
  3|e|3
  4|e|4
  5|d|5
TABLE counts
  c|2
  d|1
  e|2
SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 'key'
  PRIMARY KEY (k) NOT ENFORCED
TABLE child
  2
INSERT INTO t VALUES (1, 'kept', 1) ON CONFLICT DO NOTHING RETURNING k
INSERT INTO t VALUES (1, 'bad', 1), (1, 'good', 1)
  ! 23514 check
INSERT INTO t VALUES (1, 'x', 2)
  ! 23505 t_u_key
INSERT INTO t VALUES (NULL, 'x', 9)
  ! 23502 "k"
CREATE TABLE inline (k INT PRIMARY KEY NOT ENFORCED, v INT); CREATE TABLE later (k INT, v INT); ALTER TABLE later ADD PRIMARY KEY (k) NOT ENFORCED
INSERT INTO inline SELECT n % 2, n FROM generate_series(1, 100) n; INSERT INTO later SELECT 0, v FROM inline ORDER BY v
SELECT * FROM inline UNION ALL TABLE later
  0|100
  1|99
  0|100

-- like
CREATE TABLE base (k INT, ts TIMESTAMP(3), twice AS k * 2, WATERMARK FOR ts AS ts) WITH ('retention' = '0')
CREATE TABLE same LIKE base; CREATE TABLE wider (extra STRING) LIKE base (EXCLUDING OPTIONS); CREATE TABLE bare LIKE public.base (EXCLUDING ALL)
INSERT INTO same VALUES (1, '2024-01-01'); INSERT INTO wider VALUES (1, '2024-01-01', 'x'); INSERT INTO bare VALUES (1, '2024-01-01')
TABLE same
TABLE wider
  1|2024-01-01 00:00:00|2|x
DELETE FROM wider
  ! 42809 append-only
DELETE FROM bare RETURNING *
  1|2024-01-01 00:00:00
CREATE TABLE u (WATERMARK FOR ts AS ts - INTERVAL '1' DAY) LIKE base
  ! 42P16 already has a watermark
CREATE TABLE u WITH ('retention' = '1 d') LIKE base (INCLUDING OPTIONS)
  ! 22023 "retention"
CREATE TABLE u (WATERMARK FOR ts AS ts - INTERVAL '1' DAY) WITH ('retention' = '1 d') LIKE base (OVERWRITING WATERMARKS INCLUDING GENERATED)
CREATE TABLE keyed (k INT, v INT, PRIMARY KEY (k) NOT ENFORCED); CREATE TABLE copy LIKE keyed
INSERT INTO copy VALUES (1, 1), (1, 2); TABLE copy
  1|2
CREATE TABLE v (a INT) LIKE ¦nothing
  ! 42P01 "nothing"
CREATE TABLE v LIKE base (EXCLUDING ¦nothing)
  ! 42601 "nothing"

-- windows in FROM
CREATE TABLE bid (k INT, j INT, ts TIMESTAMP(3))
INSERT INTO bid VALUES (1, 1, '2024-01-01 00:00:01'), (2, 1, '2024-01-01 00:00:04')
SELECT * FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECONDS)) WHERE k = 1
  1|1|2024-01-01 00:00:01|2024-01-01 00:00:00|2024-01-01 00:00:10|2024-01-01 00:00:09.999
SELECT bid.k, window_start::time FROM TUMBLE(bid, ts, '10 s', INTERVAL '2' SECOND)
  1|23:59:52
  2|00:00:02
SELECT w.k, w.window_end::time FROM HOP(TABLE public.bid, DESCRIPTOR(ts), INTERVAL '3' SECOND, INTERVAL '6' SECOND) w
  1|00:00:03
  1|00:00:06
  2|00:00:06
  2|00:00:09
SELECT k, window_end::time FROM TABLE(CUMULATE(SIZE => INTERVAL '6' SECOND, DATA => TABLE bid, STEP => INTERVAL '3' SECOND, TIMECOL => DESCRIPTOR(ts), OFFSET => INTERVAL '1' SECOND))
  1|00:00:04
  1|00:00:07
  2|00:00:07
SELECT k, window_end::time FROM TUMBLE((SELECT k, ts AS at FROM bid WHERE k = 2), DESCRIPTOR(at), 2 * INTERVAL '1' MINUTE)
  2|00:02:00
WITH w AS (TABLE bid) SELECT count(*) FROM TUMBLE(TABLE(w), DESCRIPTOR(ts), '1 h') a JOIN TABLE(TUMBLE(TABLE (SELECT * FROM w), DESCRIPTOR(ts), '1 h')) b USING (window_start)
  4
SELECT k, window_start::time, window_end::time FROM SESSION(bid, ts, '5 s')
  1|00:00:01|00:00:09
  2|00:00:01|00:00:09
SELECT k, window_end::time FROM TABLE(SESSION(TABLE bid PARTITION BY k, DESCRIPTOR(ts), INTERVAL '5' SECOND))
  1|00:00:06
  2|00:00:09
SELECT count(DISTINCT a.window_end), count(DISTINCT b.window_end), count(DISTINCT c.window_end) FROM SESSION(TABLE bid PARTITION BY (j, k), DESCRIPTOR(ts), '5 s') a, SESSION(DATA => TABLE bid PARTITION BY j, k, TIMECOL => DESCRIPTOR(ts), GAP => '5 s') b, SESSION(bid PARTITION BY j, ts, '5 s') c
  2|2|1
SELECT * FROM LATERAL TABLE(generate_series(1, 1))
  1
SELECT * FROM TABLE(TUMBLE(TABLE ¦nothing, DESCRIPTOR(ts), INTERVAL '10' SECONDS))
  ! 42P01 "nothing"
SELECT * FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(¦nothing), INTERVAL '10' SECONDS))
  ! 42703 "nothing"
SELECT * FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECONDS)) WHERE ¦nothing
  ! 42703 "nothing"
SELECT * FROM TABLE(¦TUMBLE(TABLE bid, DESCRIPTOR(k), INTERVAL '10' SECONDS))
  ! 42804 must be a timestamp
SELECT * FROM ¦TUMBLE(bid, ts, INTERVAL '0' SECONDS)
  ! 22023 greater than zero
SELECT * FROM ¦HOP(bid, ts, '1 s')
  ! 42883 SIZE
SELECT * FROM TUMBLE(bid, ts, ¦slide => '1 s')
  ! 42883 no such argument
SELECT * FROM TUMBLE(bid, ts, ¦k * INTERVAL '1 s')
  ! 0A000 constants
SELECT * FROM TUMBLE(bid, ts, ¦10)
  ! 42804 interval
SELECT * FROM TUMBLE(¦1, ts, '1 s')
  ! 42601 a table or a query
SELECT * FROM TUMBLE(TABLE bid PARTITION BY ¦k, DESCRIPTOR(ts), '1 s')
  ! 42601 only SESSION

-- windows in GROUP BY
CREATE TABLE bid (k INT, ts TIMESTAMP(3))
INSERT INTO bid VALUES (1, '2024-01-01 00:00:01'), (2, '2024-01-01 00:00:04'), (1, '2024-01-01 00:00:07')
SELECT TUMBLE_START(ts, INTERVAL '5' SECOND)::time, TUMBLE_ROWTIME(ts, '5 s')::time, count(*) FROM bid GROUP BY TUMBLE(ts, INTERVAL '5' SECONDS) HAVING TUMBLE_END(ts, '5 s') > '2024-01-01' ORDER BY TUMBLE_END(ts, '5 s')
  00:00:00|00:00:04.999|2
  00:00:05|00:00:09.999|1
SELECT HOP_END(ts, '5 s', '10 s')::time, count(*) FROM bid WHERE k = 1 GROUP BY k, HOP(ts, '5 s', '10 s')
  00:00:05|1
  00:00:10|2
  00:00:15|1
SELECT SESSION_END(ts, '4 s')::time, count(*) FROM bid WHERE k = 1 GROUP BY SESSION(ts, '4 s')
  00:00:05|1
  00:00:11|1
SELECT k % 2, SESSION_START(ts, '7 s')::time, count(*) FROM bid GROUP BY SESSION(ts, '7 s'), k % 2
  0|00:00:04|1
  1|00:00:01|2
SELECT ¦TUMBLE_START(ts, '6 s') FROM bid GROUP BY TUMBLE(ts, '5 s')
  ! 42803 same arguments
SELECT ¦ts FROM bid GROUP BY TUMBLE(ts, '5 s')
  ! 42803 "bid.ts"
SELECT 1 FROM bid GROUP BY TUMBLE(ts, '5 s'), ¦TUMBLE(ts, '6 s')
  ! 42803 only one window

-- emit and temporal joins
CREATE TABLE o (c INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts); CREATE TABLE r (c INT, rate INT, ts TIMESTAMP(3), PRIMARY KEY (c) NOT ENFORCED, WATERMARK FOR ts AS ts)
CREATE MATERIALIZED VIEW closed AS SELECT window_end, count(*) FROM TUMBLE(o, ts, '1 d') GROUP BY window_start, window_end EMIT ON WINDOW CLOSE;
CREATE MATERIALIZED VIEW priced AS SELECT o.ts::date, x.rate FROM o LEFT JOIN r FOR SYSTEM_TIME AS OF o.ts AS x ON x.c = o.c
CREATE MATERIALIZED VIEW current AS SELECT a.rate, r.c, b.c AS b FROM o JOIN r FOR SYSTEM_TIME AS OF PROCTIME() a USING (c) JOIN r FOR SYSTEM_TIME AS OF now() ON r.c = o.c JOIN r b FOR SYSTEM_TIME AS OF PROCTIME() ON b.c = o.c
INSERT INTO r VALUES (1, 10, '2024-01-01'), (1, 19, '2024-01-03'), (1, 20, '2024-01-03'), (1, 30, '2024-01-05')
INSERT INTO o VALUES (1, '2024-01-02'), (1, '2024-01-04')
TABLE closed
  2024-01-03 00:00:00|1
CALL tidewell.advance_watermark('o', 'infinity')
TABLE priced
  2024-01-02|10
  2024-01-04|20
TABLE current
  30|1|1
  30|1|1
SELECT 1 FROM o ¦EMIT ON WINDOW CLOSE
  ! 42601 may only end CREATE MATERIALIZED VIEW
SELECT 1 FROM r FOR SYSTEM_TIME AS OF ¦ts
  ! 0A000 right of a join
SELECT 1 FROM o JOIN r FOR SYSTEM_TIME AS OF ¦o.c AS x ON true
  ! 42804 timestamp column
SELECT 1 FROM o JOIN r FOR SYSTEM_TIME AS OF o.ts AS x ON ¦r.c = 1
  ! 42P01 "r"
SELECT 1 FROM o FULL JOIN r FOR SYSTEM_TIME AS OF ¦o.ts ON true
  ! 0A000 FULL
SELECT 1 FROM o JOIN r FOR SYSTEM_TIME AS OF ¦TIMESTAMP '2024-01-01' ON true
  ! 0A000 FOR SYSTEM_TIME

-- statement sets
CREATE TABLE t (n INT CHECK (n > 0))
BEGIN STATEMENT SET; INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); END;
EXECUTE STATEMENT SET BEGIN INSERT INTO t VALUES (3); END
BEGIN STATEMENT SET
INSERT INTO t VALUES (4)
INSERT INTO t VALUES (0)
  ! 23514 check
END
SELECT sum(n) FROM t
  6

-- settings, options and hints
SET 'table.exec.state.ttl' = '36 h'; SHOW 'table.exec.state.ttl'
  36 h
SET table.exec.state.ttl = '1500'; SHOW "table.exec.state.ttl"
  1500 ms
SET 'table.exec.state.ttl' = 'long'
  ! 22023 table.exec.state.ttl
RESET 'table.exec.state.ttl'; SET 'table.local-time-zone' = 'Asia/Tokyo'; SHOW TIME ZONE
  Asia/Tokyo
SET 'parallelism.default' = '4'
  NOTICE one process
SET 'taskmanager.memory.process.size' = '4g'
  NOTICE --memory
SET 'execution.checkpointing.min-pause' = '1 s'
  NOTICE Every commit
SET 'table.exec.sink.not-null-enforcer' = 'DROP'
  ! 0A000 table.exec.sink.not-null-enforcer
SET 'table.dynamic-table-options.enabled' = 'true'
  NOTICE ALTER TABLE
CREATE TABLE tuned (n INT) WITH ('connector' = 'blackhole', 'sink.buffer-flush.max-rows' = '100')
  NOTICE has no effect
DROP TEMPORARY TABLE tuned
  ! 3F000 pg_temp
CREATE TEMPORARY VIEW `tuned` AS SELECT 1; DROP TEMPORARY VIEW IF EXISTS `tuned`; DROP TABLE tuned
CREATE TABLE t (n INT) WITH ('append_only' = 'true', 'history' = '10 min')
CREATE TABLE u (n INT) WITH ('a.key.that.is.a.good.deal.longer.than.the.names.that.postgres.keeps.whole' = '1')
  ! 22023 keeps.whole"
CREATE MATERIALIZED VIEW v AS SELECT /*+ STATE_TTL('a' = '1d', 'T' = '2 h') */ a.n FROM t a JOIN t USING (n)
SELECT /*+ STATE_TTL('nothing' = '1d') */ n FROM t
  ! 42P01 "nothing"
SELECT /*+ STATE_TTL('t' = 'long') */ n FROM t
  ! 22023 STATE_TTL
SELECT /*+ STATE_TTL(¦t) */ n FROM t
  ! 42601 STATE_TTL
SELECT n FROM t /*+ ¦STATE_TTL('t' = '1d') */
  ! 42601 after SELECT
SELECT n FROM t /*+ ¦OPTIONS('scan.startup.mode' = 'earliest-offset') */
  ! 0A000 OPTIONS

-- functions where Flink fails or has no answer
SELECT TRY_CAST('12' AS INT), TRY_CAST(70000 AS SMALLINT), TRY_CAST('abc' AS VARCHAR(2)), TRY_CAST(123.4 AS DECIMAL(2, 1)), TRY_CAST(NULL AS ARRAY<INT>)
  12||ab||
SELECT TRY_CAST(1 / 0 AS STRING)
  ! 22012 division
SELECT ¦TRY_CAST(true AS DATE)
  ! 42846 cannot cast
SELECT TRY_CAST(1 AS ¦nothing)
  ! 42704 "nothing"
SELECT n, IF(n = 0, NULL, 1 / n) FROM (VALUES (0), (1)) t (n)
  0|
  1|1
SELECT IF(¦1, 2, 3)
  ! 42804 boolean
SELECT TIMESTAMPDIFF(¦fortnight, now(), now())
  ! 22023 unit
SELECT TIMESTAMPDIFF(SECOND, DATE '1900-01-01', DATE '2024-01-01')
  ! 22003 integer
SELECT TIMESTAMPADD(YEAR, 1000000, TIMESTAMP '2024-01-01')
  ! 22008 out of range
SELECT DATE_FORMAT(TIMESTAMPTZ '2024-01-01 10:00+02', 'HH X xxx Z z'), DATE_FORMAT(DATE '2024-01-01', 'EEE'), DATE_FORMAT('infinity'::timestamp, 'y')
  08 Z +00:00 +0000 UTC|Mon|
SELECT DATE_FORMAT(now(), 'yyyy-MM-ddTHH')
  ! 0A000 "T"
SELECT DATE_FORMAT(now(), 'HH''mm')
  ! 22007 unclosed quote
SELECT DATE_FORMAT(now(), repeat('y', 1001))
  ! 54000 at most 1000
SELECT TO_TIMESTAMP_LTZ('2024-01-01 10:00 +02:00', 'yyyy-MM-dd HH:mm XXX'), CONVERT_TZ('2024-01-01 10:00:00', 'UTC', '+08:00')
  2024-01-01 08:00:00+00|2024-01-01 18:00:00
SELECT TO_TIMESTAMP_LTZ('2024-13-01')
  ! 22007 "2024-13-01"
SELECT TO_TIMESTAMP_LTZ(1, 10)
  ! 22023 precision
SELECT CONVERT_TZ('2024-01-01 10:00:00', 'UTC', 'Nowhere')
  ! 22023 "Nowhere"
SELECT FROM_UNIXTIME(61.9), FROM_UNIXTIME(1e2::float8, 'ss')
  1970-01-01 00:01:01|40
SELECT abs(UNIX_TIMESTAMP() - extract(epoch FROM now())) < 60
  t
SELECT REGEXP_EXTRACT('ab', '(?<=a)b')
  ! 0A000 REGEXP_EXTRACT
SELECT JSON_VALUE('{"a": "x"}'::jsonb, '$.a' RETURNING INT DEFAULT 7 ON ERROR), JSON_VALUE('{"a": "x"}', '$.a' ERROR ON ERROR)
  7|x
SELECT JSON_VALUE('{}', 'lax $.a' ERROR ON EMPTY)
  ! 22035 JSON_VALUE
SELECT JSON_VALUE('[1]', ¦'$[*]')
  ! 0A000 "$[*]"
SELECT ¦JSON_QUERY('[1]', '$')
  ! 0A000 JSON_QUERY
