"""COPY in and out: the same rows, bytes and errors as PostgreSQL, with the same line and column named."""

import os
import random
import struct

import pytest

from tests.support.raw import COPY_DONE, Raw, copy_data, query
from wire.copy_format import BINARY_HEADER, BINARY_TRAILER

RANDOM_INPUTS = int(os.environ.get("TIDEWELL_TEST_COPY_INPUTS", 150))
QUOTED_END_MARKER = r'\\."'  # An error may quote a last line with or without it.
ORDERS = """
CREATE TABLE t (id int PRIMARY KEY, name varchar(5) NOT NULL DEFAULT 'none', price numeric(5, 2), day date)"""
ONE, GOOD = struct.pack("!hii", 1, 4, 1), b"".join(b"%d,ok,1.5,2024-01-01\n" % id for id in range(100, 160))

INPUTS = [
    ("", b"1\ta\\tb\t1.005\t2024-02-29\n2\t\\\\N\t\\N\t\\N\n\\.\nignored"),
    ("", b"1\ta\t1\t2024-01-01\r\n2\tb\t2\t2024-01-02\r\n"),
    ("", b"1\ta\t1\t2024-01-01\r\n2\tb\t2\t2024-01-02\n"),
    ("", b"1\ta\t1\n"),
    ("", b"1\ta\t1\t2024-01-01\textra\n"),
    ("(price, id) FROM STDIN", b"1\t1\n2\t2"),
    ("(DELIMITER '|', NULL '', HEADER)", b"any|thing\n1|a||\n"),
    ("CSV HEADER", b'id,name,price,day\n 1 ,"a,""b", 2 ,\n2,"",,\n3,"x\ny",,"2024-01-01"\n'),
    ("CSV", b"\xef\xbb\xbf1,a,,\n"),
    ("CSV", b"1,a,,\n\n"),
    *(
        (f"CSV ENCODING '{name}'", b"1,\x80\xa4\xe9,,\n")
        for name in ("WIN1252", "latin9", "ISO-8859-2", "KOI8R")
    ),
    ("CSV HEADER", "id\n".encode("utf-16")),
    ("CSV", b'1,"a\nb",,\n2,"open,,\n'),
    ("(FORMAT csv, HEADER match)", b"id,name,price,day\n1,a,,\n"),
    ("(FORMAT csv, HEADER match)", b"id,Name,price,day\n"),
    ("(FORMAT csv, HEADER match)", b"id,name\n"),
    ("(FORMAT csv, FORCE_NOT_NULL (name), FORCE_NULL (price))", b'1,,"",\n'),
    ("(FORMAT csv, QUOTE '''', ESCAPE '\\', DELIMITER ';')", b"1;'a\\'b;';;\n"),
    *(
        ("CSV", before + bad + b"\n2,ok,,\n")
        for before in (b"", GOOD)
        for bad in (
            b"x,a,,",
            b"99999999999,a,,",
            b"0x10,a,,",
            b"1,longer,,",
            b"1,,,",
            b"1;a;;",
            b"1,longer",
            b"1,longer,x,",
            b"x,a,,,extra",
            b"1,a,1000,",
            b'1,a,"1,5",',
            b"1,a,,2023-02-29",
            b"1,a,,Jan 8 1999",
            b"1,a,,\n1,b,,",
            b"1,a,x,\ny,b,,",
            b"1,a," + "é".encode() * 70 + b",",
        )
    ),
    *(
        ("(id) FROM STDIN BINARY", data)
        for data in (
            BINARY_HEADER + ONE + BINARY_TRAILER,
            BINARY_HEADER + ONE,
            BINARY_HEADER[:-1] + b"\2ex" + ONE,
            BINARY_HEADER + ONE[:-1],
            BINARY_HEADER + ONE + BINARY_TRAILER + b"more",
            BINARY_HEADER + struct.pack("!hih", 1, 2, 1),
            BINARY_HEADER + struct.pack("!hiq", 1, 8, 1),
            BINARY_HEADER + struct.pack("!hi", 1, -2),
            BINARY_HEADER + struct.pack("!h", 2),
            BINARY_HEADER[:13],
            b"1\n",
            b"",
        )
    ),
]

EVERY_TYPE = """
CREATE TABLE t AS SELECT n, n::int2 AS small, n * 10000000000 AS big, n % 2 = 0 AS even,
    n / 7.0::float8 AS double, (n / 3.0)::float4 AS single, (n / 8.0)::numeric(9, 3) AS fixed,
    nullif(n, 3) / 7.0 AS free,
    date '2024-02-01' + n AS day, timestamp '2024-01-01' + n * interval '1.5 s' AS moment,
    timestamptz '2024-03-01 00:00+00' + n * interval '1 day' AS instant, n * interval '1 day 1 min' AS span,
    CASE n % 6 WHEN 0 THEN '' WHEN 1 THEN E'a\\tb\\n\\\\' WHEN 2 THEN 'é,"'
    WHEN 3 THEN '\\.' WHEN 4 THEN 'N' END AS note, '\\x00ff'::bytea AS bytes
FROM generate_series(-30, 30) n"""
FORMATS = [
    "FORMAT text",
    "FORMAT csv, HEADER",
    "FORMAT binary",
    "DELIMITER ',', NULL 'N', HEADER",
    "FORMAT csv, NULL 'N', QUOTE '''', ESCAPE '\\'",
]


