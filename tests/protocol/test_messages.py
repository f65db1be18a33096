"""Sequences of messages, well formed or not, get the answers that PostgreSQL gives."""

import os
import random
import signal
import socket
import struct
from contextlib import ExitStack

import pytest

from tests.support.raw import (
    COPY_DONE,
    FLUSH,
    SYNC,
    Raw,
    bind,
    close,
    copy_data,
    describe,
    execute,
    message,
    parse,
    query,
    run,
    strings,
    transcript,
)

TABLE = query(
    "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'a'), (2, NULL), (3, 'c')"
)
ROWS = "SELECT * FROM t ORDER BY id"
COPY = "COPY t FROM STDIN"

SEQUENCES = {
    "empty queries": [query(""), query(" ; -- no\n;"), run(""), describe("S"), execute(), SYNC],
    "a script stops at its error": [query("INSERT INTO t VALUES (4); SELECT nope; INSERT INTO t VALUES (5)")],
    "a script commits in parts": [query("INSERT INTO t VALUES (4); COMMIT; INSERT INTO t VALUES (5), (1)")],
    "a script with bad syntax runs nothing": [query("INSERT INTO t VALUES (4); SELECT 'é' FROM FROM")],
    "no columns": [query("SELECT FROM t"), run("SELECT"), SYNC],
    "inferred parameters": [
        parse("SELECT $1, $2 + 1, $3::numeric(4, 1) FROM t WHERE id = $4"),
        describe("S"),
        SYNC,
    ],
    "declared parameters": [
        parse("SELECT $1, $2", oids=[21, 0, 25]),
        describe("S"),
        bind("1", "b", None),
        execute(),
        SYNC,
    ],
    "an unused parameter": [parse("SELECT $2::int"), SYNC, query("SELECT $1")],
    "formats": [
        run(
            "SELECT $1::int8, $2::text, $3::float8",
            bytes(8),
            "é",
            "1.5",
            formats=[1, 1, 0],
            results=[0, 1, 1],
        ),
        SYNC,
    ],
    "one format for all": [run(ROWS, formats=[1], results=[1]), SYNC],
    "wrong counts": [
        run("SELECT $1::int"),
        SYNC,
        run("SELECT $1::int", "1", formats=[0, 0]),
        SYNC,
        run(ROWS, results=[0] * 3),
        SYNC,
    ],
    "bad values": [
        run("SELECT $1::int", "x"),
        SYNC,
        *(run("SELECT $1::int", bytes(size), formats=[1]) + SYNC for size in (2, 5)),
    ],
    "bad UTF-8": [
        query(b"SELECT '\xff'"),
        run(b"SELECT '\xe2\x82'") + SYNC,
        *(
            run("SELECT $1::text", value, formats=[code]) + SYNC
            for value in (b"a\xc3(", b"a\0")
            for code in (0, 1)
        ),
    ],
    "row limits": [
        parse(ROWS),
        bind(),
        execute(limit=2),
        FLUSH,
        execute(limit=1),
        execute(limit=1),
        execute(),
        SYNC,
    ],
    "a limit does not stop a write": [parse("INSERT INTO t VALUES (4), (5)"), bind(), execute(limit=1), SYNC],
    "a limit on RETURNING": [
        parse("INSERT INTO t VALUES (4), (5) RETURNING id"),
        bind(),
        execute(limit=1),
        SYNC,
    ],
    "a finished command": [run("DELETE FROM t"), execute(), SYNC],
    "portals end with their transaction": [
        parse(ROWS),
        bind(portal="p"),
        execute("p", 1),
        SYNC,
        execute("p"),
        SYNC,
    ],
    "portals take turns": [
        query("BEGIN"),
        parse(ROWS, "s")
        + bind(statement="s", portal="p")
        + bind(statement="s", portal="q")
        + close("S", "s"),
        execute("p", 1)
        + execute("q", 2)
        + SYNC
        + query("FETCH 1 p")
        + execute("p")
        + close("P", "q")
        + execute("q")
        + SYNC,
        query("ROLLBACK"),
    ],
    "names are unique": [
        parse(ROWS, "s"),
        parse(ROWS, "s"),
        SYNC,
        *[bind(statement="s", portal="p")] * 2,
        SYNC,
    ],
    "unknown names": [
        each + SYNC
        for each in (bind(), bind(statement="s"), describe("S", "s"), describe("P", "p"), close("S", "s"))
    ],
    "the unnamed statement outlives Sync, not a query": [
        parse(ROWS),
        SYNC,
        bind(),
        execute(),
        SYNC,
        query("SELECT 1"),
        bind(),
        SYNC,
    ],
    "several commands": [parse("SELECT 1; SELECT 2"), SYNC],
    "a pipeline is one transaction": [*(run("INSERT INTO t VALUES ($1)", id) for id in "4516"), SYNC],
    "each Sync commits": [run("INSERT INTO t VALUES ($1)", id) + SYNC for id in "4516"],
    "a query follows Flush": [run("INSERT INTO t VALUES (4)"), FLUSH, query("SELECT 1 / 0")],
    "a failed block": [
        parse(ROWS, "s") + run("BEGIN") + run("SELECT nope") + SYNC,
        *(each + SYNC for each in (parse(ROWS), bind(statement="s"), describe("S", "s"), run("COMMIT"))),
    ],
    "empty queries in a failed block": [
        run("BEGIN") + parse("", "s") + bind(statement="s", portal="p") + run("SELECT nope") + SYNC,
        query(""),
        *(each + SYNC for each in (run(""), bind(statement="s"), describe("S", "s"), describe("P", "p"))),
        execute("p") + SYNC,
        query("ROLLBACK"),
    ],
    "a statement follows its table": [
        parse("SELECT * FROM t", "s") + SYNC,
        query("DROP TABLE t; CREATE TABLE t (id int, note text); INSERT INTO t VALUES (9)"),
        bind(statement="s") + execute() + SYNC,
        query("DROP TABLE t; CREATE TABLE t (id text)"),
        bind(statement="s") + execute() + SYNC,
    ],
    "SQL and the protocol share names": [
        parse(ROWS, "s") + SYNC + query("EXECUTE s; DEALLOCATE s; PREPARE s AS SELECT $1 + 1"),
        describe("S", "s") + bind("1", statement="s") + execute() + run("EXECUTE s (2)", results=[1]) + SYNC,
    ],
    "a cursor with parameters": [
        run("BEGIN")
        + run("DECLARE c CURSOR FOR SELECT * FROM t WHERE id > $1 ORDER BY id", "1")
        + describe("P", "c"),
        run("FETCH 1 c", results=[1]) + execute("c") + run("COMMIT") + SYNC,
    ],
    "COPY in pieces": [
        query(COPY),
        copy_data("4\t"),
        copy_data(""),
        FLUSH,
        SYNC,
        copy_data("d\n5\te"),
        COPY_DONE,
    ],
    "COPY by Execute": [
        run(COPY),
        SYNC,
        copy_data("4\td\n"),
        COPY_DONE,
        SYNC,
        run("COPY t TO STDOUT (FORMAT binary)"),
        SYNC,
    ],
    "COPY in a script": [
        query(f"{COPY}; {COPY}"),
        copy_data("4\td\n"),
        COPY_DONE,
        copy_data("5\te\n"),
        COPY_DONE,
    ],
    "COPY messages out of place": [copy_data("4\td\n"), COPY_DONE, message("f", strings("no"))],
    "malformed bodies": [
        message("Q", b"SELECT 1"),
        message("Q", b"SELECT 1\0x"),
        *(parse(ROWS) + message(kind, body) + SYNC for kind in "PBDEC" for body in (b"", b"\0\0")),
        parse(ROWS) + message("B", bind()[5:] + b"x") + SYNC,
        message("D", b"X\0") + SYNC,
    ],
    "an unknown message": [message("?")],
}


