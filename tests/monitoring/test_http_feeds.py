"""/subscribe: its events, its filters, resuming, and tokens."""

import json
from urllib.parse import quote, urlencode

import psycopg
import pytest

from server.http.events import Events
from tests.monitoring.conftest import SHOP
from tests.support.http import basic, bearer, events, request, send
from tests.support.server import Server
from tests.support.waiting import eventually

FEEDS = "SELECT wait_event FROM pg_stat_activity WHERE application_name = 'tidewell feed'"


def changes(event):
    id, name, data = event
    assert (name, id) == ("message", str(data["time"]))
    return [(each["diff"], *each["row"].values()) for each in data["changes"]]


def token_for(db, name, filter, lifetime="1 hour"):
    return db.execute("SELECT tidewell.feed_token(%s, %s, %s)", [name, filter, lifetime]).fetchone()[0]


def test_one_event_for_each_tick_and_resuming_across_a_crash(tmp_path):
    with Server(tmp_path / "data", "stressed", http=True) as server:
        with server.connect() as db:
            db.execute("""CREATE TABLE orders (who int, amount numeric);
                CREATE MATERIALIZED VIEW totals AS SELECT who, sum(amount) FROM orders GROUP BY who""")
            path = f"/subscribe/totals?token={token_for(db, 'totals', 'who=7')}"
            with send(server, path) as response:
                assert response.headers["Content-Type"].startswith("text/event-stream")
                feed = events(response)
                first = next(feed)
                assert first[2]["snapshot"] and changes(first) == []
                db.execute("INSERT INTO orders VALUES (8, 1)")
                db.execute("INSERT INTO orders VALUES (7, 1.5), (7, 1), (8, 1)")
                last = next(feed)
                assert changes(last) == [(1, 7, 2.5)] and not last[2]["snapshot"]
            db.execute("INSERT INTO orders VALUES (7, 1)")
            db.execute("DELETE FROM orders")
        server.restart(kill=True)
        with send(server, path, {"Last-Event-ID": last[0]}) as response:
            feed = events(response)
            assert [changes(next(feed)) for _ in "12"] == [[(-1, 7, 2.5), (1, 7, 3.5)], [(-1, 7, 3.5)]]
            server.stop()
            assert [(name, data["sqlstate"]) for _, name, data in feed] == [("failure", "57P01")]


def test_events_do_not_depend_on_where_the_rows_are_cut():
    lines = [
        b'5\1f\1%d\1{"n":1}\n' % 2,
        b'5\1f\1-1\1\2{"n":\r\n2}\2\n',
        b"5\1t\1\1\n",
        b"6\1t\1\1\n",
        b"15000005\1t\1\1\n",
    ]
    expected = (
        b'id: 5\ndata: {"time":5,"snapshot":true,'
        b'"changes":[{"diff":2,"row":{"n":1}},{"diff":-1,"row":{"n":  2}}]}\n\n'
        b"id: 15000005\n\n"
    )
    for cut in range(len(lines)):
        stream = Events(snapshot=True)
        assert stream.reword(b"".join(lines[:cut])) + stream.reword(b"".join(lines[cut:])) == expected


@pytest.mark.parametrize(
    "text", ["x' OR '1'='1", "\\'); DROP TABLE t; --", "\n\ndata: {}\n\nid: 1\r\x01\x02 é&=`", ""]
)
def test_names_and_values_stay_text(open_server, db, text):
    db.execute(
        """DROP TABLE IF EXISTS "Odd"" name"; CREATE TABLE "Odd"" name" ("a""b" text, token int, fed json)"""
    )
    db.execute(
        'INSERT INTO "Odd"" name" VALUES (%s, 1, %s), (%s, 2, null), (%s, 1, null)',
        [text, "[1,\n2]", text, "z"],
    )
    path = "/subscribe/" + quote('public."Odd"" name"') + "?" + urlencode({'a"b': text, '"token"': 1})
    with send(open_server, path) as response:
        assert changes(next(events(response))) == [(1, text, 1, [1, 2])]


@pytest.mark.parametrize(
    ("path", "last_id", "status", "sqlstate"),
    [
        ("absent", "", 404, "42P01"),
        ("pg_class", "", 400, "42809"),
        ("plain?nope=1", "", 400, "42703"),
        ("plain?n=x", "", 400, "22P02"),
        ("plain?n=%00", "", 400, "22023"),
        ("plain?n=1&n=2", "", 400, "22023"),
        ("plain", "1; SELECT 1", 400, "22023"),
        ("plain", "1", 409, "55000"),
        ("plain?token=", "", 401, "28000"),
    ],
)
def test_a_bad_request_has_its_status(open_server, db, path, last_id, status, sqlstate):
    db.execute("CREATE TABLE IF NOT EXISTS plain (n int)")
    answer = request(open_server, f"/subscribe/{path}", {"Last-Event-ID": last_id})
    assert (answer.status, answer.json["sqlstate"]) == (status, sqlstate)


