"""Functions of sequences."""

import numpy as np
import pyarrow as pa

from ivm.catalog import SequenceGenerator
from ivm.environment import Environment, Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.functions.session import STABLE, VOLATILE, session_of
from ivm.expr.implementation import Implementation
from ivm.expr.nodes import Call, Const, Expr
from ivm.expr.registry import CastContext, Family
from ivm.expr.resolve import Resolver
from ivm.identifiers import dotted_parts, quoted
from ivm.types import INT8, SqlType, type_named
from ivm.types.object_names import ObjectName

family = Family("Sequences")


def _drawing(privileged: bool) -> Implementation:
    def one(environment: Environment, sequence: ObjectName) -> int:
        return session_of(environment).sequences.draw(sequence.oid, 1, privileged=privileged)[0]

    def many(environment: Environment, sequence: ObjectName, count: int) -> pa.Array:
        parts = []
        while count:
            values = session_of(environment).sequences.draw(sequence.oid, count, privileged=privileged)
            parts.append(np.arange(len(values)) * values.step + values.start)
            count -= len(values)
        return pa.array(np.concatenate(parts))

    return Implementation(one, volatility=VOLATILE, uses_environment=True, repeated=many)


_NEXT = family.add_generic("nextval(regclass) -> int8", "Advances the sequence.", lambda *_: _drawing(False))
# The right to insert into an identity column is the right to its sequence.
_NEXT_IDENTITY = Family("Identities", internal=True).add_generic(
    "next_identity(regclass) -> int8", "", lambda *_: _drawing(True)
)


def next_value(sequence: SequenceGenerator, type: SqlType, *, privileged: bool = False) -> Expr:
    """The default of a serial or identity column."""
    name = Const.of(ObjectName(sequence.id, quoted(sequence.name)), type_named("regclass"))
    call = Call(INT8, _NEXT_IDENTITY if sequence.identity or privileged else _NEXT, (name,))
    return Resolver(Locale(), []).coerce(call, type, CastContext.ASSIGNMENT) or call


@family("currval(regclass) -> int8", volatility=VOLATILE)
def currval(environment: Environment, sequence: ObjectName) -> int:
    """What `nextval` last gave this session from the sequence."""
    return session_of(environment).sequences.current(sequence.oid)


@family("lastval() -> int8", volatility=VOLATILE)
def lastval(environment: Environment) -> int:
    """What `nextval` last gave this session."""
    return session_of(environment).sequences.current(None)


@family("setval(regclass, int8) -> int8", volatility=VOLATILE)
@family("setval(regclass, int8, bool) -> int8", volatility=VOLATILE)
def setval(environment: Environment, sequence: ObjectName, value: int, called: bool = True) -> int:
    """Sets the last value; with false, the next."""
    session_of(environment).sequences.set(sequence.oid, value, called)
    return value


@family("pg_get_serial_sequence(text, text) -> text", volatility=STABLE)
def pg_get_serial_sequence(environment: Environment, table: str, column: str) -> str | None:
    """The name of the sequence that a table's column owns."""
    namespace, (*qualifiers, name) = session_of(environment).namespace, dotted_parts(table)
    found = namespace.relation(qualifiers[-1] if qualifiers else None, name)
    if (relation := namespace.catalog.relations.get(found.id) if found else None) is None:
        raise SqlError(SqlState.UNDEFINED_TABLE, f'relation "{".".join([*qualifiers, name])}" does not exist')
    names = [attribute.name for attribute in relation.attributes]
    if column not in names:
        raise SqlError(SqlState.UNDEFINED_COLUMN, f'column "{column}" of relation "{name}" does not exist')
    for sequence in namespace.catalog.owned_sequences(relation.id, names.index(column)):
        return f"{quoted(namespace.catalog.schemas[sequence.schema].name)}.{quoted(sequence.name)}"
    return None