@pytest.mark.parametrize("messages", SEQUENCES.values(), ids=SEQUENCES.keys())
def test_answers(messages, tidewell_server, postgres, postgres_cluster):
    data = TABLE + b"".join(messages) + query(ROWS.removesuffix(" ORDER BY id") + " ORDER BY 1")
    assert transcript(tidewell_server, data) == transcript(postgres_cluster, data)


@pytest.mark.parametrize(
    "ending, error",
    [
        (message("f", strings("gave up")), ("57014", "COPY from stdin failed: gave up")),
        (query("SELECT 1"), ("08P01", "unexpected message type 0x51 during COPY from stdin")),
    ],
)
def test_an_abandoned_copy_changes_nothing(ending, error, tidewell_server, tidewell):
    answers = transcript(tidewell_server, TABLE + query(COPY) + copy_data("4\td\n") + ending)
    assert [each[2:4] for each in answers if each[0] == "E"] == [error]
    assert tidewell.execute("SELECT count(*) FROM t").fetchone() == (3,)


@pytest.mark.parametrize("codes", [{"formats": [2]}, {"results": [-1]}])
def test_an_unknown_format_code_is_refused(codes, tidewell_server):
    assert transcript(tidewell_server, run("SELECT $1::int", "1", **codes) + SYNC)[1][2] == "22023"


