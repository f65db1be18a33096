"""PREPARE and EXECUTE. The session keeps the statements, so what depends on one is bound when it asks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import Expr
from ivm.expr.overloads import plain
from ivm.expr.resolve import CastContext
from ivm.sql.binder import type_name
from ivm.sql.bound.control import Execute, Prepare
from ivm.sql.names import find_type
from ivm.sql.parsing.parser import Parsed
from ivm.sql.parsing.tree import Node, bodies, error_at, unwrap
from ivm.sql.scope import Clause, Scope
from ivm.types import SqlType, describe

_ARGUMENTS = Clause("EXECUTE parameters", subqueries=False, computes=False)


def prepare(body: Node, parsed: Parsed, scope: Scope) -> Prepare:
    types = tuple(plain(find_type(scope.binder, each)) for each in bodies(body.get("argtypes")))
    kind, inner = unwrap(body["query"])
    return Prepare(body["name"], replace(parsed, kind=kind, body=inner), types)


def execute(body: Node, parsed: Parsed, scope: Scope) -> Execute:
    name, nodes = body["name"], body.get("params", ())

    def argument(number: int, node: Node, type: SqlType) -> Expr:
        given = scope.at(_ARGUMENTS).expr(node)
        value = scope.binder.coerce(given, type, CastContext.ASSIGNMENT)
        if value is None:
            raise error_at(
                node,
                SqlState.DATATYPE_MISMATCH,
                f"parameter ${number} of type {type_name(given)}"
                f" cannot be coerced to the expected type {describe(type)}",
                hint="You will need to rewrite or cast the expression.",
            )
        return value

    def arguments(types: Sequence[SqlType]) -> tuple[Expr, ...]:
        if types and len(types) != len(nodes):
            raise SqlError(
                SqlState.SYNTAX_ERROR,
                f'wrong number of parameters for prepared statement "{name}"',
                detail=f"Expected {len(types)} parameters but got {len(nodes)}.",
            )
        try:
            return tuple(argument(place + 1, nodes[place], type) for place, type in enumerate(types))
        except SqlError as error:
            raise parsed.placed(error) from None

    return Execute(name, arguments)