def test_only_invited_origins_may_read(open_server, db):
    db.execute("CREATE TABLE shown (n int)")
    with send(open_server, "/subscribe/shown", {"Origin": SHOP, "Sec-Fetch-Site": "cross-site"}) as response:
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, SHOP)
    preflight = request(open_server, "/subscribe/shown", {"Origin": SHOP}, method="OPTIONS")
    assert preflight.status == 204 and "Last-Event-ID" in preflight.headers["Access-Control-Allow-Headers"]
    refused = request(open_server, "/subscribe/shown", {"Origin": f"{SHOP}.other.example"})
    assert (refused.status, refused.headers["Access-Control-Allow-Origin"]) == (403, None)


def test_a_stalled_client_holds_up_only_its_own_feed_and_misses_nothing(open_server, db):
    db.execute("CREATE TABLE wide (n int, s text)")
    with send(open_server, "/subscribe/wide") as response:
        feed = events(response)
        next(feed)
        db.execute("INSERT INTO wide SELECT n, repeat('x', 1000) FROM generate_series(1, 30000) n")
        eventually(lambda: db.execute(FEEDS).fetchall() == [("ClientWrite",)])
        db.execute("INSERT INTO wide VALUES (0, '')")
        assert sorted(n for _, n, _ in changes(next(feed))) == list(range(1, 30001))
        assert changes(next(feed)) == [(1, 0, "")]
    eventually(
        lambda: db.execute("SELECT subscribers FROM tidewell.tables WHERE name = 'wide'").fetchone() == (0,)
    )


def test_a_token_shows_its_own_rows_and_no_others(locked_server, admin):
    admin.execute("""CREATE TABLE inbox (who text, n int); CREATE TABLE other (who text);
        INSERT INTO inbox VALUES ('a&b', 1), ('a&b', 2), ('c', 3);
        CREATE USER app PASSWORD 'x'; GRANT SELECT ON inbox TO app; SET ROLE app""")
    token = token_for(admin, "inbox", "who=a%26b")
    as_json = admin.execute(
        "SELECT tidewell.feed_token('inbox', jsonb_build_object('n', 3), '1h')"
    ).fetchone()[0]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        token_for(admin, "other", "")
    admin.execute("RESET ROLE")

    def snapshot(path, headers=None):
        with send(locked_server, f"/subscribe/{path}", headers) as response:
            return (
                sorted(n for _, _, n in changes(next(events(response))))
                if response.status == 200
                else response.status
            )

    assert snapshot(f"inbox?token={token}") == snapshot("inbox?who=a%26b", bearer(token)) == [1, 2]
    assert [snapshot(f"inbox?n={n}&token={token}") for n in (2, 3, "x")] == [[2], [], 400]
    assert snapshot(f"inbox?token={as_json}") == [3]
    assert [snapshot(f"{path}token={token}") for path in ("inbox?who=c&", "other?", "absent?")] == [403] * 3
    spliced = as_json.split(".")[0] + "." + token.split(".")[1]
    assert [snapshot(path) for path in ("inbox", f"inbox?token={spliced}", f"inbox?token={token}%C3%A9")] == [
        401
    ] * 3
    assert [snapshot(name, basic("app", "x")) for name in ("inbox", "other")] == [[1, 2, 3], 403]
    assert request(locked_server, "/sql", bearer(token), {"sql": "TABLE inbox"}).status == 401

    with send(locked_server, f"/subscribe/inbox?token={token}") as response:
        next(feed := events(response))
        admin.execute("REVOKE SELECT ON inbox FROM app")
        admin.execute("INSERT INTO inbox VALUES ('a&b', 4)")
        assert [(name, data["sqlstate"]) for _, name, data in feed] == [("failure", "42501")]
    assert snapshot(f"inbox?token={token}") == 403


def test_a_token_ends_its_feed_when_it_expires(open_server, db):
    db.execute("CREATE TABLE brief (n int)")
    path = f"/subscribe/brief?token={token_for(db, 'brief', '', '0.3 s')}"
    assert "the token has expired" in request(open_server, path).text
    assert request(open_server, path).status == 401


def test_a_token_does_not_learn_of_anothers_failing_row(open_server, db):
    db.execute("""CREATE TABLE typed (who int, s text);
        CREATE MATERIALIZED VIEW numbers AS SELECT who, s::int FROM typed;
        INSERT INTO typed VALUES (2, 'private')""")
    answer = request(open_server, f"/subscribe/numbers?token={token_for(db, 'numbers', 'who=1')}")
    assert answer.status == 409 and "private" not in answer.text
    assert "private" in request(open_server, "/subscribe/numbers?who=1").text


@pytest.mark.parametrize(
    ("filter", "sqlstate"),
    [
        ("nope=1", "42703"),
        ("n", "22023"),
        ("n = 1", "42703"),
        ("n=1&n=2", "22023"),
        ('{"n": null}', "22023"),
        ('{"n": [1]}', "22023"),
        ('{"n": "\\ud800"}', "22023"),
        (json.dumps({"n": "1" * 2000}), "54000"),
    ],
    ids=lambda each: each[:20],
)
def test_a_bad_filter_gives_no_token(db, filter, sqlstate):
    db.execute("CREATE TABLE IF NOT EXISTS plain (n int)")
    with pytest.raises(psycopg.Error) as raised:
        token_for(db, "plain", filter)
    assert raised.value.sqlstate == sqlstate
    assert token_for(db, "plain", None) is None
