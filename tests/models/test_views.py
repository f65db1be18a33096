"""ML_PREDICT over rows that change, against a service that is slow, or fails."""

import random
from collections import Counter

import psycopg
import pytest

from tests.support.model_service import error, usual_reply
from tests.support.waiting import eventually, in_background

TABLE = "CREATE TABLE t (id int PRIMARY KEY, body text, stars int)"
PREDICTED = "ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(body))"
VIEW = f"CREATE MATERIALIZED VIEW v AS SELECT * FROM {PREDICTED}"


def labels(connection, relation="v"):
    return connection.execute(f"SELECT id, label FROM {relation} ORDER BY id").fetchall()


def state_rows(connection):
    return connection.execute("SELECT coalesce(sum(state_rows), 0) FROM tidewell.operators").fetchone()[0]


@pytest.mark.both_profiles
def test_predictions_follow_random_writes(tidewell, service, create_model):
    """Each call gives a new answer, so only what was stored can cancel what was emitted."""
    service.seconds, chance = 0.002, random.Random(7)
    service.reply = lambda request: usual_reply(
        request._replace(body={"input": [f"{request.texts[0]} {chance.random()}"]})
    )
    create_model(tidewell)
    tidewell.execute(
        f"{TABLE}; INSERT INTO t SELECT i, 'w' || i % 7, 1 FROM generate_series(1, 40) i; {VIEW}"
    )
    tidewell.execute("CREATE MATERIALIZED VIEW n AS SELECT label, count(*) FROM v GROUP BY label")
    writes = random.Random(1)
    for step in range(60):
        id, word = writes.randrange(50), writes.choice([None, *(f"w{each}" for each in range(12))])
        statement = writes.choice(
            [
                "INSERT INTO t VALUES (%(id)s, %(word)s, 1) ON CONFLICT (id) DO UPDATE SET body = %(word)s",
                "UPDATE t SET body = %(word)s WHERE id %% 9 = %(id)s %% 9",
                "UPDATE t SET stars = stars + 1 WHERE id > %(id)s",
                "DELETE FROM t WHERE id = %(id)s OR body = %(word)s",
            ]
        )
        tidewell.execute(statement, {"id": id, "word": word})
        if step % 10 == 9:
            tidewell.execute("FLUSH")
            rows = tidewell.execute("SELECT * FROM v ORDER BY id").fetchall()
            assert [row[:3] for row in rows] == tidewell.execute("SELECT * FROM t ORDER BY id").fetchall()
            assert all((label and label.split()[0].lower()) == body for _, body, _, label in rows)
            assert dict(tidewell.execute("SELECT * FROM n")) == Counter(row[3] for row in rows)
    tidewell.execute("DELETE FROM t")
    tidewell.execute("FLUSH")
    assert tidewell.execute("SELECT * FROM n").fetchall() == labels(tidewell) == []


def test_rows_change_while_their_calls_are_under_way(tidewell, service, create_model):
    create_model(tidewell, concurrency=3)
    tidewell.execute(f"{TABLE}; {VIEW}")
    service.hold(lambda text: text.startswith("slow"))
    tidewell.execute("INSERT INTO t VALUES (1, 'slow 1', 1), (2, 'slow 2', 1), (3, 'quick', 1), (4, NULL, 1)")
    eventually(lambda: labels(tidewell) == [(3, "QUICK"), (4, None)] and service.under_way == 2)

    tidewell.execute("UPDATE t SET body = 'edited' WHERE id = 1; DELETE FROM t WHERE id = 2")
    tidewell.execute("FLUSH")  # It does not wait for answers that no row wants.
    assert labels(tidewell) == [(1, "EDITED"), (3, "QUICK"), (4, None)]

    tidewell.execute("UPDATE t SET stars = 5; INSERT INTO t VALUES (5, 'quick', 1)")
    assert labels(tidewell) == [(1, "EDITED"), (3, "QUICK"), (4, None), (5, "QUICK")]

    tidewell.execute("UPDATE t SET body = 'slow 3' WHERE id = 3")
    assert labels(tidewell) == [(1, "EDITED"), (4, None), (5, "QUICK")]
    flush = in_background(tidewell.execute, "FLUSH")
    eventually(lambda: service.under_way == 3)
    assert not flush.done()
    service.release()
    flush.result()
    assert labels(tidewell) == [(1, "EDITED"), (3, "SLOW 3"), (4, None), (5, "QUICK")]
    assert service.texts == ["edited", "quick", "slow 1", "slow 2", "slow 3"]