@pytest.fixture
def clients(tidewell_server, postgres, postgres_cluster):
    with Raw(tidewell_server) as ours, Raw(postgres_cluster) as theirs:
        yield ours.log_in(), theirs.log_in()


def ask_both(clients, text):
    got, want = (client.ask(text) for client in clients)
    assert got == want, text
    return got


def load(client, options, data):
    """The answers to a COPY and to a read of its table, which is then left empty."""
    client.ask("BEGIN")
    command = options if "STDIN" in options else f"FROM STDIN {options}"
    client.send(query(f"COPY t {command}") + copy_data(data) + COPY_DONE)
    answers = client.until("Z")
    answers += client.ask("SELECT * FROM t ORDER BY 1, 2") if answers[-1] == ("Z", b"T") else []
    client.ask("ROLLBACK")
    return answers


def assert_same_loads(clients, inputs):
    differences = []
    for options, data in inputs:
        got, want = (load(client, options, data) for client in clients)
        if repr(got).replace(QUOTED_END_MARKER, '"') != repr(want).replace(QUOTED_END_MARKER, '"'):
            differences.append(f"{options} {data[:200]}\n   got {got[1:4]}\n  want {want[1:4]}")
    assert not differences, "\n".join(differences[:10])


@pytest.mark.both_profiles
def test_input(clients):
    ask_both(clients, ORDERS)
    assert_same_loads(clients, INPUTS)


@pytest.mark.parametrize("good_rows", [0, 60])
@pytest.mark.parametrize("field", [b"caf\xe9", b"a\0", b"\\000", b"\\xff", b"\xed\xa0\x80"])
def test_invalid_utf8_is_named_by_line_and_column(field, good_rows, tidewell_server, tidewell):
    tidewell.execute(ORDERS)
    with Raw(tidewell_server) as client:
        data = b"".join(GOOD.splitlines(keepends=True)[:good_rows]) + b"1,%s,1,2024-01-01" % field
        _, error, _ = load(client.log_in(), "DELIMITER ','", data)
    assert (error[2], error[5]) == ("22021", f"COPY t, line {good_rows + 1}, column name")


@pytest.mark.parametrize(
    "options", ["", "(HEADER)", "CSV", "(FORMAT csv, ESCAPE '\\', NULL 'a', FORCE_NULL (b))"]
)
def test_random_input(options, clients):
    rng, separator = random.Random(options), b"," if "csv" in options.lower() else b"\t"
    noise = [b"a", b"7", b" ", separator, b"\n", b"\r", b"\\", b"\\.", b"\\N", b"\\x4", b'"', b'""', b'"a"']

    def field():
        return b"".join(rng.choices(noise, [9, 9, *[1] * 11], k=rng.randrange(4)))

    def lines(newline):
        return newline.join(field() + separator + field() for _ in range(rng.randint(1, 3))) + rng.choice(
            (b"", newline)
        )

    ask_both(clients, "CREATE TABLE t (a text, b text)")
    assert_same_loads(
        clients, [(options, lines(rng.choice((b"\n", b"\r\n", b"\r")))) for _ in range(RANDOM_INPUTS)]
    )


@pytest.mark.both_profiles
def test_every_type_goes_out_and_comes_back(clients):
    ask_both(clients, f"SET TIME ZONE 'Europe/Paris'; {EVERY_TYPE}")
    ask_both(clients, "COPY (SELECT note FROM t ORDER BY n) TO STDOUT CSV")
    ask_both(clients, "COPY (SELECT n, note FROM t ORDER BY n) TO STDOUT CSV HEADER FORCE QUOTE *")
    ask_both(clients, "COPY (SELECT FROM t WHERE n > 99) TO STDOUT BINARY")
    dumps = [
        (f"({each})", ask_both(clients, f"COPY (SELECT * FROM t ORDER BY n) TO STDOUT ({each})"))
        for each in FORMATS
    ]
    ask_both(clients, "COPY (DELETE FROM t WHERE n = 1 RETURNING *) TO STDOUT; TRUNCATE t")
    assert_same_loads(
        clients, [(options, b"".join(each[1] for each in dump if each[0] == "d")) for options, dump in dumps]
    )


@pytest.mark.parametrize(
    "last, error", [(b"", None), (b"x\t\n", 'line 40001, column id: "x"'), (b"7\t\n", "line 40001")]
)
def test_input_of_several_batches_is_stored_whole_or_not_at_all(last, error, tidewell_server, tidewell):
    tidewell.execute("CREATE TABLE t (id int PRIMARY KEY, note text)")
    data = b"".join(b"%d\t%s\n" % (id, b"x" * 250) for id in range(40_000)) + last
    with Raw(tidewell_server) as client:
        pieces = (copy_data(data[at : at + 50_001]) for at in range(0, len(data), 50_001))
        client.log_in().send(query("COPY t FROM STDIN") + b"".join(pieces) + COPY_DONE)
        answer = client.until("Z")[1]
    assert answer[-1] == (b"COPY 40000\0" if error is None else f"COPY t, {error}")
    stored = tidewell.execute("SELECT count(DISTINCT id), sum(length(note)) FROM t").fetchone()
    assert stored == ((40_000, 10_000_000) if error is None else (0, None))
