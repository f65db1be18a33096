-- Each line follows SELECT.

-- Literals, and the types that operators choose
1, 2147483648, 9223372036854775808, 1.50, 1e3, -2147483648, 'a', NULL, true
1 + 1.5, 1 + 1.5::real, 1::int2 * 2::int8, 1.5::real * 2, 2 ^ 3, 2 ^ 0.5, 7 / 2, 7 / 2.0, -7 % 3, 5.5 % 2
'1' + 1, 1 + '1', '1.5' * 2.0, 'a' || 'b', 'a' || 1, 1.50 || 'a', 'a' || true, 'a' || NULL, 'x' || date '2024-01-05'
'1' + '1'
1 || 1
- '1'
1 + 'a'
1 = 'a'::text
true + 1
1.5::float8 % 2
round(2.5), round(2.5::float8), round(5), round(5, 1), round('2.5'), trunc(2.59, 1), sqrt(4), sqrt(2.0), abs('-1')
round(2.5::float8, 1)
power(2, 10), power(2, 0.5), power(100, 0.5), power(10.0, -2), log(100), log(2, 8), ln(10.0), exp(1.0), mod(9, 4), floor(7), sign(-3)
length(1)
no_such_function(1)
coalesce(NULL, 1, 1.5), greatest(1, 2.5, NULL), least('b', 'a'), nullif(1, 1.0), nullif(1.5, 2), CASE WHEN true THEN 1 ELSE 2.5::real END
coalesce(1, 'a'::text)
greatest(date '2024-01-05', timestamp '2024-01-04 10:00'), least('a '::char(3), 'a'), 1 IS DISTINCT FROM NULL, num_nulls(1, NULL)

-- Casts and modifiers
1.5::int, 2.5::float8::int, true::int, 2::bool, 't'::text::bool, true::text, 12::text::int2, 1e20::float8::numeric, 0.1::real::numeric
'abcdef'::varchar(3), 'a'::char(3), 'a'::char(3)::text, 'abc'::char, 12345::varchar(2), 'a '::char(3) = 'a', 'a '::varchar = 'a'
'a'::char(3) || 'b', length('a'::char(3)), concat('a'::char(3), 'b'), 'a'::char(3) = 'a '::text, 'a'::char(3) = 'a '::varchar
1.005::numeric(5, 2), 12349::numeric(3, -2), 0.00994::numeric(2, 4), 'NaN'::numeric(3), 123456789012345678901.555::numeric(25, 2)
999.995::numeric(5, 2)
'infinity'::numeric(5, 2)
1::numeric(1001)
'a'::varchar(0)
true::int8
date '2024-01-05'::int
text(1), int4('5'), float8(1), date('2024-01-05'), date(timestamp '2024-01-05 10:00'), 'a'::name, 65::"char", 1::oid
timestamp(0) '2024-01-05 10:20:30.5', timestamptz(2) '2024-01-05 10:20:30.555', time(1) '23:59:59.96', interval(1) '-1.25 s'
interval '1' year, interval '17 mons 3 days' year, interval '1 2' day to hour, interval '1:02' minute to second, interval '90' day
x::numeric(30, 2), x::numeric(22, 0), x::numeric(25, -2) FROM (VALUES (1.005), (-123456789012345678901.555), (7), (NULL)) v (x)
x::numeric(22, 2) FROM (VALUES (1.005), (123456789012345678901.555), (7)) v (x)
x::varchar(2), x::char(3) FROM (VALUES ('a'), ('éééé'), (''), (NULL)) v (x)

-- Strings
substring('hello' FROM 2 FOR 3), substring('hello' FOR 2), substring('hello' FROM 0), position('l' IN 'hello'), overlay('hello' PLACING 'X' FROM 2 FOR 3)
trim('  a '), trim(BOTH 'x' FROM 'xax'), trim(LEADING FROM ' a '), trim(TRAILING 'xy' FROM 'ayx'), trim('\x00'::bytea FROM '\x006100'::bytea)
concat(1, NULL, true, 1.50, date '2024-01-05'), concat_ws(', ', NULL, 'a', '', 2), concat_ws(NULL, 'a'), format('%s %I %L', 1.0, 'Order', 'it''s')
concat_ws('-', a, b), concat(a, b), a || b FROM (VALUES ('a', 1), (NULL, 2), ('', NULL), (NULL, NULL)) v (a, b)
quote_literal(42), quote_nullable(NULL), quote_literal('a'), quote_ident('user'), md5(''), sha256('a'), encode('abc', 'base64'), length('é'::bytea)
encode(repeat('a', 57)::bytea, 'base64'), encode(repeat('a', 60)::bytea, 'base64'), normalize('é', NFD), 'é' IS NFC NORMALIZED
substr(t, n), substr(t, n, 2), left(t, n), right(t, n) FROM (VALUES ('hello'), (''), (NULL)) a (t), (VALUES (-9), (-1), (0), (2), (9), (NULL)) b (n) ORDER BY t, n
c::text, count(*) FROM (VALUES ('a'::char(3)), ('a '), (E'a\t'), (''), (NULL), ('b')) v (c), generate_series(1, 6) GROUP BY v.c ORDER BY v.c
repeat('ab', 1000000000)
lpad('a', 1000000000)

