"""For any types of argument, a name resolves to PostgreSQL's result type, or fails as it does there."""

import random
import re
from itertools import product

from ivm.environment import Locale
from ivm.errors import SqlError
from ivm.expr.nodes import Const
from ivm.expr.resolve import CastContext, Resolver
from ivm.types import describe, type_named
from tests.expressions.calls import DATA, FAMILIES, ROWS, Overload, answers, overloads

TYPES = (*DATA["types"], "unknown")
# Calls that PostgreSQL decides by its overloads for types that are not here: bit, macaddr and timetz.
LACKING_TYPES = re.compile(r'^"(trunc|get_bit|set_bit|bit_count)"\(NULL[,)]| time with time zone$')
SYNTAX = ("greatest", "least", "nullif", "is_distinct_from")  # The binder resolves these.


def null(type):
    return "NULL" if type == "unknown" else f'NULL::"{type}"'


def resolved(overload):
    resolver, name = Resolver(Locale(), []), overload.function.name
    args = [Const(type_named(type), None) for type in overload.types]
    try:
        if overload.is_cast:
            cast = resolver.coerce(args[0], type_named(name), CastContext.EXPLICIT)
            return "42846" if cast is None else describe(cast.type)
        return describe((resolver.operator if overload.is_operator else resolver.function)(name, args).type)
    except SqlError as error:
        return str(error.state)


def variations(overload):
    """With other types in one or two places."""
    count = len(overload.types)
    for place, pair in product(range(max(count - 1, 1)), product(TYPES, repeat=min(count, 2))):
        yield (*overload.types[:place], *pair, *overload.types[place + 2 :])


def test_result_types_and_failures(postgres):
    chance = random.Random(0)
    by_name = {
        (each.function.name, len(each.types), each.is_cast): each
        for family in FAMILIES
        for each in overloads(family)
        if each.function.name not in SYNTAX
    }
    calls = []
    for overload in by_name.values():
        choices = list(variations(overload))
        calls += [
            Overload(overload.function, types) for types in chance.sample(choices, min(len(choices), ROWS))
        ]
    texts = [call.sql(list(map(null, call.types))) for call in calls]
    wanted = answers(postgres, [f"pg_typeof({text})" for text in texts])
    problems = [
        f"{text}: got {got}, want {state or type}"
        for call, text, (state, type) in zip(calls, texts, wanted, strict=True)
        if (got := resolved(call)) != (state or type) and not LACKING_TYPES.search(f"{text} {type}")
    ]
    assert not problems, "\n".join(problems)
