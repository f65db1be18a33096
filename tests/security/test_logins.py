"""Passwords, TLS, and the limits on clients that have not logged in."""

import asyncio
import os
import struct
import subprocess
from contextlib import ExitStack

import asyncpg
import psycopg
import pytest

from server.security.admission import Admission, StartError
from tests.support.raw import SSL_REQUEST, Raw, message, query, startup, strings
from tests.support.server import Server
from tests.support.waiting import eventually
from tidewell.child import ChildServer

PASSWORD = "correct horse"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    files = {"tls_cert": directory / "cert.pem", "tls_key": directory / "key.pem"}
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=127.0.0.1"
    subprocess.run([*command.split(), "-out", files["tls_cert"], "-keyout", files["tls_key"]], check=True)
    return files


@pytest.fixture
def server(tmp_path, certificate):
    with Server(tmp_path / "data", password=PASSWORD, max_connections=8, **certificate) as server:
        yield server


@pytest.fixture
def admin(server):
    with server.connect(password=PASSWORD) as connection:
        yield connection


def attempt(server, user, password, **options):
    """The user that it became, or why it was refused."""
    try:
        with server.connect(user=user, password=password, **{"sslmode": "disable", **options}) as connection:
            return connection.execute("SELECT current_user").fetchone()[0]
    except psycopg.OperationalError as error:
        return str(error).rpartition("FATAL:  ")[2].strip()


def test_only_the_right_password_of_a_role_that_may_log_in_is_accepted(server, admin):
    admin.execute("""
        CREATE USER ann PASSWORD 'a'; CREATE USER blank; CREATE ROLE team PASSWORD 'a';
        CREATE USER expired PASSWORD 'a' VALID UNTIL '2001-01-01';
        CREATE USER capped PASSWORD 'a' CONNECTION LIMIT 0""")
    assert (attempt(server, "tidewell", PASSWORD), attempt(server, "ann", "a")) == ("tidewell", "ann")
    for user, password in [
        ("tidewell", "a"),
        ("ann", PASSWORD),
        ("postgres", PASSWORD),
        ("blank", "a"),
        ("expired", "a"),
    ]:
        assert attempt(server, user, password) == f'password authentication failed for user "{user}"'
    assert attempt(server, "team", "a") == 'role "team" is not permitted to log in'
    assert attempt(server, "capped", "a") == 'too many connections for role "capped"'
    assert (
        attempt(server, "ann", "a", options="-c role=tidewell") == 'permission denied to set role "tidewell"'
    )
    admin.execute("REVOKE CONNECT ON DATABASE tidewell FROM PUBLIC")
    assert attempt(server, "ann", "a").startswith('permission denied for database "tidewell"')


@pytest.mark.parametrize("password", ["pass,word=", "\N{ROMAN NUMERAL NINE}é", "\N{GRINNING FACE}\t"])
def test_a_password_may_be_any_text_or_a_verifier_and_is_not_stored(password, server, admin):
    verifier = admin.pgconn.encrypt_password(password.encode(), b"bob", b"scram-sha-256").decode()
    admin.execute(f"CREATE USER ann PASSWORD '{password}'; CREATE USER bob PASSWORD '{verifier}'")
    assert [attempt(server, user, password) for user in ("ann", "bob")] == ["ann", "bob"]
    assert not any(
        password.encode() in path.read_bytes() for path in server.directory.rglob("*") if path.is_file()
    )


def test_a_role_starts_with_its_own_settings(server, admin):
    admin.execute("CREATE USER ann PASSWORD 'a'; ALTER ROLE ann SET statement_timeout = 90000")
    with server.connect(user="ann", password="a") as ann:
        assert ann.execute("SHOW statement_timeout").fetchone() == ("90s",)


def test_tls_with_a_checked_certificate_and_channel_binding(server, certificate):
    options = {"sslmode": "verify-full", "sslrootcert": certificate["tls_cert"], "channel_binding": "require"}
    with server.connect(password=PASSWORD, **options) as connection:
        assert connection.pgconn.ssl_in_use
        rows = connection.execute(
            "SELECT repeat(%s, 100) FROM generate_series(1, 100)", ["x" * 1000]
        ).fetchall()
        assert rows == [("x" * 100_000,)] * 100
    assert "authentication failed" in attempt(server, "tidewell", "wrong", **options)


def test_asyncpg_logs_in_and_cancels_over_tls(server):
    async def main():
        connection = await asyncpg.connect(server.dsn, password=PASSWORD, ssl="require")
        with pytest.raises(TimeoutError):
            await connection.execute("SELECT pg_sleep(600)", timeout=0.1)
        assert await connection.fetchval("SHOW ssl") == "on"
        await connection.close()

    asyncio.run(main())


