"""A stand-in for a service with OpenAI's interface, on loopback. It can be slow, limit its callers, and fail.

A chat answers with its text in upper case, and a text's embedding is its length and its first character.
"""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    path: str
    authorization: str | None
    body: dict
    time: float

    @property
    def texts(self):
        return self.body["input"] if "input" in self.body else [self.body["messages"][-1]["content"]]


class Reply(NamedTuple):
    status: int
    body: object
    headers: tuple = ()


def error(status, message, code=None, **headers):
    body = {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": code}}
    return Reply(status, body, tuple((name.replace("_", "-"), value) for name, value in headers.items()))


def completion(content, finish_reason="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Reply(200, {"id": "chatcmpl-1", "object": "chat.completion", "choices": [choice]})


def usual_reply(request):
    path = request.path.partition("?")[0]
    if path == "/v1/chat/completions":
        return completion(request.texts[0].upper())
    if path != "/v1/embeddings":
        return error(404, f"no such path: {path}")
    if "" in request.texts:
        return error(400, "input cannot be an empty string")
    data = [
        {"object": "embedding", "index": index, "embedding": [len(text), ord(text[0])]}
        for index, text in enumerate(request.texts)
    ]
    return Reply(200, {"object": "list", "data": data[::-1]})  # Only the index ties one to its input.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.answer(Request(self.path, self.headers["Authorization"], body, time.monotonic()))
        if reply is None:
            self.close_connection = True
            return
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in (*reply.headers, ("Content-Length", len(data))):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class ModelService(ThreadingHTTPServer):
    """A context manager. `script` has the next replies, where None drops the connection."""

    request_queue_size = 1024

    def __init__(self, seconds=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.seconds = seconds
        self.reply = usual_reply
        self.script = deque()
        self.requests = []
        self.under_way = self.most_under_way = 0
        self._holds = lambda text: False
        self._changed = threading.Condition()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self.shutdown()
        self.server_close()

    @property
    def texts(self):
        return sorted(text for request in self.requests for text in request.texts)

    def hold(self, holds=lambda text: True):
        """Such requests get no reply until `release`."""
        with self._changed:
            self._holds = holds
            self._changed.notify_all()

    def release(self):
        self.hold(lambda text: False)

    def answer(self, request):
        with self._changed:
            self.requests.append(request)
            self.under_way += 1
            self.most_under_way = max(self.most_under_way, self.under_way)
            self._changed.wait_for(lambda: not any(map(self._holds, request.texts)))
        time.sleep(self.seconds)
        with self._changed:
            self.under_way -= 1
            return self.script.popleft() if self.script else self.reply(request)
