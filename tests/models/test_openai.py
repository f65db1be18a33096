"""What the openai provider sends, and what it makes of each reply."""

import json
import time
from email.utils import formatdate

import psycopg
import pytest

from tests.support.model_service import Reply, completion, error
from tests.support.waiting import eventually, in_background


def predict(connection, *texts, columns="label"):
    source = "(SELECT * FROM unnest(%s::text[]) WITH ORDINALITY AS t (body, n))"
    query = f"SELECT {columns} FROM ML_PREDICT({source}, MODEL m, DESCRIPTOR(body)) ORDER BY n"
    return connection.execute(query, [list(texts)]).fetchall()


def refusal(connection, *texts, **options):
    with pytest.raises(psycopg.Error) as raised:
        predict(connection, *texts, **options)
    return raised.value.diag.message_primary.removeprefix('model "m": ')


def test_chat_requests_and_replies(tidewell, service, create_model):
    create_model(tidewell, api_key="k", system_prompt="Be brief.", temperature=0, max_tokens=5, max_retries=1)
    assert predict(tidewell, 'é "q"', None, 'é "q"') == [('É "Q"',), (None,), ('É "Q"',)]
    ((path, authorization, body, _),) = service.requests
    assert (path, authorization) == ("/v1/chat/completions", "Bearer k")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": 'é "q"'}]
    assert body == {"model": "small", "temperature": 0, "max_tokens": 5, "messages": messages}

    for passing in (None, error(500, "oops"), error(408, "slow"), Reply(200, b"<html>"), error(429, "busy")):
        service.script.append(passing)
        assert predict(tidewell, "a") == [("A",)]
    for replies, message in [
        ([error(400, "too long")], "the service answered 400: too long"),
        ([error(429, "no credit", "insufficient_quota")], "the service answered 429: no credit"),
        ([error(429, "busy")] * 2, "the service answered 429: busy"),
        ([Reply(502, b"<p>Bad\n gateway")] * 2, "the service answered 502: <p>Bad gateway"),
        ([Reply(307, b"", (("Location", service.url),))], "the service answered 307"),
        ([None] * 2, "could not reach the service: Server disconnected"),
        ([Reply(200, {"choices": []})] * 2, "the service's reply has no choices"),
        ([completion(None, refusal="No.")], "the model refused: No."),
        (
            [completion("", "content_filter")],
            'the reply is incomplete: its finish_reason is "content_filter"',
        ),
        ([completion("a\0")], 'invalid byte sequence for encoding "UTF8": 0x00'),
    ]:
        service.script.extend(replies)
        assert (refusal(tidewell, "a"), list(service.script)) == (message, [])

    for header, least in [
        (lambda: {"Retry_After": "0.2"}, 0.2),
        (lambda: {"retry_after_ms": "150", "Retry_After": "600"}, 0.15),
        (lambda: {"Retry_After": formatdate(time.time() + 1.2, usegmt=True)}, 0),
    ]:
        given, sent = header(), time.monotonic()
        service.script.append(error(429, "busy", **given))
        assert predict(tidewell, "a") == [("A",)]
        refused, repeated = service.requests[-2:]
        assert repeated.time - refused.time >= least and repeated.time - sent >= 0.15


