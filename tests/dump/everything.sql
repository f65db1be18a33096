-- One of each kind of object, with the renames that would leave stored text behind.
CREATE ROLE staff NOINHERIT CREATEROLE CONNECTION LIMIT 3 VALID UNTIL '2031-01-01';
CREATE USER "Ann ""A""" PASSWORD 'hunter2' IN ROLE staff;
CREATE ROLE bob ADMIN staff;
ALTER ROLE bob SET search_path = "my app", public;
ALTER ROLE bob SET statement_timeout = '5s';
CREATE SCHEMA app AUTHORIZATION staff;
COMMENT ON SCHEMA app IS 'it''s \ here';
CREATE TYPE app.feeling AS ENUM ('sad', 'it''s ok');
ALTER TYPE app.feeling ADD VALUE 'grim' BEFORE 'sad';
CREATE SEQUENCE app.tickets AS int2 START 10 INCREMENT -2 MINVALUE -4 MAXVALUE 10 CYCLE;
CREATE SEQUENCE unused START 5;
CREATE FUNCTION app.double(n int, factor int DEFAULT 2) RETURNS int IMMUTABLE RETURN n * factor;
CREATE FUNCTION slug(title text) RETURNS text IMMUTABLE LANGUAGE python SET timeout = '20s' AS $$
def slug(title):
    return title.lower().replace("\n", "-")
$$;
CREATE FUNCTION tally(t TABLE) RETURNS TABLE (seen int) LANGUAGE python AS $$
class Tally:
    def eval(self, ctx, t):
        ctx.state["n"] = ctx.state.get("n", 0) + 1
        yield (ctx.state["n"],)
$$;
CREATE FUNCTION longest(m MAP<text, ARRAY<int>>) RETURNS int LANGUAGE python AS $$
class Longest:
    most = 0
    def accumulate(self, m):
        self.most = max(self.most, len(m))
    def result(self):
        return self.most
$$;
CREATE MODEL app.judge INPUT (body text) OUTPUT (label text)
WITH (provider = 'openai', endpoint = 'http://127.0.0.1:9/v1/chat/completions', model = 'm', 'api-key' = 'hunter2');

CREATE TABLE app.people (
    id int GENERATED ALWAYS AS IDENTITY (START 7) PRIMARY KEY,
    "Full name" varchar(20) NOT NULL UNIQUE,
    mood app.feeling DEFAULT 'sad',
    boss int REFERENCES app.people ON DELETE SET NULL DEFERRABLE,
    ticket int DEFAULT nextval('app.tickets'),
    loud text GENERATED ALWAYS AS (upper("Full name")) STORED,
    CHECK (app.double(id) > 0)
) WITH (history = '2 days');
CREATE TABLE orders (id serial, gone int, person int REFERENCES app.people, cents numeric(9, 2), note text);
CREATE UNIQUE INDEX ON orders (lower(note), cents DESC) WHERE cents > 0;
CREATE TABLE shapes (
    m MAP<STRING, ARRAY<INT>>, r ROW<a app.feeling, "B" ROW<c TIMESTAMP(3)>>, rs ARRAY<ROW<x int>>, c bpchar,
    f float8, b bytea, j json, i interval, t timestamptz, grid int[], moods app.feeling[]
);
CREATE TABLE derived (
    doc text, m MAP<text, int>, ts timestamp, a AS m['a'], b AS MAP['b', m['a']], c AS TRY_CAST(doc AS int),
    d AS JSON_VALUE(doc, '$.n' RETURNING int), e AS JSON_VALUE(doc, 'lax $.z' DEFAULT 'none' ON EMPTY ERROR ON ERROR),
    f AS TIMESTAMPDIFF(DAY, ts, TIMESTAMPADD(WEEK, 1, ts)), g AS TO_TIMESTAMP(ts::text), h AS doc::varchar(1)::varchar(9)
);
CREATE TABLE nothing ();
CREATE TABLE clicks (
    page text, millis bigint, ts AS TO_TIMESTAMP_LTZ(millis, 3), seen AS PROCTIME(),
    WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
);
CREATE TABLE rates (page text, rate int, ts timestamptz, PRIMARY KEY (page) NOT ENFORCED, WATERMARK FOR ts AS ts);
CREATE TABLE brief (n int) WITH (append_only = true, retention = '30 days');
CREATE TABLE reviews (body text);
CREATE TABLE remote (userId int, `Order` text, "Odd one" text, off bigint METADATA FROM 'offset' VIRTUAL) WITH (
    connector = 'kafka', topic = 't', format = 'json', 'properties.bootstrap.servers' = '127.0.0.1:9',
    'properties.sasl.password' = 'hunter2');
CREATE FUNCTION spent(who int, OUT total numeric, OUT orders bigint) LANGUAGE sql
AS 'SELECT sum(cents), count(*) FROM orders WHERE person = who';
CREATE TABLE doomed (n int);
CREATE FUNCTION broken() RETURNS int LANGUAGE sql AS 'SELECT n FROM doomed';
DROP TABLE doomed;

