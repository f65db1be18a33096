"""CREATE, ALTER, SHOW and DROP MODEL, and what they and ML_PREDICT refuse. Nothing here makes a call."""

import psycopg
import pytest
from click.testing import CliRunner

from tidewell.cli import main

COLUMNS = "INPUT (body text) OUTPUT (label text)"
OPENAI = "'provider' = 'openai', 'endpoint' = '{url}', 'model' = 'x'"
CREATE = f"CREATE MODEL n {COLUMNS} WITH ({OPENAI}"
REFUSED = [
    (f"CREATE MODEL m {COLUMNS} WITH ({OPENAI})", "42710", 'model "m" already exists'),
    (f"CREATE MODEL n {COLUMNS}", "42601", "at end of input"),
    (f"CREATE MODEL n INPUT () OUTPUT (a text) WITH ({OPENAI})", "42601", 'at or near ")"'),
    (f"CREATE MODEL n INPUT (a text WITH ({OPENAI})", "42601", "at end of input"),
    (
        f"CREATE MODEL n INPUT (a text NOT NULL) OUTPUT (b text) WITH ({OPENAI})",
        "42601",
        "only a name and a type",
    ),
    (f"CREATE MODEL n INPUT (a text) OUTPUT (b text, b int) WITH ({OPENAI})", "42701", "more than once"),
    (f"CREATE MODEL n INPUT (a text) OUTPUT (b jsonb) WITH ({OPENAI})", "42P17", "of type jsonb"),
    (f"CREATE MODEL n INPUT (a int) OUTPUT (b real[]) WITH ({OPENAI})", "42P17", "one text column"),
    (f"CREATE MODEL n {COLUMNS} WITH ('model' = 'x')", "22023", 'option "provider" is required'),
    (f"CREATE MODEL n {COLUMNS} WITH ('provider' = 'other')", "22023", "one of 'openai', 'onnx', 'python'"),
    (f"CREATE MODEL n {COLUMNS} WITH ('provider' = 'python')", "22023", 'option "class" is required'),
    (f"CREATE MODEL n {COLUMNS} WITH (provider = onnx, model = './x')", "22023", '"labels" is required'),
    (f"CREATE MODEL n {COLUMNS} WITH (provider = onnx, model = './x', labels = 'a')", "22023", "a JSON list"),
    (f"{CREATE}, 'apikey' = 'k')", "22023", 'Perhaps you meant "api-key"'),
    (f"{CREATE}, 'batch-size' = 2)", "22023", 'unrecognized parameter "batch-size"'),
    (f"{CREATE}, concurrency = 0)", "22023", "from 1 to 1024"),
    (f"{CREATE}, timeout = '0')", "22023", "longer than zero"),
    (f"{CREATE}, temperature = 'hot')", "22023", "a number"),
    (f"{CREATE}, 'api-key' = SECRET absent)", "42704", 'secret "absent" does not exist'),
    (f"{CREATE}, 'api-key' = E'a\\nb')", "22023", '"api-key": ********'),
    ("ALTER MODEL m SET (endpoint = 'nowhere')", "22023", "an http or https URL"),
    ("ALTER MODEL m SET (endpoint = '{url}/embeddings')", "42P17", "does not fit"),
    ("ALTER MODEL m RENAME TO n", "0A000", "ALTER MODEL other than"),
    (
        f"CREATE OR REPLACE MODEL m INPUT (a text) OUTPUT (b int) WITH ({OPENAI})",
        "2BP01",
        "view v depends on",
    ),
    ("DROP MODEL m", "2BP01", "materialized view v depends on model m"),
    ("DROP MODEL t", "42704", 'model "t" does not exist'),
    ("SELECT * FROM ML_PREDICT(TABLE t, MODEL n, DESCRIPTOR(body))", "42704", 'model "n" does not exist'),
    ("SELECT * FROM ML_PREDICT(TABLE t, MODEL m)", "42883", "takes the arguments"),
    ("SELECT * FROM ML_PREDICT(TABLE t, MODEL m, body)", "42601", "must be a DESCRIPTOR"),
    ("SELECT * FROM ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(other))", "42703", '"other" does not exist'),
    ("SELECT * FROM ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(id, body))", "42804", "has 1 input, but"),
    ("SELECT * FROM ML_PREDICT(TABLE t PARTITION BY id, MODEL m, DESCRIPTOR(body))", "42601", "no PARTITION"),
    (
        "SUBSCRIBE (SELECT * FROM ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(body)))",
        "0A000",
        "materialized view",
    ),
]


