"""Who gets in over HTTP, and how SQL runs there."""

import json
import re
import socket
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from psycopg.errors import DiskFull

from server.http.port import HttpSettings
from server.security.admission import StartError
from tests.monitoring.conftest import PASSWORD, SHOP
from tests.support.http import basic, bearer, request, send, sql
from tests.support.server import Server
from tests.support.waiting import eventually, in_background
from tidewell.child import OWN_COMMAND

SESSIONS = "SELECT pid, wait_event FROM pg_stat_activity WHERE application_name = 'tidewell http'"


def test_flags_choose_the_port_and_spell_origins_as_a_browser_does():
    assert [HttpSettings.of(*each, ()).port for each in ((5480, None), (0, None), (5480, 80))] == [
        5481,
        0,
        80,
    ]
    assert HttpSettings.of(5480, 0, ()) is None
    given = ["HTTPS://Shop.Example:443/", "http://[::1]:8000", "http://bücher.example"]
    spelled = {"https://shop.example", "http://[::1]:8000", "http://xn--bcher-kva.example"}
    assert HttpSettings.of(0, None, given).origins == spelled
    for wrong in (
        "*",
        "shop.example",
        "null",
        "https://*.example",
        "https://shop.example/cart",
        "http://a:b",
    ):
        with pytest.raises(StartError, match="is not an origin"):
            HttpSettings.of(0, None, [wrong])
    with pytest.raises(StartError, match="no port after 65535"):
        HttpSettings.of(65535, None, ())


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [*OWN_COMMAND, "serve", "--data", tmp_path, "--port", "0", "--http-port", port]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert f"port {port}: Address already in use" in done.stderr and "--http-port" in done.stderr


def test_a_script_streams_what_each_statement_does(open_server):
    script = """DROP TABLE IF EXISTS absent; CREATE TEMP TABLE t (n int, s text);
        INSERT INTO t VALUES (1, 'é"'), (2, NULL); SELECT * FROM t; COPY t TO STDOUT; SELECT nope"""
    notice, *lines, error = sql(open_server, script).lines
    assert (notice["severity"], notice["message"]) == ("NOTICE", 'table "absent" does not exist, skipping')
    assert [line.get("tag") or line.get("rows") or line.get("data") or line["columns"] for line in lines] == [
        *("DROP TABLE", "CREATE TABLE", "INSERT 0 2"),
        [{"name": "n", "type": "integer", "oid": 23}, {"name": "s", "type": "text", "oid": 25}],
        [["1", 'é"'], ["2", None]],
        *("SELECT 2", '1\té"\n2\t\\N\n', "COPY 2"),
    ]
    assert (error["sqlstate"], error["position"]) == ("42703", script.index("nope") + 1)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("BEGIN; CREATE TABLE never (n int)", "rolled back"),
        ("CREATE TABLE never (n int); COPY never FROM STDIN", "HTTP sends no rows"),
        ("COPY (SELECT 1) TO STDOUT (FORMAT binary)", "binary COPY over HTTP is not supported"),
        ("SELECT '\0'", "NUL"),
    ],
)
def test_what_http_cannot_carry_is_said(open_server, db, script, said):
    assert said in sql(open_server, script).text
    assert db.execute("SELECT to_regclass('never')").fetchone() == (None,)


def test_a_request_is_a_session_that_waits_for_its_reader_and_ends_with_it(open_server, db):
    eventually(lambda: not db.execute(SESSIONS).fetchall())
    with send(
        open_server, "/sql", body={"sql": "SELECT repeat(n::text, 200) FROM generate_series(1, 1000000000) n"}
    ):
        eventually(lambda: [wait for _, wait in db.execute(SESSIONS)] == ["ClientWrite"])
    eventually(lambda: not db.execute(SESSIONS).fetchall())
    with send(open_server, "/sql", body={"sql": "SELECT pg_sleep(600)"}) as response:
        [(pid, _)] = db.execute(SESSIONS)
        db.execute("SELECT pg_terminate_backend(%s)", [pid])
        assert json.loads(response.readlines()[-1])["sqlstate"] == "57P01"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": SHOP},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Host": "127.0.0.1@rebound.example"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_other_sites_are_kept_out_with_no_password(open_server, db, headers):
    answers = [
        sql(open_server, "CREATE TABLE planted (n int)", headers),
        request(open_server, "/metrics", headers),
    ]
    assert [(each.status, each.headers["Access-Control-Allow-Origin"]) for each in answers] == [
        (403, None)
    ] * 2
    assert db.execute("SELECT to_regclass('planted')").fetchone() == (None,)


@pytest.mark.parametrize("host", ["localhost:5481", "127.0.0.1:9", "[::1]:5481"])
def test_its_own_pages_get_in(open_server, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert sql(open_server, "SELECT current_user", headers).lines[1]["rows"] == [["tidewell"]]


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ({"Content-Type": "text/plain"}, b'{"sql": "SELECT 1"}', 415),
        ({"Content-Length": str(5 << 20)}, b"", 413),
        ({}, b'{"sql": 1}', 400),
        ({}, b'{"sql": "\xff"}', 400),
        ({}, b'{"sql": "", "params": []}', 400),
    ],
)
def test_a_bad_body_is_refused(open_server, headers, body, status):
    answer = request(open_server, "/sql", headers, body)
    assert (answer.status, answer.json["type"]) == (status, "error")