-- Dates and times
date '2024-01-31' + 1, date '2024-01-31' + interval '1 mon', date '2024-03-01' - '2024-02-01', timestamp '2024-01-05' + '1 hour', time '23:00' + '2 hours'
date '2024-01-31' + '1'
timestamptz '2024-03-09 12:00' + '1 day', timestamptz '2024-03-09 12:00' + '24 hours', timestamptz '2024-03-11' - '2024-03-10'
timestamptz '2024-03-11' - date '2024-03-10', date '2024-03-11' - timestamp '2024-03-10 01:00', 3 * interval '1.5 days', interval '1 mon' / 7
extract(year FROM date '2024-01-05'), extract(EPOCH FROM interval '1 day'), extract('dow' FROM timestamp '2024-01-05'), date_part('hour', time '10:00')
extract(hour FROM date '2024-01-05')
extract(year FROM '2024-01-05')
date_trunc('month', date '2024-01-05'), date_trunc('day', timestamptz '2024-01-05 03:00Z', 'Asia/Tokyo'), date_bin('15 min', timestamp '2024-01-05 10:20', '2001-01-01')
timestamp '2024-07-05 10:00' AT TIME ZONE 'Europe/Paris', timestamptz '2024-07-05 10:00Z' AT TIME ZONE 'PST', date '2024-07-05' AT TIME ZONE 'UTC'
timestamptz '2024-07-05 10:00Z' AT TIME ZONE INTERVAL '-08:00', '2024-07-05 10:00' AT TIME ZONE 'UTC', to_timestamp(1700000000), to_timestamp(1.5)
(date '2024-01-01', date '2024-02-01') OVERLAPS (date '2024-01-15', interval '1 day'), age(date '2024-03-01', date '2000-01-31')
make_interval(days => 3, secs => 1.5), make_interval(1, 2), make_interval(), make_date(year => 2024, day => 5, month => 1)
make_interval(fortnights => 1)

-- Series
generate_series(1, 5), generate_series(10, 1, -4)
* FROM generate_series(2147483646, 2147483647)
* FROM generate_series(9223372036854775806, 9223372036854775807)
* FROM generate_series(1, 0)
* FROM generate_series(1, NULL)
* FROM generate_series(1, 2, 0)
* FROM generate_series(1.0, 2, 0.25)
* FROM generate_series(1, 'NaN'::numeric)
* FROM generate_series(date '2024-01-31', date '2024-05-01', '1 mon')
* FROM generate_series(timestamp '2024-01-02', '2024-01-01', '-7 hours')
* FROM generate_series(timestamptz '2024-03-09', '2024-03-12', '1 day')
* FROM generate_series(timestamptz '2024-03-10', '2024-03-10 05:00', '1 hour')
* FROM generate_series(timestamp '2024-01-01', '2024-01-02', '0')
a, b FROM generate_series(-1, 9) a, generate_series(2, a, 2) b ORDER BY a, b
count(*), sum(x), min(x), max(x) FROM generate_series(1, 3000) x
generate_series('1', '2')

-- The session
now() = current_timestamp, now() = 'now', current_date = 'today', localtimestamp = now(), now() <= statement_timestamp(), now() <= clock_timestamp()
pg_typeof(localtime(0)), pg_typeof(current_user), pg_typeof(1.5), pg_typeof('a'), pg_typeof('a'::char(2)), pg_typeof(ARRAY[1]), pg_typeof(now())::text
pg_typeof(1) = 'int'::regtype, 'varchar(3)'::regtype::oid, format_type(1700, 327686), format_type(1042, NULL), age(current_date) = '0'
'nothing'::regtype
'float(10)'::regtype, 'interval day to second'::regtype, 'national char varying(3)'::regtype, 'int ARRAY[3]'::regtype, 'int [ ] /* c */'::regtype, 'numeric(5,-2)'::regtype
''::regtype
'int int'::regtype
'timestamp with'::regtype
'setof int'::regtype
'int IS NULL; COMMENT ON TYPE text'::regtype
'int4(3)'::regtype
'varchar(0)'::regtype
'float(0)'::regtype
to_regtype('23')
to_regclass('1259'), to_regrole('10'), to_regtype('_nothing')
'0x1F'::xid, '010'::xid, '089'::xid, ' 12abc'::xid, ''::xid, '-1'::xid, '4294967297'::xid, '-99999999999999999999999'::xid
current_schema, current_setting('timezone'), current_setting('no.such', true), set_config('a.b', 'c', true), pg_sleep(0), pg_is_in_recovery()
current_setting('no_such')
version() LIKE 'PostgreSQL 15%', pg_backend_pid() > 0, current_user = session_user, current_database() = current_catalog
count(DISTINCT random()), bool_and(random() BETWEEN 0 AND 1), count(DISTINCT gen_random_uuid()) FROM generate_series(1, 50)
