"""Calls of every scalar overload in the registry on edge values, and PostgreSQL's answers to them."""

import math
import os
import random
import re
import tomllib
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from pathlib import Path

from ivm.expr import registry
from ivm.expr.implementation import Volatility
from ivm.expr.overloads import PLACEHOLDERS
from ivm.types import definition, type_named

DATA = tomllib.loads((Path(__file__).parent / "values.toml").read_text())
ROWS = int(os.environ.get("TIDEWELL_EXPRESSION_ROWS", "24"))  # For each overload.
FAMILIES = (
    "Mathematics",
    "Strings",
    "Binary strings",
    "Dates and times",
    "Comparisons and conditionals",
    "Casts",
    "Session and system",
)
ZONE = "America/New_York"

_SYNTAX = {
    "greatest": "greatest({}, {})",
    "least": "least({}, {})",
    "nullif": "nullif({}, {})",
    "is_distinct_from": "{} IS DISTINCT FROM {}",
}
_STAND_INS = ("bool", "int2", "float8", "numeric", "uuid", "timestamptz", "interval")
_FAULTS = re.compile("|".join(DATA["faults"].values()))
_ATTEMPT = """
CREATE OR REPLACE FUNCTION pg_temp.attempt(expression text, OUT state text, OUT result text) AS $$
BEGIN
    EXECUTE format('SELECT CASE WHEN num_nulls(v) = 0 THEN concat(v) END FROM (SELECT %s) s (v)', expression)
    INTO result;
EXCEPTION WHEN OTHERS THEN
    state := SQLSTATE;
    result := SQLERRM;
END $$ LANGUAGE plpgsql
"""


def literal(text, type):
    quoted = "NULL" if text is None else "'" + text.replace("'", "''") + "'"
    return f'{quoted}::"{type}"'


def answers(postgres, expressions):
    """For each expression, (None, its text) or (SQLSTATE, message)."""
    postgres.execute(_ATTEMPT)
    query = "SELECT a.* FROM unnest(%s::text[]) e, pg_temp.attempt(e) a"
    return postgres.execute(query, [list(expressions)]).fetchall()


@dataclass(frozen=True)
class Overload:
    function: registry.Function
    types: tuple[str, ...]

    @property
    def is_cast(self):
        return self.function.family.title == "Casts"

    @property
    def is_operator(self):
        return not self.function.name[0].isalpha()

    def sql(self, args):
        name = self.function.name
        if self.is_cast:
            return f'{args[0]}::"{name}"'
        if self.is_operator:
            return " ".join([*args[:-1], name, args[-1]])
        return _SYNTAX[name].format(*args) if name in _SYNTAX else f'"{name}"({", ".join(args)})'

    def sql_on(self, row):
        return self.sql(list(map(literal, row, self.types)))

    def rows(self):
        return [row for row in self._sample() if not _FAULTS.search(self.sql_on(row))]

    def _sample(self):
        """Edge values, then half as many rows again of ordinary ones."""
        special = DATA["arguments"].get(self.function.key) or DATA["arguments"].get(self.function.name, ())
        lists = [DATA["lists"].get(name) for name in (*special, *[""] * len(self.types))]
        edges = [[*(own or DATA["types"][type]), None] for own, type in zip(lists, self.types, strict=False)]
        chance = random.Random(f"{self.function.key} {self.types}")
        if math.prod(map(len, edges)) <= ROWS:
            rows = list(product(*edges))
        else:  # The first argument takes each of its values in turn, so that none is missed.
            first = chance.sample(edges[0], len(edges[0]))
            rows = [(first[at % len(first)], *map(chance.choice, edges[1:])) for at in range(ROWS)]
        for _ in range(ROWS // 2):
            typed = zip(lists, self.types, strict=False)
            rows.append(tuple(chance.choice(own) if own else ordinary(type, chance) for own, type in typed))
        return list(dict.fromkeys(rows))


def ordinary(type, chance):
    """The text of a random value."""

    def signed(digits):
        return chance.choice((1, 1, -1)) * chance.randrange(10 ** chance.randint(1, digits))

    date = f"{chance.randint(1960, 2040)}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
    time = f"{chance.randrange(24):02}:{chance.randrange(60):02}:{chance.uniform(10, 59):.6f}"
    match type:
        case "int2" | "int4" | "int8":
            return str(signed(2 * int(type[-1])))
        case "float4" | "float8":
            return repr(chance.uniform(-1, 2) * 10 ** chance.randint(-6, 12))
        case "numeric":
            return f"{Decimal(f'{signed(chance.choice((4, 12, 38)))}e-{chance.choice((0, 2, 2, 5, 19))}'):f}"
        case "date" | "time":
            return date if type == "date" else time
        case "timestamp" | "timestamptz":
            return f"{date} {time}"
        case "interval":
            return f"{signed(2) * chance.randrange(2)} mons {signed(2)} days {chance.choice('+-')}{time}"
    return chance.choice(DATA["types"][type])


def overloads(title):
    """Those of a family whose results depend on their arguments alone, with real types for placeholders."""
    for function in registry.all_functions():
        if function.family.title != title or function.family.internal or function.returns_set:
            continue
        declared = [parameter.type for parameter in function.parameters]
        declared += declared[-1:] * function.variadic
        for stand_in in _STAND_INS if PLACEHOLDERS.intersection(declared) else (None,):
            types = tuple(stand_in if each in PLACEHOLDERS else definition(each).name for each in declared)
            if set(types) <= DATA["types"].keys() and _is_repeatable(function, types, stand_in):
                yield Overload(function, types)


def _is_repeatable(function, types, stand_in):
    result = type_named(stand_in) if function.result in PLACEHOLDERS else function.result
    return function.build(tuple(map(type_named, types)), result).volatility <= Volatility.LOCALE