def test_roles_and_passwords_are_those_of_sql(locked_server, admin):
    admin.execute("""CREATE USER ann PASSWORD 'a:é'; CREATE ROLE staff PASSWORD 'x';
        CREATE TABLE private (n int); CREATE USER late PASSWORD 'x' VALID UNTIL '2000-01-01'""")
    for headers in (
        None,
        basic("ann", "no"),
        basic("nobody", ""),
        basic("late", "x"),
        basic("staff", "x"),
        bearer("x"),
    ):
        assert sql(locked_server, "SELECT 1", headers).status == 401
    assert [request(locked_server, path).status for path in ("/metrics", "/healthz", "/readyz")] == [
        401,
        200,
        200,
    ]
    _, rows, _, denial = sql(locked_server, "SELECT current_user; TABLE private", basic("ann", "a:é")).lines
    assert (rows["rows"], denial["sqlstate"]) == ([["ann"]], "42501")

    first, second = (
        bearer(request(locked_server, "/login", body={"user": "ann", "password": "a:é"}).json["token"])
        for _ in "12"
    )
    assert request(locked_server, "/login", first).json == {
        "user": "ann",
        "superuser": False,
        "password": True,
    }
    request(locked_server, "/logout", first, method="POST")
    assert [request(locked_server, "/login", each).status for each in (first, second)] == [401, 200]
    admin.execute("ALTER ROLE ann PASSWORD 'another'")
    assert request(locked_server, "/login", second).status == 401


def test_right_passwords_that_come_together_all_get_in(locked_server):
    asked = [in_background(request, locked_server, "/login", basic("tidewell", PASSWORD)) for _ in range(40)]
    assert {each.result().status for each in asked} == {200}


def test_the_log_is_one_line_for_each_event_and_has_no_secrets(locked_server, admin):
    forged = 'x"}\n{"level": "error"\x1b[2J\u2028'
    request(locked_server, "/login", body={"user": forged, "password": "hunter2"})
    with socket.create_connection(("127.0.0.1", urlsplit(locked_server.http_url).port)) as raw:
        raw.sendall(b"GET /subscribe/v?token=hunter2 \x01 HTTP/1.1\r\n\r\n")
        assert b" 400 " in raw.recv(100)
    sql(locked_server, "CREATE USER 1 PASSWORD 'hunter2'", basic("tidewell", PASSWORD))
    eventually(lambda: '"sqlstate": "42601"' in locked_server.output)
    lines = [
        json.loads(line) for line in locked_server.output.splitlines(keepends=True) if line.endswith("\n")
    ]
    assert [line["message"] for line in lines if line.get("user") == forged] == ["a login failed"]
    assert {line["level"] for line in lines} == {"debug", "info", "warning"}
    assert "hunter2" not in locked_server.output and PASSWORD not in locked_server.output


def test_tls_slows_guesses_and_sheds_idle_sockets(tmp_path):
    files = {"tls_cert": tmp_path / "cert.pem", "tls_key": tmp_path / "key.pem"}
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=127.0.0.1"
    options = [
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-out",
        files["tls_cert"],
        "-keyout",
        files["tls_key"],
    ]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    tls = ssl.create_default_context(cafile=files["tls_cert"])
    tls.set_alpn_protocols(["h2", "http/1.1"])
    with Server(tmp_path / "data", http=True, password=PASSWORD, max_connections=8, **files) as server:
        assert server.http_url.startswith("https://")
        address = ("127.0.0.1", urlsplit(server.http_url).port)
        idle = [
            tls.wrap_socket(socket.create_connection(address, 30), server_hostname=address[0])
            for _ in range(20)
        ]
        assert request(server, "/metrics", basic("tidewell", PASSWORD), tls=tls).status == 200
        assert idle[0].recv(1) == b""
        for each in idle:
            each.close()
        statuses = []
        while 429 not in statuses:
            statuses.append(request(server, "/metrics", basic("tidewell", "a guess"), tls=tls).status)
            assert len(statuses) < 200
        assert statuses[:20] == [401] * 20
        eventually(
            lambda: 'level=warning message="a login failed" user=tidewell client=127.0.0.1' in server.output
        )
        server.stop()


def test_a_log_that_nobody_reads_drops_lines_and_says_so():
    program = """if True:
        import logging, sys
        from server.operations.logs import logging_to_stderr
        with logging_to_stderr():
            for _ in range(3000):
                logging.warning("x" * 1000)
            print("not held up", flush=True)
            sys.stdin.readline()
            logging.warning("the last")"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as child:
        assert child.stdout.readline() == "not held up\n"
        lines = [child.stderr.readline() for _ in range(500)]
        child.stdin.close()
        lines += child.stderr
    dropped = sum(int(count) for line in lines for count in re.findall(r"lines_dropped=(\d+)", line))
    assert dropped > 0 and len(lines) + dropped == 3001


def test_a_full_disk_is_not_ready_but_healthy(tmp_path):
    def statuses():
        return [request(server, path).status for path in ("/healthz", "/readyz")]

    with Server(tmp_path / "data", http=True, max_disk=20 << 20) as server, server.connect() as db:
        db.execute("CREATE TABLE t (pad text)")
        assert statuses() == [200, 200]
        with pytest.raises(DiskFull):
            for _ in range(200):
                db.execute("INSERT INTO t SELECT repeat('x', 1000) FROM generate_series(1, 250)")
        assert statuses() == [200, 503]
        assert "tidewell_disk_full 1.0" in request(server, "/metrics").text
        db.execute("DROP TABLE t")
        eventually(lambda: statuses() == [200, 200])