INSERT INTO app.people ("Full name", boss) VALUES ('Ann', 8), (E'B\tob\\.\n', 7);
INSERT INTO orders (person, cents, note) VALUES (8, 5, '\.'), (7, -1, NULL), (7, 2.5, 'é');
ALTER TABLE orders ADD CONSTRAINT positive CHECK (cents > 0) NOT VALID;
INSERT INTO shapes VALUES ('{"a": [1]}', ROW('sad', ROW('2027-01-01')), ARRAY[ROW(1)], 'ab ', 0.1 + 1e-16, '\x00ff',
    '{ "a" : 1 }', '1 mon -1 day', 'infinity', '{{1,2},{3,4}}', '{grim}');
INSERT INTO nothing DEFAULT VALUES;
INSERT INTO rates VALUES ('/', 2, '1970-01-01'), ('/x', 3, '1970-01-02');
INSERT INTO clicks VALUES ('/', 1000), ('/', 2000), ('/', 70000);
INSERT INTO brief VALUES (1);

SET search_path = app, public;
CREATE VIEW a_last AS SELECT 1 AS id;
CREATE VIEW everyone AS SELECT * FROM people;
CREATE OR REPLACE VIEW a_last AS SELECT max(id) AS id FROM everyone;
CREATE MATERIALIZED VIEW spending (who, total) WITH (on_error = 'skip', history = '5 min') AS
SELECT p.*::text, sum(cents), double(p.id), slug("Full name"), mood > 'grim'::feeling AS cheerful
FROM people p JOIN orders ON person = p.id GROUP BY 1, 3, 4, 5 -- by person
;
RESET search_path;
CREATE INDEX ON app.spending (total);
CREATE VIEW per_person AS SELECT p.*, count(*) FROM app.people p JOIN orders o ON o.person = p.id GROUP BY p.id;
CREATE VIEW reach AS SELECT m['a'], (r).a, r."B".c, (spent(7)).total FROM shapes;
CREATE MATERIALIZED VIEW minutes AS
SELECT window_start, count(clicks.page) FROM TUMBLE(clicks, ts, '1 min') GROUP BY window_start, window_end
EMIT ON WINDOW CLOSE;
CREATE MATERIALIZED VIEW priced AS
SELECT millis, rate FROM clicks c JOIN rates FOR SYSTEM_TIME AS OF c.ts ON rates.page = c.page;
CREATE MATERIALIZED VIEW tallies WITH (state_ttl = '1 day') AS SELECT * FROM tally(TABLE(clicks) PARTITION BY page);
CREATE MATERIALIZED VIEW judged AS SELECT * FROM ML_PREDICT(TABLE reviews, MODEL app.judge, DESCRIPTOR(body));
SET TIME ZONE 'Asia/Tokyo';
CREATE MATERIALIZED VIEW local AS SELECT ts::text FROM clicks WHERE ts > '1970-01-01 09:00:01';
RESET TIME ZONE;
CREATE MATERIALIZED VIEW ever AS SELECT count(*) FROM brief;
CREATE VIEW widest AS SELECT longest(m) FROM shapes;
CREATE SUBSCRIPTION audit FROM minutes WITH (max_lag = '1 day');

ALTER TABLE app.people RENAME "Full name" TO name;
ALTER TABLE app.people RENAME TO folk;
ALTER TABLE app.folk ADD cents int DEFAULT 3;
ALTER TABLE orders DROP gone;
ALTER TABLE clicks RENAME page TO url;
ALTER TABLE clicks RENAME TO hits;
ALTER TABLE rates RENAME rate TO price;
ALTER TABLE remote RENAME userId TO who;
ALTER VIEW app.everyone RENAME id TO number;
ALTER TYPE app.feeling RENAME TO mood;
ALTER FUNCTION app.double RENAME TO twice;
ALTER FUNCTION slug RENAME TO slugify;
ALTER SCHEMA app RENAME TO "my app";

COMMENT ON TABLE orders IS 'a';
COMMENT ON COLUMN "my app".spending.total IS 'b';
COMMENT ON CONSTRAINT positive ON orders IS 'c';
COMMENT ON CONSTRAINT people_pkey ON "my app".folk IS 'd';
COMMENT ON CONSTRAINT orders_person_fkey ON orders IS 'e';
COMMENT ON INDEX "my app".spending_total_idx IS 'f';
COMMENT ON FUNCTION spent IS 'g';
COMMENT ON FUNCTION tally IS 'h';
COMMENT ON TYPE "my app".mood IS 'i';
COMMENT ON SEQUENCE orders_id_seq IS 'j';
ALTER FUNCTION longest OWNER TO bob;
ALTER TABLE orders OWNER TO bob;
ALTER SUBSCRIPTION audit OWNER TO bob;
REVOKE DELETE ON orders FROM bob;
REVOKE ALL ON FUNCTION "my app".twice FROM PUBLIC;
REVOKE TEMPORARY ON DATABASE tidewell FROM PUBLIC;
GRANT SELECT, UPDATE ON "my app".folk TO staff WITH GRANT OPTION;
GRANT USAGE ON SEQUENCE unused TO PUBLIC;
SET ROLE staff;
GRANT SELECT ON "my app".folk TO "Ann ""A""";
RESET ROLE;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO bob;
ALTER DEFAULT PRIVILEGES FOR ROLE bob REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
CREATE TEMPORARY TABLE passing (n int);