def test_one_limit_holds_across_views_and_deleted_rows_are_not_asked_about(tidewell, service, create_model):
    create_model(tidewell, concurrency=4)
    service.hold()
    tidewell.execute(f"{TABLE}; {VIEW}; {VIEW.replace(' v ', ' w ')}")
    tidewell.execute("INSERT INTO t SELECT i, lpad(i::text, 4, '0'), 1 FROM generate_series(1, 1000) i")
    eventually(lambda: service.under_way == 4)
    tidewell.execute("DELETE FROM t WHERE id > 20")
    assert tidewell.execute("SELECT waiting_rows, running_calls FROM tidewell.models").fetchone() == (40, 4)
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="after a write to its input"):
        tidewell.execute("DELETE FROM t; TABLE v")
    service.release()
    tidewell.execute("FLUSH")
    assert labels(tidewell) == labels(tidewell, "w") == [(id, f"{id:04}") for id in range(1, 21)]
    assert (service.most_under_way, len(service.requests)) == (4, 40)


def test_a_restart_repeats_only_unfinished_calls_and_none_while_paused(
    tidewell_server, service, create_model
):
    service.hold(lambda text: text == "a")  # The first in the queue.
    with tidewell_server.connect() as tidewell:
        create_model(tidewell)
        tidewell.execute(f"{TABLE}; {VIEW}; INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 1), (3, 'c', 1)")
        eventually(lambda: labels(tidewell) == [(2, "B"), (3, "C")] and service.under_way == 1)
    tidewell_server.rules["paused"] = True
    tidewell_server.restart(kill=True)
    service.release()
    with tidewell_server.connect() as tidewell:
        warnings = []
        tidewell.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        tidewell.execute("INSERT INTO t VALUES (4, 'd', 1); DELETE FROM t WHERE id = 2")
        tidewell.execute("FLUSH")
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="--paused"):
            tidewell.execute(f"SELECT * FROM {PREDICTED}")
        assert (labels(tidewell), warnings) == ([(3, "C")], ["the server was started with --paused"])
    assert service.texts == ["a", "b", "c"]
    tidewell_server.rules["paused"] = False
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as tidewell:
        tidewell.execute("FLUSH")
        assert labels(tidewell) == [(1, "A"), (3, "C"), (4, "D")]
    assert service.texts == ["a", "a", "b", "c", "d"]


def test_a_call_that_fails_for_good_is_its_rows_error(tidewell, service, create_model):
    service.reply = lambda request: error(503, "down") if "bad" in request.texts[0] else usual_reply(request)
    create_model(tidewell, max_retries=2)
    tidewell.execute(
        f"{TABLE}; {VIEW}; INSERT INTO t VALUES (1, 'good', 1), (2, 'bad', 1), (3, 'bad too', 1)"
    )
    tidewell.execute("FLUSH")
    with pytest.raises(
        psycopg.errors.ExternalRoutineException, match='model "m": the service answered 503: down'
    ):
        labels(tidewell)
    assert Counter(service.texts) == {"good": 1, "bad": 3, "bad too": 3}
    tidewell.execute("DELETE FROM t WHERE id = 3; ALTER MATERIALIZED VIEW v SET (on_error = 'skip')")
    assert labels(tidewell) == [(1, "GOOD")]
    assert tidewell.execute("SELECT row FROM tidewell.errors").fetchall() == [
        ("body = bad, id = 2, stars = 1",)
    ]

    service.reply = usual_reply
    tidewell.execute("REFRESH MATERIALIZED VIEW v")
    tidewell.execute("FLUSH")
    assert labels(tidewell) == [(1, "GOOD"), (2, "BAD")]
    assert tidewell.execute("SELECT * FROM tidewell.errors").fetchall() == []
    totals = "SELECT calls, failed_calls, rows, failed_rows, running_calls FROM tidewell.models"
    assert tidewell.execute(totals).fetchall() == [(8, 6, 4, 2, 0)]