@pytest.mark.parametrize("length", [3, 2**30, 2**32 - 1])
def test_an_impossible_length_ends_the_connection_and_its_transaction(length, tidewell_server, tidewell):
    answers = transcript(tidewell_server, TABLE + run("DELETE FROM t") + b"Q" + struct.pack("!I", length))
    assert answers[-1][:4] == ("E", "FATAL", "08P01", "invalid message length")
    assert tidewell.execute("SELECT count(*) FROM t").fetchone() == (3,)


def test_damaged_messages_never_cause_an_internal_error(tidewell_server, tidewell):
    rng = random.Random(9)
    tidewell.execute("CREATE TABLE t (id int PRIMARY KEY, note text)")
    whole = [
        *(
            parse("SELECT $1::int, * FROM t", "s", [23]),
            bind(bytes(4), statement="s", formats=[1], results=[0]),
        ),
        *(
            describe("P"),
            execute(limit=1),
            close("S", "s"),
            SYNC,
            query(COPY),
            copy_data("4\td\n"),
            COPY_DONE,
        ),
    ]
    for _ in range(300):
        messages = list(whole)
        for place in rng.sample(range(len(messages)), 2):
            body = bytearray(messages[place][5:] or b"x")
            body[rng.randrange(len(body))] = rng.choice((0, 1, 128, 255))
            messages[place] = message(chr(messages[place][0]), bytes(body[: rng.choice((None, None, -1, 3))]))
        answers = transcript(tidewell_server, b"".join(messages))
        assert not [each for each in answers if each[0] == "E" and each[2] == "XX000"]
    assert tidewell.execute("SELECT 1").fetchone() == (1,)


def test_a_now_literal_is_not_as_old_as_the_previous_statement(tidewell):
    (earlier,) = tidewell.execute("SELECT clock_timestamp()").fetchone()
    assert tidewell.execute("SELECT 'now'::timestamptz > %s", [earlier]).fetchone() == (True,)


def test_clients_that_ask_in_the_same_instant_get_what_each_would_alone(tidewell_server):
    texts = [f"SELECT {n} / {n % 5}" if n % 7 else f"SELECT {n}, pg_sleep(0.01)" for n in range(50)]
    with ExitStack() as stack:
        clients = [stack.enter_context(Raw(tidewell_server)).log_in() for _ in texts]
        alone = list(map(Raw.ask, clients, texts))
        os.kill(tidewell_server.pid, signal.SIGSTOP)
        for number, (client, text) in enumerate(zip(clients, texts, strict=True)):
            client.send(query(text) * (1 + number % 2))
        clients[2].socket.shutdown(socket.SHUT_RDWR)
        os.kill(tidewell_server.pid, signal.SIGCONT)
        for number, client in enumerate(clients):
            for _ in range(0 if number == 2 else 1 + number % 2):
                assert client.until("Z") == alone[number]
