"""Draws random queries. A new kind of expression is a line in expressions.py, and a new kind of query is a
function in forms.py."""

import itertools
import re
from dataclasses import dataclass

from tests.random_queries.expressions import LITERALS, OF_ANY_TYPE, ORDERED_TYPES, SCALARS


@dataclass(frozen=True)
class Column:
    sql: str
    type: str


@dataclass(frozen=True)
class Query:
    sql: str
    types: tuple[str, ...]  # Its columns are named c0, c1, ...


class Generator:
    def __init__(self, random, tables, forms, subquery_forms=()):
        self.random = random
        self.tables = tables  # Name -> columns.
        self.forms = forms
        self.subquery_forms = subquery_forms
        self.outer = []  # Columns of enclosing queries that the one being drawn may use.
        self.parts = []  # Every query drawn that stands alone: simpler ones to try after a failure.
        self._numbers = itertools.count()

    def chance(self, probability):
        return self.random.random() < probability

    def choice(self, options):
        return self.random.choice(options)

    def some(self, options, least, most):
        return self.random.sample(options, min(len(options), self.random.randint(least, most)))

    def name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def query(self, depth):
        query = self.choice(self.forms)(self, depth)
        if not self.outer:
            self.parts.append(query.sql)
        return query

    def correlated(self, scope, draw):
        """Calls `draw` with the columns of `scope` in reach."""
        enclosing, self.outer = self.outer, self.outer + scope
        try:
            return draw()
        finally:
            self.outer = enclosing

    def source(self, depth):
        """An item for FROM, and its columns."""
        if depth > 0 and self.chance(0.8):
            query = self.query(depth - 1)
            return self.aliased(f"({query.sql})", numbered(query.types))
        table = self.choice(list(self.tables))
        return self.aliased(table, self.tables[table])

    def aliased(self, item, columns):
        alias = self.name("q")
        return f"{item} {alias}", [Column(f"{alias}.{column.sql}", column.type) for column in columns]

    def literal(self, type):
        return f"NULL::{type}" if self.chance(0.15) else self.choice(LITERALS[type])

    def expression(self, type, scope, depth=1):
        if depth > 0 and self.chance(0.5):
            return self.compound(type, scope, depth)
        columns = [column.sql for column in scope if column.type == type]
        return self.choice(columns) if columns and self.chance(0.85) else self.literal(type)

    def compound(self, type, scope, depth):
        if self.chance(0.2):
            return self.fill(self.choice(OF_ANY_TYPE), type, scope, depth - 1)
        return self.fill(self.choice(SCALARS[type]), self.choice(scope).type, scope, depth - 1)

    def fill(self, template, drawn_type, scope, depth):
        """{same_int} is one expression wherever it stands in the template."""
        same = {}

        def argument(match):
            type = match[2].replace("T", drawn_type)
            drawn = self.expression(type, scope, depth)
            return same.setdefault(type, drawn) if match[1] else drawn

        return re.sub(r"\{(same_)?(\w+)\}", argument, template)

    def call(self, templates, scope):
        """An aggregate or window call. It has no outer column, which could move it to the outer query."""
        type, template = self.choice(templates)
        drawn_type = self.choice([column.type for column in scope if column.type in ORDERED_TYPES] or ["int"])
        return Column(self.fill(template, drawn_type, scope, 1), type.replace("T", drawn_type))

    def value(self, type, scope, depth):
        """An expression for a select list or WHERE. It may hold a subquery."""
        if self.subquery_forms and depth > 0 and self.chance(0.4):
            return self.choice(self.subquery_forms)(self, type, scope, depth - 1)
        return self.compound(type, scope + self.outer, 2)

    def outputs(self, scope, depth):
        """Some columns as they are, and some computed."""
        types = [self.choice(scope).type for _ in range(self.random.randint(0, 2))]
        return self.some(scope, 1, 3) + [Column(self.value(type, scope, depth), type) for type in types]

    def link(self, left, right, operators=("=",)):
        """Compares a column of each side, if two have the same type."""
        pairs = [(a.sql, b.sql) for a in left for b in right if a.type == b.type]
        a, b = self.choice(pairs) if pairs else (self.as_int(left), self.as_int(right))
        return f"{a} {self.choice(operators)} {b}"

    def as_int(self, scope):
        return f"length({self.choice(scope).sql}::text) % 3"

    def where(self, scope, depth):
        conditions = [self.value("boolean", scope, depth)] if self.chance(0.35) else []
        if self.outer and self.chance(0.6):
            conditions.append(self.link(scope, self.outer, ("=", "=", "<", "<>", "IS NOT DISTINCT FROM")))
        return f" WHERE {' AND '.join(conditions)}" if conditions else ""

    def order(self, columns):
        directions = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
        shuffled = self.random.sample(columns, len(columns))
        return ", ".join(column.sql + self.choice(directions) for column in shuffled)


def numbered(types):
    return [Column(f"c{position}", type) for position, type in enumerate(types)]


def listed(columns):
    return ", ".join(column.sql for column in columns)


def select(columns, rest, modifier=""):
    items = ", ".join(f"{column.sql} AS c{position}" for position, column in enumerate(columns))
    return Query(f"SELECT {modifier}{items} FROM {rest}", tuple(column.type for column in columns))
