"""Random byte rows, and a plain Python model of a trace: a dict from row to weight."""

import numpy as np

from storage.kernel.rows import Rows
from storage.trace import Sizes

ALL = 1 << 62
KEY_END = b"/"


def ints(values):
    return np.array(list(values), np.int64)


def listed(rows):
    return [rows[at] for at in range(len(rows))]


def rows_of(pairs):
    """From (row, weight). A row's key runs up to its first slash, so no key is a prefix of another."""
    return Rows.of((row, row.index(KEY_END) + 1, weight) for row, weight in pairs)


def pairs_of(rows):
    return [(row, weight) for row, _, weight in listed(rows)]


def summed(*parts):
    model = {}
    for pairs in parts:
        for row, weight in pairs:
            model[row] = model.get(row, 0) + weight
    return {row: weight for row, weight in sorted(model.items()) if weight}


def negated(pairs):
    return [(row, -weight) for row, weight in pairs]


def contents(trace):
    return dict(pairs_of(trace.rows()))


class RowMaker:
    """Each has its own number of keys, shared prefix and row length, near the kernel's limits."""

    def __init__(self, random):
        self.random = random
        self.prefix = b"p" * random.choice([0, 0, 7, 11, 95, 130])
        self.keys = random.choice([3, 40, 5000])
        self.padding = random.choice([[0], [0, 3, 20], [0, 150], [0] * 30 + [5000, 9000]])

    def key(self):
        return b"%s%d/" % (self.prefix, self.random.randrange(self.keys))

    def point(self):
        return b"%s%03d" % (self.key(), self.random.randrange(200))

    def pairs(self, count):
        choice = self.random.choice
        return [
            (
                self.point() + choice([b"\0", b"\xff"]) * choice(self.padding),
                choice([1, 1, 1, -1, 2, -300, 1 << 40]),
            )
            for _ in range(count)
        ]


def shrink_sizes(monkeypatch):
    monkeypatch.setattr(Sizes, "segment_bytes", 40_000)
    monkeypatch.setattr(Sizes, "tiny_bytes", 200)
    monkeypatch.setattr(Sizes, "inline_merge_bytes", 8000)
    monkeypatch.setattr(Sizes, "spill_bytes", 50_000)