def sasl(mechanism, first):
    return message("p", strings(mechanism) + struct.pack("!i", len(first)) + first)


@pytest.mark.parametrize(
    "answer",
    [
        query("SELECT 1"),
        b"p" + struct.pack("!I", 10_001),
        message("p", strings(PASSWORD)),
        sasl("PLAIN", b"n,,n=,r=abc"),
        sasl("SCRAM-SHA-256", b""),
        sasl("SCRAM-SHA-256", b"n,,n=,r="),
        sasl("SCRAM-SHA-256", b"p=tls-server-end-point,,n=,r=abc"),
        sasl("SCRAM-SHA-256", b"n,,n=,r=abc") + message("p", b"c=biws,r=abc,p=!"),
    ],
)
def test_a_broken_exchange_ends_the_connection(answer, server):
    with Raw(server) as client:
        client.send(startup(user="tidewell") + answer)
        *requests, last = client.until()
    assert last[:3] in (("E", "FATAL", "08P01"), ("E", "FATAL", "28P01")) and ("R", bytes(4)) not in requests


def test_plain_text_cannot_ride_into_a_tls_session(server):
    with Raw(server) as client:
        client.send(SSL_REQUEST + startup(user="tidewell"))
        assert client.next()[2:4] == ("08P01", "received unencrypted data after SSL request")
    with Raw(server) as client:
        client.send(SSL_REQUEST)
        assert client.input.read(1) == b"S"
        client.send(startup(user="tidewell"))
        assert b"SCRAM" not in client.input.read()
    assert attempt(server, "tidewell", PASSWORD) == "tidewell"


def test_a_client_that_dawdles_at_any_step_is_dropped(tmp_path, certificate):
    with Server(tmp_path / "data", password=PASSWORD, startup_timeout=0.1, **certificate) as server:
        for opening in (b"", b"\0\0", SSL_REQUEST, startup(user="tidewell")):
            with Raw(server) as client:
                client.send(opening)
                assert b"Z" not in client.input.read()
        assert server.running


def test_silent_sockets_keep_nobody_out(server):
    with ExitStack() as stack:
        silent = [stack.enter_context(Raw(server)) for _ in range(40)]
        assert silent[0].next()[:3] == ("E", "FATAL", "53300")
        assert attempt(server, "tidewell", PASSWORD) == "tidewell"


def test_connections_are_limited_and_the_last_are_kept_for_superusers(server, admin):
    admin.execute("CREATE USER ann PASSWORD 'a'")
    with ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(server.connect(user="ann", password="a"))
        assert attempt(server, "ann", "a").startswith("remaining connection slots are reserved")
        for _ in range(2):
            stack.enter_context(server.connect(password=PASSWORD))
        assert attempt(server, "tidewell", PASSWORD) == "sorry, too many clients already"
    eventually(lambda: attempt(server, "ann", "a") == "ann")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "db.example"])
def test_only_a_password_allows_an_address_beyond_loopback(host):
    Admission(PASSWORD).check_host(host)
    for password in (None, ""):
        with pytest.raises(StartError, match="TIDEWELL_PASSWORD"):
            Admission(password).check_host(host)


def test_unusable_tls_files_stop_the_start(certificate, tmp_path):
    cert, key = certificate.values()
    for files, reason in [
        ((cert, None), "together"),
        ((key, cert), "not a PEM"),
        ((cert, tmp_path / "no"), "No such file"),
    ]:
        with pytest.raises(StartError, match=reason):
            Admission(None, *files)


def test_the_command_takes_its_password_and_certificate_from_the_environment(
    tmp_path, certificate, monkeypatch
):
    for name, value in {"password": PASSWORD, **certificate}.items():
        monkeypatch.setenv(f"TIDEWELL_{name.upper()}", os.fspath(value))
    with ChildServer(tmp_path / "data") as child:
        psycopg.connect(child.dsn, password=PASSWORD, sslmode="require").close()
        with pytest.raises(psycopg.OperationalError, match="no password supplied"):
            psycopg.connect(child.dsn)


def test_with_no_password_set_even_a_roles_name_is_the_superuser(tidewell_server, tidewell):
    tidewell.execute("CREATE USER ann; CREATE TABLE t (n int); INSERT INTO t VALUES (1)")
    with tidewell_server.connect(user="ann") as connection:
        assert connection.execute("TABLE t").fetchall() == [(1,)]
