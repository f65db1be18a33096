"""The packets that open a connection."""

import struct

import pytest

from tests.support.raw import GSS_REQUEST, SSL_REQUEST, TERMINATE, Raw, query, startup

USER = {"user": "postgres", "database": "postgres"}
OPENINGS = {
    "settings": startup(**USER, TimeZone="Asia/Tokyo", client_encoding="'utf-8'", application_name="app"),
    "options": startup(**USER, options=r"-c application_name=a\ b --DateStyle=ISO,YMD"),
    "an unknown setting": startup(**USER, nope="1"),
    "a bad setting": startup(**USER, TimeZone="Nowhere"),
    "an unknown database": startup(user="postgres", database="nope"),
    "no user": startup(database="postgres"),
    "a newer protocol": startup((3 << 16) + 2, **USER, **{"_pq_.new": "1"}),
    "an unknown protocol": startup(4 << 16, **USER),
    "no terminator": struct.pack("!II", 14, 3 << 16) + b"user\0a",
}


def essence(messages):
    """Without the server's own version and key."""
    return sorted(repr(each) for each in messages if each[0] != "K" and "server_version" not in repr(each))


@pytest.mark.parametrize("opening", OPENINGS.values(), ids=OPENINGS.keys())
def test_answers(opening, tidewell_server, postgres_cluster):
    def answers(server):
        with Raw(server) as client:
            client.send(opening)
            messages = client.until("Z")
            if messages[-1][0] == "Z":
                messages += client.ask("SET application_name = other") + client.ask("RESET ALL")
        return essence(messages)

    assert answers(tidewell_server) == answers(postgres_cluster)


def test_encryption_is_declined_and_the_client_goes_on(tidewell_server):
    with Raw(tidewell_server) as client:
        for request in (GSS_REQUEST, SSL_REQUEST):
            client.send(request)
            assert client.input.read(1) == b"N"
        for byte in startup(user="anyone") + query("SELECT current_user") + TERMINATE:
            client.send(bytes([byte]))
        assert ("D", b"\0\1\0\0\0\6anyone") in client.until()


@pytest.mark.parametrize("opening", [b"GET / HTTP/1.1\r\n\r\n", struct.pack("!I", 10_001), bytes(8)])
def test_a_packet_of_impossible_length_is_refused_at_once(opening, tidewell_server):
    with Raw(tidewell_server) as client:
        client.send(opening)
        assert [each[:4] for each in client.until()] == [
            ("E", "FATAL", "08P01", "invalid length of startup packet")
        ]


def test_a_cancel_request_needs_the_secret(tidewell_server):
    with Raw(tidewell_server) as client:
        key = next(each[1] for each in client.log_in().greeting if each[0] == "K")
        client.send(query("SELECT pg_sleep(0.2)"))
        with Raw(tidewell_server) as other:
            other.send(struct.pack("!II", 16, 80877102) + key[:-1] + bytes([key[-1] ^ 1]))
            assert other.until() == []
        assert [each[0] for each in client.until("Z")] == list("TDCZ")
