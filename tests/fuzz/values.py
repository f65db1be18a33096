"""Targets for values and SQL text. Each takes bytes, and raises only if it finds a fault."""

import json
import random
import tomllib
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from ivm import types
from ivm.environment import Locale
from ivm.errors import SqlError
from ivm.expr.evaluate_arrays import working_values
from ivm.sql.parsing.parser import parse
from ivm.types import json_text
from ivm.types.json_columns import Objects, split_arrays
from storage.kernel.columns import to_array
from tests.containers.test_json_text import document
from tests.expressions.calls import DATA, ZONE
from tests.expressions.test_types import INPUTS
from wire.errors import WireError
from wire.text import decode_text

TESTS = Path(__file__).parents[1]
LOCALE = Locale(ZONE)
REFUSALS = (SqlError, WireError, RecursionError)  # The last reaches the client as 54001.
TYPES = [
    *(types.SqlType(form.oid) for form in types.definitions()),
    types.record_of([("n", types.INT4), ("words", types.array_of(types.TEXT))]),
    types.map_of(types.TEXT, types.INT4),
]
TEXTS = {
    "json": ['{"a": [1.50, -2e3, null], "b\\u00e9": {"c": true}}', '"\\ud83d\\ude00"', '{"a": 1}'],
    "jsonpath": [
        'strict $.a[*] ? (@.b > 1.5e2 && @ like_regex "^a" flag "i")',
        '$."k\\u0041"[1 to last].size()',
    ],
    "record": ['(1,"{a,""b c""}")'],
    "int2vector": ["1 2 3"],
    "oidvector": ["23 25"],
}
TEXTS["jsonb"] = TEXTS["json"]


def _chosen(data):
    """The first byte picks the type."""
    type = TYPES[sum(data[:1]) % len(TYPES)]
    return type, types.definition(type), data[1:]


def marked(type_name, data):
    return bytes([TYPES.index(types.type_named(type_name))]) + data


def _check_value(type, form, read, read_column):
    """What is accepted can be stored, sorted and sent. The column form agrees, or declines."""
    column = read_column()
    try:
        value = read()
    except REFUSALS:
        assert column is None, "only the column form accepts it"
        return
    with suppress(*REFUSALS):
        text, physical = form.format(value, LOCALE), form.pack(value) if form.pack else value
        stored = to_array([physical], form.kind)
        if form.sortable and form.sort_key:
            form.sort_key(physical)
        if column is not None:
            assert [form.format(each, LOCALE) for each in working_values(column, type)] == [text]
        if (texts := form.format_column(stored, LOCALE)) is not None:
            assert texts.to_pylist() == [text]
        sent = form.send(value)
        if (column := form.send_column(stored)) is not None:
            assert column.to_pylist() == [sent] or "NaN" in text


def text_values(data):
    type, form, data = _chosen(data)
    with suppress(WireError):
        text = decode_text(data)
        column = pa.array([text], pa.large_string())
        _check_value(type, form, lambda: form.parse(text, LOCALE), lambda: form.parse_column(column, LOCALE))


def binary_values(data):
    type, form, data = _chosen(data)
    column = pa.array([data], pa.large_binary())
    _check_value(type, form, lambda: form.receive(data), lambda: form.receive_column(column))


def _texts_of(name):
    if name.startswith("_"):
        items = [json.dumps(each, ensure_ascii=False) for each in _texts_of(name[1:])[:2]]
        return [f"{{{items[0]},NULL}}", f"[0:1][1:1]={{{{{items[0]}}},{{{items[-1]}}}}}"]
    return [*DATA["types"].get(name, []), *INPUTS.get(name, []), *TEXTS.get(name, [])] or ["1"]


def text_samples():
    forms = enumerate(map(types.definition, TYPES))
    return [bytes([at]) + text.encode() for at, form in forms for text in _texts_of(form.name)]


def binary_samples():
    samples = {bytes([at]) for at in range(len(TYPES))}
    for sample in text_samples():
        _, form, text = _chosen(sample)
        with suppress(SqlError):
            samples.add(sample[:1] + form.send(form.parse(text.decode(), LOCALE)))
    return sorted(samples)


def json_documents(data):
    """Only what Python's reader also takes is valid, and the loops that trust their text stay in bounds."""
    for rewrites in (False, True):
        with suppress(json_text.BadJson):
            text = json_text.read(data, rewrites) or data
            with suppress(RecursionError):
                json.loads(text.decode("latin-1"), parse_int=str)
            assert not rewrites or json_text.read(text, True) == text
    for as_text in (False, True):
        with suppress(json_text.BadJson, UnicodeDecodeError):
            json_text.Path([(b"a", 0), (b"b", -1)][: 1 + len(data) % 2], False, as_text).find(data)
        split_arrays([data, b"[1]"], as_text)
        Objects(lambda key: 0 if key == b'"a"' else -1, [as_text], False).split([data, b"{}"])
    with suppress(json_text.BadJson, UnicodeDecodeError):
        json_text.members(data)


def json_samples():
    chance = random.Random(0)
    return [document(chance).encode() for _ in range(60)]


def statements(data):
    with suppress(*REFUSALS):
        for statement in parse(text := decode_text(data)):
            assert statement.text in text


def statement_samples():
    """Those that PostgreSQL's grammar lacks, and so go through the rewriter."""
    cases = tomllib.loads((TESTS / "flink/cases.toml").read_text())
    texts = [text for group in cases.values() if isinstance(group, dict) for text in group.values()]
    texts += [f"CREATE TABLE t ({columns})" for columns in cases["streams"].values()]
    for path in (TESTS / "flink/scripts.sql", TESTS / "fuzz/statements.sql"):
        texts += path.read_text().split(";\n")
    return [text.strip().encode() for text in texts if isinstance(text, str)]
