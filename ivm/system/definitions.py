"""Constraints, indexes and functions as the SQL that would define them."""

from __future__ import annotations

from collections.abc import Iterable

from ivm.catalog import (
    FIRST_ID,
    Action,
    Check,
    ForeignKey,
    Index,
    IndexKey,
    Relation,
    Routine,
    RoutineParameter,
)
from ivm.catalog.namespace import Namespace
from ivm.environment import Locale
from ivm.expr.functions.interpolation import quote_literal
from ivm.expr.nodes import Call, Coalesce
from ivm.identifiers import quoted
from ivm.sql.parsing.respelling import body_text
from ivm.system.deparse import Deparser, is_cast, without_casts
from ivm.system.directories import Classes, Types, in_schema


def _columns(relation: Relation, positions: Iterable[int]) -> str:
    return f"({', '.join(quoted(relation.attributes[at].name) for at in positions)})"


def _included(relation: Relation, index: Index) -> str:
    return f" INCLUDE {_columns(relation, index.included)}" if index.included else ""


def _nulls(index: Index) -> str:
    return " NULLS NOT DISTINCT" * index.nulls_equal


def _direction(key: IndexKey) -> str:
    nulls = "" if key.nulls_first == key.descending else f" NULLS {'FIRST' if key.nulls_first else 'LAST'}"
    return " DESC" * key.descending + nulls


class Definitions:
    def __init__(self, namespace: Namespace, locale: Locale, pretty: bool = False) -> None:
        self._namespace = namespace
        self._locale = locale
        self._pretty = pretty

    def deparser(self, relation: Relation | None) -> Deparser:
        names = (each.name for each in relation.attributes) if relation else ()
        return Deparser(self._namespace, self._locale, self._pretty, names)

    def constraint(self, table: Relation, part: Index | Check | ForeignKey) -> str:
        if isinstance(part, Index):
            columns = _columns(table, (key.position for key in part.keys))
            enforcement = " NOT ENFORCED" * part.replaces
            return f"{part.constraint}{_nulls(part)} {columns}{_included(table, part)}{enforcement}"
        if isinstance(part, Check):
            text = f"CHECK ({self.deparser(table).text(part.condition)})"
        else:
            text = self._foreign_key(table, part)
        return text if part.validated else f"{text} NOT VALID"

    def _foreign_key(self, table: Relation, key: ForeignKey) -> str:
        parent = self._namespace.catalog.relations[key.parent]
        target = f"{Classes(self._namespace).name(parent.id)}{_columns(parent, key.parent_columns)}"
        clauses = [f"FOREIGN KEY {_columns(table, key.columns)} REFERENCES {target}"]
        clauses += ["MATCH FULL"] * key.match_full
        for event, action in (("UPDATE", key.on_update), ("DELETE", key.on_delete)):
            if action is not Action.NO_ACTION:
                clauses.append(f"ON {event} {action.name.replace('_', ' ')}")
        clauses += [_columns(table, key.cleared)] * bool(key.cleared)
        return " ".join(clauses + ["DEFERRABLE"] * key.deferrable + ["INITIALLY DEFERRED"] * key.deferred)

    def index_column(self, relation: Relation, index: Index, position: int) -> str:
        if position >= 0:
            return quoted(relation.attributes[position].name)
        expr = index.exprs[~position]
        text = self.deparser(relation).text(expr)
        is_function = isinstance(expr, Call) and expr.function[0].isalpha() and not is_cast(expr)
        return text if is_function or isinstance(expr, Coalesce) else f"({text})"

    def index(self, relation: Relation, index: Index) -> str:
        namespace = self._namespace
        table = (
            Classes(namespace).name(relation.id)
            if self._pretty
            else in_schema(namespace, relation, relation.name)
        )
        keys = ", ".join(
            self.index_column(relation, index, key.position) + _direction(key) for key in index.keys
        )
        return (
            f"CREATE {'UNIQUE ' * index.unique}INDEX {quoted(index.name or '')} ON {table}"
            + f" USING btree ({keys}){_included(relation, index)}{_nulls(index)}"
            + (f" WHERE {self.deparser(relation).text(index.predicate)}" if index.predicate else "")
        )

    def _parameter(self, parameter: RoutineParameter, mode: str = "", defaults: bool = False) -> str:
        words = [
            mode,
            quoted(parameter.name) if parameter.name else "",
            "TABLE" if parameter.table else Types(self._namespace).spelled(parameter.type),
            "WITH RETRACTIONS" * parameter.retractions,
        ]
        if defaults and parameter.default is not None:
            words += ["DEFAULT", self.deparser(None).text(without_casts(parameter.default))]
        return " ".join(filter(None, words))

    def arguments(self, routine: Routine, defaults: bool = True) -> str:
        variadic = len(routine.parameters) - 1 if routine.variadic else None
        listed = [
            self._parameter(each, "VARIADIC" * (at == variadic), defaults)
            for at, each in enumerate(routine.parameters)
        ]
        if not routine.returns_set:
            listed += (self._parameter(each, "OUT") for each in routine.outputs)
        return ", ".join(listed)

    def result(self, routine: Routine) -> str:
        if routine.returns_set and routine.outputs:
            return f"TABLE({', '.join(map(self._parameter, routine.outputs))})"
        if len(routine.outputs) > 1:
            return "record"
        return "SETOF " * routine.returns_set + Types(self._namespace).spelled(routine.result)

    def function(self, routine: Routine) -> str:
        name, quote = in_schema(self._namespace, routine, routine.name), "$function"
        while quote in routine.body:
            quote += "x"
        traits = [routine.volatility.upper()] * (routine.volatility != "volatile") + [
            "STRICT"
        ] * routine.strict
        lines = [
            f"CREATE OR REPLACE FUNCTION {name}({self.arguments(routine)})",
            f" RETURNS {self.result(routine)}",
            f" LANGUAGE {'internal' if routine.id < FIRST_ID else 'python' if routine.code else 'sql'}",
            *[f" {' '.join(traits)}"] * bool(traits),
            *(
                f" SET {quoted(name)} TO {quote_literal(value)}"
                for name, value in (routine.code.settings if routine.code else ())
            ),
            body_text(routine, self._namespace)
            if routine.standard_body
            else f"AS {quote}${routine.body}{quote}$",
        ]
        return "\n".join(lines) + "\n"