@pytest.fixture
def defined(tidewell, service, create_model):
    create_model(tidewell)
    tidewell.execute(
        """CREATE TABLE t (id int, body text);
        CREATE MATERIALIZED VIEW v AS SELECT t.id, label
        FROM ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(body))"""
    )
    return tidewell


def test_refusals_name_their_cause(defined, service):
    for statement, state, message in REFUSED:
        with pytest.raises(psycopg.Error) as raised:
            defined.execute(statement.format(url=service.url))
        assert (raised.value.sqlstate, message in str(raised.value)) == (state, True), (
            statement,
            raised.value,
        )


def test_models_are_listed_kept_and_dropped(tidewell_server, defined, service):
    options = OPENAI.format(url=service.url)
    defined.execute(
        f"""CREATE SCHEMA s; CREATE MODEL s.t INPUT (`a` STRING) OUTPUT (e ARRAY<FLOAT>) WITH ({options});
        CREATE MODEL IF NOT EXISTS m {COLUMNS} WITH ({options});
        CREATE TEMPORARY MODEL gone {COLUMNS} WITH ({options});
        ALTER MODEL m SET ('max-tokens' = 9, 'system-prompt' = $$It's$$);
        ALTER MODEL m RESET ('retry-delay');
        CREATE VIEW w AS SELECT p.e FROM TABLE(ML_PREDICT(
            MODEL => MODEL s.t, INPUT => TABLE t, ARGS => DESCRIPTOR(body))) AS p"""
    )
    tidewell_server.restart(kill=True)
    with tidewell_server.connect() as tidewell:
        shown = f"endpoint={service.url}, model="
        assert tidewell.execute("SHOW MODELS").fetchall() == [
            (
                "m",
                "public",
                "openai",
                "body text",
                "label text",
                f"{shown}small, max-tokens=9, system-prompt=It's",
            ),
            ("t", "s", "openai", "a text", "e double precision[]", f"{shown}x"),
        ]
        assert tidewell.execute("DROP MODEL IF EXISTS absent, m CASCADE").statusmessage == "DROP MODEL"
        tidewell.execute("DROP SCHEMA s CASCADE")
        assert tidewell.execute("SHOW MODELS").fetchall() == []
        assert tidewell.execute("SELECT to_regclass('v'), to_regclass('w')").fetchone() == (None, None)


def test_a_script_replaces_a_model_that_it_has_changed(tidewell_server, service, tmp_path):
    script, told = tmp_path / "models.sql", []
    for concurrency in (1, 1, 2):
        script.write_text(f"{CREATE}, concurrency = {concurrency})".format(url=service.url))
        told.append(
            CliRunner().invoke(main, ["run", "--dsn", tidewell_server.dsn, str(script)]).output.split()
        )
    assert told == [[action, "model", "n"] for action in ("created", "unchanged", "replaced")]


def test_models_are_for_superusers(defined, service):
    defined.execute(
        "CREATE ROLE ann; GRANT ALL ON SCHEMA public TO ann; GRANT SELECT ON t, v TO ann; SET ROLE ann"
    )
    predicted = "SELECT * FROM ML_PREDICT(TABLE t, MODEL m, DESCRIPTOR(body))"
    for statement in (
        f"{CREATE})".format(url=service.url),
        "ALTER MODEL m SET (model = 'y')",
        "DROP MODEL m CASCADE",
        predicted,
        f"CREATE MATERIALIZED VIEW w AS {predicted}",
        f"CREATE VIEW w AS {predicted}; TABLE w",
        f"CREATE FUNCTION f() RETURNS bigint RETURN (SELECT count(*) FROM ({predicted}) p); SELECT f()",
        "SHOW MODELS",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            defined.execute(statement)
    assert defined.execute("TABLE v").fetchall() == []
