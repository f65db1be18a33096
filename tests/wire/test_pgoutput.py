"""The kernel against a plain model, on streams that are built here from the documented formats."""

import random
import struct

import pytest

from wire.copy_input import field_values
from wire.errors import WireError
from wire.kernel.pgoutput import Inbox, gather, split_changes

KEPT = object()  # An unchanged TOAST value.


def tuple_data(tag, row):
    fields = (
        b"n" if each is None else b"u" if each is KEPT else b"t" + struct.pack("!I", len(each)) + each
        for each in row
    )
    return tag + struct.pack("!H", len(row)) + b"".join(fields)


def change(old, new, oid=1):
    tag = b"D" if new is None else b"U"
    body = (b"" if old is None else tuple_data(b"O", old)) + (b"" if new is None else tuple_data(b"N", new))
    return (b"I" if old is None and KEPT not in new else tag) + struct.pack("!I", oid) + body


def random_changes(chance, width):
    def row(*extra):
        return [chance.choice([None, b"", b"a", b"bb" * 9, *extra]) for _ in range(width)]

    shapes = [lambda: (None, row(KEPT)), lambda: (row(), None), lambda: (row(), row(KEPT))]
    return [chance.choice(shapes)() for _ in range(chance.randrange(30))]


def model(changes, key):
    rows, moves = [], []
    for old, new in changes:
        if old and new:
            new = [was if now is KEPT and was is not None else now for was, now in zip(old, new, strict=True)]
            if any(key) and all(was == now for was, now, part in zip(old, new, key, strict=True) if part):
                old = None
            elif KEPT in new:
                moves.append(len(rows) + 1)
        rows += [(weight, row) for weight, row in ((-1, old), (1, new)) if row]
    return rows, moves


def test_changes_become_columns():
    chance = random.Random(1)
    for _ in range(500):
        key = bytes(chance.random() < 0.3 for _ in range(chance.randint(1, 4)))
        changes = random_changes(chance, len(key))
        split = split_changes([change(*each) for each in changes], key)
        lacking = iter(split.unchanged or bytes(split.rows * len(key)))
        values = zip(*(field_values(column, split.rows) for column in split.columns), strict=True)
        rows = [[KEPT if next(lacking) else each for each in row] for row in values]
        weights = memoryview(split.weights).cast("b")
        assert (list(zip(weights, rows, strict=True)), split.moves) == model(changes, key)


def test_damaged_changes_are_refused():
    whole = change([b"abc", None], [KEPT, b"de"])
    for message in [*(whole[:size] for size in range(len(whole))), whole + b"n", change(None, [b"a"])]:
        with pytest.raises(WireError):
            split_changes([message], b"\1\0")
    for message in [b"", b"k", b"w" + bytes(24), output(b"B" + bytes(8)), output(whole), output(b"?" * 9)]:
        with pytest.raises(WireError):
            Inbox(0).add([message])


def output(message):
    return b"w" + bytes(24) + message


def test_inbox_cuts_at_commits_and_keeps_each_tables_order():
    chance, stream, position = random.Random(2), [], 1 << 40
    for number in range(300):
        position += 10
        stream.append((output(b"B" + struct.pack("!QQI", position, 0, 0)), None, None))
        for at in range(chance.randrange(6)):
            head = chance.choice([b"I", b"U", b"D", b"I", b"R", b"T"]) + struct.pack(
                "!I", chance.randint(1, 3)
            )
            message = head + struct.pack("!II", number, at)
            stream.append((output(message), (message, position), None))
            if chance.random() < 0.1:  # Within a transaction, it says nothing of what has arrived.
                stream.append((b"k" + struct.pack("!QQ?", position + 5, 0, False), None, None))
        stream.append((output(b"C\0" + struct.pack("!QQQ", position, position + 1, 0)), None, position + 1))
        stream.append((b"k" + struct.pack("!QQ?", position + 2, 0, False), None, position + 2))

    def seen_by(table, entries):
        return [each for each in entries if each[0][:1] == b"T" or each[0][4] == table]

    inbox, held, whole, reached = Inbox(0), [], 0, 0
    for data, entry, end in stream:
        inbox.add([data])
        held += [entry] if entry else []
        whole, reached = (len(held), end) if end else (whole, reached)
        assert (len(inbox), inbox.whole, inbox.position) == (len(held), whole, reached)
        assert inbox.size == sum(len(message) for message, _ in held)
        if chance.random() < 0.05:
            count = chance.choice([whole, len(held)])
            runs = inbox.take(count)
            assert all(len(run.messages) == 1 for run in runs if run.tag)
            taken = [each for run in runs for each in zip(run.messages, run.commits, strict=True)]
            assert all(seen_by(table, taken) == seen_by(table, held[:count]) for table in (1, 2, 3))
            held, whole = held[count:], 0


@pytest.mark.parametrize(
    ("most", "most_bytes", "count", "last"), [(9, 99, 3, -1), (2, 99, 2, 2), (9, 1, 1, 2)]
)
def test_gather_stops_at_a_limit_or_the_end(most, most_bytes, count, last):
    read, pieces = iter([(2, memoryview(b"ab"))] * 3 + [(-1, b"")]).__next__, []
    assert (gather(read, pieces, most, most_bytes), pieces) == (last, [b"ab"] * count)
