"""Each type's text and binary forms are PostgreSQL's, value by value and a column at a time."""

import random
import tomllib
from pathlib import Path

import pyarrow as pa
import pytest

from ivm.environment import Locale
from ivm.errors import SqlError
from ivm.expr.evaluate_arrays import physical_values, working_values
from ivm.types import definition, type_named
from ivm.types.zones import zone_setting
from storage.kernel.columns import to_array
from tests.expressions.calls import DATA, ROWS, ZONE, answers, literal, ordinary

INPUTS = tomllib.loads((Path(__file__).parent / "inputs.toml").read_text())
LOCALE = Locale(ZONE)


def texts_of(name):
    chance = random.Random(name)
    return [*DATA["types"][name], *INPUTS.get(name, []), *(ordinary(name, chance) for _ in range(ROWS))]


def read(name, text, locale=LOCALE):
    form = definition(type_named(name))
    try:
        return None, form.format(form.parse(text, locale), locale)
    except SqlError as error:
        return str(error.state), error.message


def misread(postgres, name, texts, locale):
    postgres.execute(f"SET TIME ZONE '{locale.time_zone}'; SET DateStyle = {locale.date_order}")
    wanted = answers(postgres, [literal(text, name) for text in texts])
    return {
        text: (got, want)
        for text, want in zip(texts, wanted, strict=True)
        if (got := read(name, text, locale)) != want
    }


def test_input_and_output(postgres):
    wrong = {name: misread(postgres, name, texts_of(name), LOCALE) for name in DATA["types"]}
    assert not any(wrong.values()), wrong


@pytest.mark.parametrize("order", ["DMY", "YMD"])
def test_date_orders(postgres, order):
    assert not misread(postgres, "date", texts_of("date"), Locale(date_order=order))


def test_times_around_changes_of_offset(postgres):
    chance = random.Random(1)
    for zone in ("Europe/Dublin", "Australia/Lord_Howe", "America/Sao_Paulo", "Pacific/Apia", "ABC-2DEF"):
        postgres.execute(f"SET TIME ZONE '{zone}'")
        days = postgres.execute(
            """SELECT d::date::text
            FROM generate_series(timestamptz '2011-01-01 12:00', '2013-01-01', '1 day') d
            WHERE extract(timezone FROM d) <> extract(timezone FROM d - interval '24 hours')"""
        ).fetchall()
        texts = [f"{day} {chance.randrange(5):02}:{chance.randrange(0, 60, 15):02}" for (day,) in days * ROWS]
        assert texts
        assert not misread(postgres, "timestamptz", texts, Locale(zone))
        check_columns("timestamptz", texts, Locale(zone))


def test_zone_settings(postgres):
    texts = [
        "utc",
        "europe/PARIS",
        "-7",
        "5.5",
        "+05:30",
        "gmt+3",
        "est5edt",
        "PST",
        "interval '-08:00'",
        "200",
        "nowhere",
    ]
    wanted = answers(postgres, [f"set_config('TimeZone', {literal(text, 'text')}, true)" for text in texts])
    assert list(map(zone_setting, texts)) == [None if state else shown for state, shown in wanted]


def good_values(name, texts, locale):
    form = definition(type_named(name))
    return [form.parse(text, locale) for text in texts if read(name, text, locale)[0] is None]


def test_binary_forms(postgres):
    postgres.execute(f"SET TIME ZONE '{ZONE}'")
    for name in DATA["types"]:
        form = definition(type_named(name))
        given = [text for text in texts_of(name) if read(name, text)[0] is None]
        values = good_values(name, given, LOCALE)
        texts = [form.format(value, LOCALE) for value in values]
        listed = ", ".join(f"({literal(text, name)})" for text in given)
        result = postgres.execute(f"VALUES {listed}", binary=True).pgresult
        wanted = [result.get_value(row, 0) for row in range(len(texts))]
        assert list(map(form.send, values)) == wanted, name
        assert [form.format(form.receive(data), LOCALE) for data in wanted] == texts, name


def check_conversion(convert, pairs):
    """`convert` takes a list, and may decline. Each pair is tried alone, then all that passed together."""
    taken = [(None, None)]
    for given, want in pairs:
        if (got := convert([None, given])) is not None:
            assert got == [None, want], given
            taken.append((given, want))
    given, wanted = map(list, zip(*taken, strict=True))
    assert convert(given) in (None, wanted)
    return len(taken) - 1


def check_columns(name, texts, locale):
    """Returns how many values each of the four whole-column forms took."""
    type = type_named(name)
    form, values = definition(type), good_values(name, texts, locale)

    def reading(method, layout):
        def convert(given):
            array = method(pa.array([None, *given], layout)[1:])
            if array is None:
                return None
            array.validate()
            return [
                None if each is None else form.format(each, locale) for each in working_values(array, type)
            ]

        return convert

    def writing(method):
        def convert(given):
            array = method(to_array(physical_values([None, *given], type), form.kind)[1:])
            return None if array is None else array.to_pylist()

        return convert

    shown = [form.format(value, locale) for value in values]
    sent = list(map(form.send, values))
    parse = reading(lambda array: form.parse_column(array, locale), pa.large_string())
    return (
        check_conversion(parse, [(text, read(name, text, locale)[1]) for text in texts + shown]),
        check_conversion(
            writing(lambda array: form.format_column(array, locale)), zip(values, shown, strict=True)
        ),
        check_conversion(reading(form.receive_column, pa.large_binary()), zip(sent, shown, strict=True)),
        check_conversion(writing(form.send_column), zip(values, sent, strict=True)),
    )


@pytest.mark.parametrize("name", DATA["types"])
def test_whole_columns_match_single_values(name):
    parsed, *others = check_columns(name, texts_of(name), LOCALE)
    assert name == "char" or all(others)
    assert name in ("char", "oid") or parsed