def test_typed_outputs_are_asked_for_by_a_schema(tidewell, service, create_model):
    tidewell.execute("CREATE TYPE mood AS ENUM ('glad', 'sad')")
    create_model(tidewell, "mood mood, stars int, tags text[]", "body text, n int")
    query = "SELECT * FROM ML_PREDICT((SELECT 'hi' AS body, 3 AS stars), MODEL m, DESCRIPTOR(body, stars))"
    service.script.append(completion('{"tags": ["x"], "mood": "glad", "stars": 4}'))
    cursor = tidewell.execute(query)
    assert [each.name for each in cursor.description] == ["body", "stars", "mood", "stars0", "tags"]
    assert cursor.fetchall() == [("hi", 3, "glad", 4, ["x"])]
    body = service.requests[0].body
    assert json.loads(body["messages"][0]["content"]) == {"body": "hi", "n": 3}
    properties = {
        "mood": {"type": "string", "enum": ["glad", "sad"]},
        "stars": {"type": "integer"},
        "tags": {"type": "array", "items": {"type": "string"}},
    }
    schema = {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
    form = {"name": "result", "strict": True, "schema": schema}
    assert body["response_format"] == {"type": "json_schema", "json_schema": form}
    for content, message in [
        ("Glad!", "not a JSON object of mood, stars, tags: Glad!"),
        ('{"tags": [], "mood": "angry", "stars": 4}', "invalid input value for enum"),
    ]:
        service.script.append(completion(content))
        with pytest.raises(psycopg.Error, match=message):
            tidewell.execute(query)


def test_embeddings_go_in_batches_and_a_bad_input_fails_alone(tidewell, service, create_model):
    create_model(tidewell, "e real[]", endpoint=f"{service.url}/embeddings?v=1", batch_size=10, dimension=2)
    texts = ["a" * length for length in range(1, 26)]
    assert predict(tidewell, *texts, columns="e") == [([len(text), 97],) for text in texts]
    assert sorted(len(each.texts) for each in service.requests) == [5, 10, 10]
    path, authorization, body, _ = service.requests[0]
    assert (path, authorization) == ("/v1/embeddings?v=1", None)
    assert body | {"input": 0} == {"model": "small", "dimensions": 2, "encoding_format": "float", "input": 0}

    tidewell.execute(
        """CREATE TABLE t AS SELECT repeat('b', i) AS body FROM generate_series(0, 9) i;
        CREATE MATERIALIZED VIEW v WITH (on_error = 'skip') AS
        SELECT count(*), sum(e[1]) FROM ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(body))"""
    )
    tidewell.execute("FLUSH")
    assert tidewell.execute("SELECT * FROM v").fetchall() == [(9, 45)]
    assert tidewell.execute("SELECT row FROM tidewell.errors").fetchall() == [("body = ",)]

    service.requests.clear()
    tidewell.execute(
        "SELECT * FROM ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(body)) ORDER BY body DESC LIMIT 1"
    )
    tidewell.execute("SELECT e FROM ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(body)) WHERE body = 'bb'")
    assert service.texts == ["bb", "b" * 9]


def test_a_slow_call_times_out_and_a_waiting_statement_can_be_cancelled(tidewell, service, create_model):
    create_model(tidewell, timeout="100 ms", max_retries=1)
    service.hold()
    assert refusal(tidewell, "a") == "the call timed out after 0.1 s"
    assert tidewell.execute("SELECT calls FROM tidewell.models").fetchone() == (2,)
    tidewell.execute("ALTER MODEL m RESET (timeout)")
    waiting = in_background(predict, tidewell, "b")
    eventually(lambda: "b" in service.texts)
    tidewell.cancel()
    assert isinstance(waiting.exception(), psycopg.errors.QueryCanceled)


def test_a_secret_never_shows_and_can_be_changed(tidewell_server, tidewell, service):
    (secret := tidewell_server.directory / "secrets" / "k").parent.mkdir(exist_ok=True)
    secret.write_text("sk-first\n")
    service.reply = lambda request: (
        completion("ok")
        if "third" in request.authorization
        else error(401, f"wrong: {request.authorization}")
    )
    url = service.url
    head = f"INPUT (body text) OUTPUT (label text) WITH (provider = openai, model = x, endpoint = '{url}'"
    tidewell.execute(
        f"""CREATE MODEL m {head}, 'api-key' = SECRET k); CREATE MODEL n {head}, 'api-key' = 'sk-second');
        CREATE TABLE t (body text); INSERT INTO t VALUES ('a');
        CREATE MATERIALIZED VIEW v AS SELECT * FROM ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(body))"""
    )
    tidewell.execute("FLUSH")
    queries = ("SHOW MODELS", "TABLE tidewell.models", "TABLE tidewell.errors", "EXPLAIN MATERIALIZED VIEW v")
    shown = "".join(str(tidewell.execute(each).fetchall()) for each in (*queries, "TABLE pg_stat_activity"))
    assert "api-key=SECRET k" in shown and "wrong: Bearer ********" in shown
    assert "sk-" not in shown + tidewell_server.output

    secret.write_text("sk-third")
    assert predict(tidewell, "b") == [("ok",)]
    secret.unlink()
    tidewell_server.restart()
    with tidewell_server.connect() as restarted:
        restarted.execute("DELETE FROM t; INSERT INTO t VALUES ('c')")
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match='secret "k" does not exist'):
            restarted.execute("FLUSH")
        secret.write_text("sk-third")
        eventually(lambda: restarted.execute("TABLE v").fetchall() == [("c", "ok")])
