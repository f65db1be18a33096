"""Each overload's row form gives PostgreSQL's answer, and its vector form gives the same or declines.

This runs in process, since a client cannot tell which of the two has answered.
"""

from collections import defaultdict

import pytest

from ivm.environment import Environment, Locale
from ivm.errors import SqlError
from ivm.expr.analysis import implementation_of
from ivm.expr.evaluate_arrays import physical_values, try_vector, working_values
from ivm.expr.nodes import Column
from ivm.expr.resolve import CastContext, Resolver
from ivm.types import definition, type_named
from storage.kernel.columns import ARROW_TYPES, to_array
from storage.kinds import Kind
from tests.expressions.calls import FAMILIES, ZONE, answers, overloads

LOCALE = Locale(ZONE)


class Subject:
    def __init__(self, overload):
        self.types = [type_named(name) for name in overload.types]
        columns = [Column(type, at, "") for at, type in enumerate(self.types)]
        resolver, name = Resolver(LOCALE, []), overload.function.name
        if overload.is_cast:
            call = resolver.coerce(columns[0], type_named(name), CastContext.EXPLICIT)
        else:
            call = (resolver.operator if overload.is_operator else resolver.function)(name, columns)
        self.result, self.found = call.type, implementation_of(call)
        self.leading = [Environment(LOCALE)] if self.found.uses_environment else []

    def read(self, row):
        return [
            None if text is None else definition(type).parse(text, LOCALE)
            for text, type in zip(row, self.types, strict=True)
        ]

    def shown(self, value):
        """As it would be after being stored in a column."""
        kind = definition(self.result).kind
        return self.shown_column(to_array(physical_values([value], self.result), kind))[0]

    def shown_column(self, array):
        form = definition(self.result)
        assert form.kind is Kind.NUMERIC or array.type == ARROW_TYPES[form.kind]
        values = working_values(array, self.result)
        return [(None, None if value is None else form.format(value, LOCALE)) for value in values]

    def is_declared_safe(self, values):
        return not self.found.can_raise or (self.found.safe_with and self.found.safe_with(*values))

    def by_row(self, values):
        if self.found.strict and any(value is None for value in values):
            return None, None
        try:
            return self.shown(self.found.row(*self.leading, *values))
        except SqlError as error:
            return str(error.state), error.message

    def by_column(self, rows, varying):
        """The arguments that do not vary come from the first row. None if it declines, or raises."""
        args = list(rows[0])
        if self.found.strict and any(arg is None and at not in varying for at, arg in enumerate(args)):
            return None
        for at in varying:
            # A slice, as batches often are.
            values = physical_values([None, *(row[at] for row in rows)], self.types[at])
            args[at] = to_array(values, definition(self.types[at]).kind)[1:]
        try:
            result = try_vector(self.found, [*self.leading, *args])
        except SqlError:
            return None
        return None if result is None else self.shown_column(result)


def vector_problems(subject, rows):
    """Tries each row alone, then together those that it takes; with all arguments varying, or just one."""
    count = len(subject.types)
    patterns = list(dict.fromkeys([tuple(range(count)), *((at,) for at in range(count))]))
    taken = defaultdict(list)
    for place, row in enumerate(rows):
        values = subject.read(row)
        for varying in [patterns[place % len(patterns)]] if len(taken) > count else patterns:
            got = subject.by_column([values], varying)
            if got is not None:
                taken[varying, *(text for at, text in enumerate(row) if at not in varying)].append(values)
                if got != [subject.by_row(values)]:
                    yield f"{row} varying {varying}: the vector form gives {got}"
    for (varying, *_), group in taken.items():
        group.append([None if at in varying else value for at, value in enumerate(group[0])])
        got = subject.by_column(group, varying)
        if got is not None and got != list(map(subject.by_row, group)):
            yield f"{group} varying {varying}: the vector form gives {got}"
    if not taken:
        yield "the vector form declines every row"


@pytest.mark.parametrize("family", FAMILIES)
def test_both_forms_agree_with_postgres(family, postgres):
    postgres.execute(f"SET TIME ZONE '{ZONE}'")
    problems = []
    for overload in overloads(family):
        subject, rows = Subject(overload), overload.rows()
        for row, want in zip(rows, answers(postgres, map(overload.sql_on, rows)), strict=True):
            got = subject.by_row(subject.read(row))
            if got[0] != want[0] or (got[1] != want[1] and not want[0]):
                problems.append(f"{overload.sql_on(row)}: got {got}, want {want}")
            elif got[0] and subject.is_declared_safe(subject.read(row)):
                problems.append(f"{overload.sql_on(row)}: raises, and is declared not to")
        if subject.found.vector:
            problems += [f"{overload.function.key}: {each}" for each in vector_problems(subject, rows)]
    assert not problems, "\n".join(problems)
