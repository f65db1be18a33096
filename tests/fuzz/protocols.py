"""Targets for what comes off a socket or the disk. Each takes bytes, and raises only if it finds a fault."""

import random
import struct
import tempfile
from contextlib import closing, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

from storage import trees
from storage.errors import Damaged
from storage.kernel.checksum import opened_record, sealed_pages, sealed_record
from storage.kernel.nodes import is_sound
from storage.kernel.segment import Pages, Run, Segment
from storage.store import Store
from storage.trace import EMPTY, Trace
from tests.storage.test_checksums import PAGE, rows
from tests.support import raw
from tests.support.traces import pairs_of
from tests.wire import test_pgoutput, test_split
from wire import frontend, replication
from wire.copy_format import Dialect
from wire.copy_input import field_values
from wire.errors import FramingError, WireError
from wire.kernel.frames import decode_bind
from wire.kernel.pgoutput import Inbox, split_changes

DECODERS = (
    frontend.decode_string,
    frontend.decode_sasl_start,
    frontend.decode_parse,
    frontend.decode_execute,
    lambda body: frontend.decode_target(body, "DESCRIBE"),
    lambda body: [frontend.format_codes(codes) for codes in decode_bind(body)[2::2]],
)
DIALECTS = [
    None,
    test_split.TEXT,
    test_split.CSV,
    Dialect(
        True, ord(";"), b"a", ord("'"), ord("\\"), force_not_null=frozenset({0}), force_null=frozenset({1})
    ),
]
HEADERS = ("none", "present", "match")
SEPARATOR = b"\xfe\xfe"  # Between replication messages, which have no length of their own.
SMALL_PAGE = 80


def cuts_of(data):
    return sorted(random.Random(data).choices(range(len(data) + 1), k=3))


def messages(data):
    for early in (frontend.MessageReader.opening, frontend.MessageReader.credentials):
        (reader := frontend.MessageReader()).feed(data)
        with suppress(WireError):
            early(reader)
    reader = frontend.MessageReader()
    with suppress(FramingError):
        for start, stop in pairwise([0, *cuts_of(data), len(data)]):
            reader.feed(data[start:stop])
            while reader.fill():
                pass
    for body in [data[5:], *(body for _, body in reader.ready)]:
        for decode in DECODERS:
            with suppress(WireError):
                decode(body)


def message_samples():
    return [
        raw.startup(user="ann", options="-c a=b"),
        raw.message("p", b"SCRAM-SHA-256\0\0\0\0\3n,,"),
        raw.query("SELECT 1") + raw.copy_data("a\n") + raw.copy_data("b\n") + raw.message("c"),
        raw.parse("SELECT $1, $2", "s", (23, 25)),
        raw.bind("1", None, b"\0\1", statement="s", formats=(0, 0, 1), results=(1,)),
        raw.run("SELECT $1", "one") + raw.close("S", "s") + raw.message("S"),
    ]


