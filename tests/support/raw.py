"""A client that sends whatever bytes it is given, and reads the answers as plain tuples."""

import socket
import struct

from scramp import ScramClient

SYNC, FLUSH, TERMINATE, COPY_DONE = (kind + b"\0\0\0\4" for kind in (b"S", b"H", b"X", b"c"))
SSL_REQUEST, GSS_REQUEST = struct.pack("!II", 8, 80877103), struct.pack("!II", 8, 80877104)


def message(kind, body=b""):
    return kind.encode() + struct.pack("!I", len(body) + 4) + body


def as_bytes(text):
    return text.encode() if isinstance(text, str) else text


def strings(*texts):
    return b"".join(as_bytes(text) + b"\0" for text in texts)


def counted(code, numbers):
    return struct.pack(f"!H{len(numbers)}{code}", len(numbers), *numbers)


def startup(version=3 << 16, **parameters):
    body = strings(*(word for pair in parameters.items() for word in pair), "")
    return struct.pack("!II", len(body) + 8, version) + body


def query(text):
    return message("Q", strings(text))


def parse(text, name="", oids=()):
    return message("P", strings(name, text) + counted("I", oids))


def bind(*values, statement="", portal="", formats=(), results=()):
    fields = (
        b"\xff" * 4 if each is None else struct.pack("!I", len(as_bytes(each))) + as_bytes(each)
        for each in values
    )
    given = counted("h", formats) + struct.pack("!H", len(values)) + b"".join(fields)
    return message("B", strings(portal, statement) + given + counted("h", results))


def describe(kind, name=""):
    return message("D", strings(kind + name))


def close(kind, name=""):
    return message("C", strings(kind + name))


def execute(portal="", limit=0):
    return message("E", strings(portal) + struct.pack("!i", limit))


def run(text, *values, **options):
    return parse(text) + bind(*values, **options) + describe("P") + execute()


def copy_data(data):
    return message("d", as_bytes(data))


def decode(kind, body):
    """Leaves out what only PostgreSQL can say: its source files and the OIDs of its tables."""
    if kind in "EN":
        fields = {chr(field[0]): field[1:].decode() for field in body.split(b"\0") if field}
        return kind, *(fields.get(code) for code in "SCMPW")
    if kind == "T":
        columns, rest = [], body[2:]
        while rest:
            name, _, rest = rest.partition(b"\0")
            columns.append((name.decode(), *struct.unpack_from("!6xIhih", rest)))
            rest = rest[18:]
        return kind, *columns
    return kind, body[4:] if kind == "A" else body


class Raw:
    """`server` has a host and a port. A context manager."""

    def __init__(self, server):
        self.socket = socket.create_connection((server.host, server.port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send = self.socket.sendall
        self.input = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.input.close()
        self.socket.close()

    def log_in(self, user="postgres", password=None, **parameters):
        self.send(startup(user=user, database="postgres", **parameters))
        if password is not None:
            scram = ScramClient(["SCRAM-SHA-256"], user, password)
            self.next()
            first = scram.get_client_first().encode()
            self.send(message("p", strings("SCRAM-SHA-256") + struct.pack("!I", len(first)) + first))
            scram.set_server_first(self.next()[1][4:].decode())
            self.send(message("p", scram.get_client_final().encode()))
        self.greeting = self.until("Z")
        return self

    def next(self):
        """None once the server has hung up."""
        try:
            header = self.input.read(5)
        except ConnectionResetError:
            return None
        return decode(chr(header[0]), self.input.read(int.from_bytes(header[1:]) - 4)) if header else None

    def until(self, kind=None):
        """The messages up to one of that kind, or to the end."""
        messages = []
        while (not messages or messages[-1][0] != kind) and (each := self.next()):
            messages.append(each)
        return messages

    def ask(self, text):
        self.send(query(text))
        return self.until("Z")


def transcript(server, data):
    """All that a new session answers to these bytes."""
    with Raw(server) as client:
        client.log_in().send(data + TERMINATE)
        return client.until()
