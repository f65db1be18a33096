"""Cutting a client's bytes into messages and values, against plain Python."""

import io
import random
import struct
from contextlib import suppress
from itertools import groupby

import pytest

from tests.support import raw
from wire import frontend
from wire.errors import FramingError, WireError
from wire.kernel.frames import decode_bind, plain_numbers, split_messages


def joined(messages):
    """With neighbouring CopyData messages as one."""
    result = []
    for kind, group in groupby(messages, key=lambda each: each[0]):
        bodies = [body for _, body in group]
        result += [(kind, body) for body in ([b"".join(bodies)] if kind == ord("d") else bodies)]
    return result


def model_messages(data):
    messages, at = [], 0
    while len(data) - at >= 5 and 4 <= (size := struct.unpack_from("!i", data, at + 1)[0]) < len(data) - at:
        messages.append((data[at], data[at + 5 : at + 1 + size]))
        at += 1 + size
    return joined(messages), at


def model_bind(body):
    stream = io.BytesIO(body)

    def take(size):
        if size < 0 or len(data := stream.read(size)) < size:
            raise WireError("cut short")
        return data

    def value():
        size = int.from_bytes(take(4), signed=True)
        return None if size == -1 else take(size)

    portal, statement = (b"".join(iter(lambda: take(1), b"\0")) for _ in range(2))
    formats, values = take(2 * int.from_bytes(take(2))), [value() for _ in range(int.from_bytes(take(2)))]
    results = take(2 * int.from_bytes(take(2)))
    if stream.read():
        raise WireError("too long")
    return portal, statement, formats, values, results


def attempt(function, body):
    with suppress(WireError):
        return function(body)


def random_stream(rng):
    return b"".join(
        raw.message(rng.choice("ddQB"), rng.randbytes(rng.randrange(9))) for _ in range(rng.randrange(8))
    )


def damaged(rng, data):
    data = bytearray(data[: rng.randint(0, len(data))] if rng.random() < 0.3 else data)
    if data and rng.random() < 0.5:
        data[rng.randrange(len(data))] = rng.choice((0, 3, 127, 128, 255))
    return bytes(data)


def test_messages_are_split_as_the_model_splits_them():
    rng = random.Random(1)
    for _ in range(3000):
        data = damaged(rng, random_stream(rng))
        assert split_messages(data) == model_messages(data), data


def test_bind_is_read_as_the_model_reads_it():
    rng = random.Random(2)
    for _ in range(3000):
        values = [rng.choice((None, rng.randbytes(rng.randrange(6)))) for _ in range(rng.randrange(5))]
        codes = {name: [1] * rng.randrange(3) for name in ("formats", "results")}
        body = damaged(rng, raw.bind(*values, statement=rng.choice(("", "s")), **codes)[5:])
        assert attempt(decode_bind, body) == attempt(model_bind, body), body


def test_the_reader_finds_the_same_messages_however_the_bytes_arrive():
    rng = random.Random(3)
    for _ in range(1000):
        data, reader, at = random_stream(rng), frontend.MessageReader(), 0
        while at < len(data):
            size = rng.randint(1, 12)
            reader.feed(data[at : at + size])
            at += size
            while rng.random() < 0.7 and reader.fill():
                pass
        while reader.fill():
            pass
        assert (joined(reader.ready), reader.backlog) == (model_messages(data)[0], 0)


@pytest.mark.parametrize(
    "kind, size", [("Q", frontend.MAX_MESSAGE_BYTES + 1), ("S", 10_001), ("Q", 3), ("Q", -1)]
)
def test_a_bad_length_is_refused_before_the_body_comes(kind, size):
    reader = frontend.MessageReader()
    reader.feed(kind.encode() + struct.pack("!i", size))
    with pytest.raises(FramingError, match="invalid message length"):
        reader.fill()


@pytest.mark.parametrize(
    "decode, message",
    [
        (frontend.decode_string, raw.query("SELECT 1")),
        (frontend.decode_parse, raw.parse("SELECT $1", "s", [23])),
        (decode_bind, raw.bind("1", None, formats=[0], results=[1, 0])),
        (frontend.decode_execute, raw.execute("p", 3)),
        (lambda body: frontend.decode_target(body, "CLOSE"), raw.close("S", "s")),
    ],
)
def test_a_body_of_any_other_length_is_refused(decode, message):
    body = message[5:]
    assert decode(body)
    for wrong in [body + b"\0", *(body[:size] for size in range(len(body)))]:
        with pytest.raises(WireError):
            decode(wrong)


@pytest.mark.parametrize("bound", [0, 1 << 15, 1 << 31, 1 << 63])
def test_only_digits_below_the_bound_are_read_as_a_number(bound):
    numbers = [0, 7, bound - 1, bound, 10**19 - 1, (1 << 64) + 5]
    values = [None, b"", b" 1", b"1 ", b"+1", b"1_0", b"1.0", b"/", b":", b"1\0", b"007", "\u0661".encode()]
    values += [b"%d" % number for number in numbers]
    want = [int(each) if each and each.isdigit() and int(each) < bound else None for each in values]
    assert plain_numbers(values, (bound,) * len(values)) == want