def copy(data):
    """The first byte picks the format. Where the rest is cut must not change the rows."""
    choice, data = sum(data[:1]), data[1:]
    dialect = DIALECTS[choice % 4]
    header = HEADERS[choice // 4 % 3] if dialect else "none"
    whole, fault = test_split.read(data, dialect, 2, (), header)
    in_pieces, its_fault = test_split.read(data, dialect, 2, cuts_of(data), header)
    assert fault == its_fault
    assert fault or whole == in_pieces


def copy_samples():
    texts = [b"a\t\\N\n\\x41\\101\t\\\n\n\\.\n", b'a,"b ""c""\n"\r\n,""\r\n\\.\r\n', b"'a';a\n'\\'';'\\\\'\n"]
    headed = [b"c0\tc1\n", b'c0,"c1"\r\n', b"c0;c1\n"]
    return [
        b"\0" + test_split.binary([[b"ab", None], [b"", b"c" * 20]]),
        *(bytes([1 + at]) + text for at, text in enumerate(texts)),
        *(bytes([kind + at]) + headed[at] + text for at, text in enumerate(texts) for kind in (5, 9)),
    ]


def pgoutput(data):
    inbox = Inbox(0)
    with suppress(WireError):
        inbox.add(data.split(SEPARATOR))
    for run in inbox.take(len(inbox)):
        with suppress(WireError):
            if run.tag:
                (replication.decode_relation if run.tag == "R" else replication.decode_truncate)(
                    run.messages[0]
                )
                continue
            for key in (b"\1\0", b"\0\0"):
                changes = split_changes(run.messages, key)
                assert {len(field_values(column, changes.rows)) for column in changes.columns} == {
                    len(changes.weights)
                }


def pgoutput_samples():
    change, kept = test_pgoutput.change, test_pgoutput.KEPT
    begin, commit = b"B" + struct.pack("!QQI", 9, 0, 0), b"C\0" + struct.pack("!QQQ", 9, 10, 0)
    bodies = [
        [b"R\0\0\0\1public\0t\0f\0\1\1id\0" + struct.pack("!Ii", 23, -1)],
        [b"T" + struct.pack("!IBII", 2, 0, 1, 2)],
        [change(None, [b"1", b"one"]), change([b"1", None], None)],
        [
            change([b"1", b"long"], [b"2", kept]),
            change([b"2", None], [b"3", kept]),
            change(None, [b"3", kept]),
        ],
    ]
    alive = b"k" + struct.pack("!QQ?", 11, 0, True)
    return [SEPARATOR.join([*map(test_pgoutput.output, [begin, *body, commit]), alive]) for body in bodies]


@cache
def _segment():
    return Segment.build(rows(0, 20).consolidate(), 1 << 20)


def segments(data):
    """The bytes stand for a segment's pages, and for a record. They give an error, or what was written."""
    source = _segment()

    def find(_, numbers):
        return [memoryview(pages[n] if n < len(pages) else b"") for n in numbers]

    pages = [data[at : at + SMALL_PAGE] for at in range(0, len(data), SMALL_PAGE)]
    want = Trace((Run([source]),))
    keys = rows(0, 8, 3).keys().consolidate()
    for read in (Trace.rows, lambda trace: trace.lookup(keys)[0]):
        segment = Segment(source.description, None)
        segment.move_to(Pages(find, lambda *_: Damaged(), SMALL_PAGE), 5)
        with suppress(Damaged):
            assert pairs_of(read(Trace((Run([segment]),)))) == pairs_of(read(want))
    with suppress(Damaged):
        assert segment.copy().data == bytes(source.data)
    assert opened_record(b"key", data)[1] in (None, b"listing")


def segment_samples():
    return [b"".join(sealed_pages(_segment().data, SMALL_PAGE, 5)), sealed_record(b"key", 7, b"listing")]


@cache
def _lmdb_file():
    with tempfile.TemporaryDirectory() as directory:
        with closing(Store(Path(directory))) as store:
            for id in range(1, 5):
                store.commit({id: EMPTY.add(rows(0, [3, 1500][id % 2]))})
        file = Path(directory) / "data.mdb"
        with file.open("rb") as opened:
            return opened.read(trees.survey(file, PAGE, whole=True).end)


def lmdb_pages(data):
    """The first byte says which of LMDB's own pages the rest replaces. Its middle is left out."""
    sound, number, given = _lmdb_file(), sum(data[:1]), data[1:][:PAGE]
    for is_leaf in (False, True):
        is_sound(given, number, is_leaf, 1 << 20, 0, True)
    at, half = number * PAGE % len(sound), len(given) // 2
    with tempfile.NamedTemporaryFile() as file, suppress(Damaged):
        file.write(sound[:at] + given[:half] + sound[at + half : at + PAGE - len(given[half:])])
        file.write(given[half:] + sound[at + PAGE :])
        file.flush()
        trees.survey(Path(file.name), PAGE, whole=True)


def lmdb_samples():
    pages = [_lmdb_file()[at : at + PAGE] for at in range(0, len(_lmdb_file()), PAGE)][:256]
    return [bytes([n]) + page[:160] + page[-160:] for n, page in enumerate(pages) if page[10] in (1, 2, 8)]
