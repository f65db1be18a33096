"""Plain HTTP requests to a test server, with whatever headers a test chooses."""

import json
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from typing import NamedTuple
from urllib.parse import urlsplit


class Answer(NamedTuple):
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def lines(self):
        return [json.loads(line) for line in self.text.splitlines()]


def basic(user, password):
    return {"Authorization": "Basic " + b64encode(f"{user}:{password}".encode()).decode()}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def send(server, path, headers=None, body=None, *, method=None, tls=None):
    """The response, unread. A body that is not bytes is sent as JSON."""
    address = urlsplit(server.http_url).netloc
    connection = (
        HTTPSConnection(address, context=tls, timeout=60) if tls else HTTPConnection(address, timeout=60)
    )
    headers = {"Connection": "close", **(headers or {})}
    if body is not None:
        headers = {"Content-Type": "application/json", **headers}
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
    with closing(connection):
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        socket, connection.sock = connection.sock, None
    with socket:  # The response keeps it open.
        response = connection.response_class(socket, method=method)
        response.begin()
        return response


def request(server, *arguments, **options):
    with send(server, *arguments, **options) as response:
        return Answer(response.status, response.headers, response.read().decode())


def sql(server, script, headers=None):
    return request(server, "/sql", headers, {"sql": script})


def events(response):
    """As a browser reads them: each one's id, name and data. An unfinished one is dropped."""
    fields = {}
    while line := response.readline().decode():
        if line != "\n":
            name, _, value = line.rstrip("\n").partition(": ")
            fields[name] = value
        elif (data := fields.pop("data", None)) is not None:
            yield fields.get("id"), fields.pop("event", "message"), json.loads(data)