def test_a_job_over_a_stream_keeps_no_results(tidewell, service, create_model):
    create_model(tidewell, max_retries=0)
    tidewell.execute(
        f"""CREATE TABLE t (id int, body text) WITH (append_only = true);
        CREATE TABLE out (id int, label text);
        CREATE JOB j AS INSERT INTO out SELECT id, label FROM {PREDICTED}"""
    )
    service.script.append(error(500, "oops"))
    tidewell.execute("INSERT INTO t VALUES (1, 'a'), (1, 'a')")
    with pytest.raises(psycopg.Error, match="oops"):
        tidewell.execute("FLUSH")
    tidewell.execute("START JOB j")
    tidewell.execute("INSERT INTO t VALUES (2, 'b')")
    tidewell.execute("FLUSH")
    assert labels(tidewell, "out") == [(1, "A"), (1, "A"), (2, "B")]
    assert state_rows(tidewell) == 0
    with pytest.raises(psycopg.errors.DependentObjectsStillExist, match="job j depends on model m"):
        tidewell.execute("DROP MODEL m")


def test_changed_options_apply_to_the_rows_that_wait(tidewell, service, create_model):
    service.hold(lambda text: text == "b")
    create_model(tidewell)
    tidewell.execute(f"{TABLE}; {VIEW}; INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 1)")
    eventually(lambda: labels(tidewell) == [(1, "A")] and service.under_way == 1)
    tidewell.execute("ALTER MODEL m SET ('model' = 'large')")
    eventually(lambda: service.under_way == 2)
    service.release()
    tidewell.execute("FLUSH")
    assert labels(tidewell) == [(1, "A"), (2, "B")]
    assert (service.requests[-1].body["model"], service.texts) == ("large", ["a", "b", "b"])


def test_windows_over_predictions_are_known_never_to_close(tidewell, create_model):
    create_model(tidewell)
    tidewell.execute(f"CREATE TABLE t (body text, ts timestamp, WATERMARK FOR ts AS ts); {VIEW}")
    counts = "SELECT window_start, window_end, count(*) FROM TUMBLE(v, ts, '1 hour') GROUP BY 1, 2"
    warnings = []
    tidewell.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    tidewell.execute(f"CREATE MATERIALIZED VIEW open AS {counts}")
    assert warnings == ['the windows of "open" never close, so their state is never freed']
    append = "WITH (connector = 'blackhole', 'changelog.mode' = 'append')"
    for refused in (f"MATERIALIZED VIEW w AS {counts} EMIT ON WINDOW CLOSE", f"SINK k AS {counts} {append}"):
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="watermark does not pass a model"):
            tidewell.execute(f"CREATE {refused}")
    tidewell.execute(f"""
        CREATE TABLE labelled (label text, ts timestamp, WATERMARK FOR ts AS ts - interval '5 min');
        CREATE JOB j AS INSERT INTO labelled SELECT label, ts FROM v;
        CREATE MATERIALIZED VIEW w AS {counts.replace("(v,", "(labelled,")} EMIT ON WINDOW CLOSE""")
    for time in ("00:10", "02:00"):
        tidewell.execute(f"INSERT INTO t VALUES ('a', '2027-01-01 {time}')")
        tidewell.execute("FLUSH")
    assert tidewell.execute("SELECT count FROM w").fetchall() == [(1,)]
