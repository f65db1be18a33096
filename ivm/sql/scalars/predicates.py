"""Operators, comparisons of values and of rows, and the other tests that give a boolean."""

from __future__ import annotations

from collections.abc import Sequence

from ivm.errors import SqlError, SqlState
from ivm.expr.containers import quantified
from ivm.expr.nodes import And, Call, Case, Coalesce, Const, Expr, IsNull, Not, Or, Param, columns_in
from ivm.expr.overloads import plain
from ivm.expr.resolve import CastContext
from ivm.sql.binder import Binder, type_name
from ivm.sql.names import builtin_name
from ivm.sql.parsing.tree import Node, items, strings
from ivm.sql.query.selection import FALSE, TRUE, all_of, any_of
from ivm.sql.scalars import containers
from ivm.sql.scalars.literals import literal_values
from ivm.sql.scalars.subquery import subquery_row
from ivm.sql.scope import Scope
from ivm.types import BOOL, UNKNOWN, array_of, definition
from ivm.types.arrays import Array

_ORDERINGS = ("<", "<=", ">", ">=")
_LONG_LIST = 8  # From this length, IN searches an array rather than test each member.

# One value, or the fields of a row constructor.
Operand = Expr | list[Expr]


def negate(expr: Expr) -> Expr:
    return Not(BOOL, (expr,))


def operand(node: Node, scope: Scope) -> Operand:
    if "RowExpr" in node:
        return containers.row_fields(node["RowExpr"], scope)
    return scope.expr(node)


def _value(operand: Operand, binder: Binder) -> Expr:
    return containers.record(binder, operand) if isinstance(operand, list) else operand


def _repeated(operand: Operand, binder: Binder, uses: int) -> Operand:
    for expr in operand if isinstance(operand, list) else [operand]:
        binder.repeat(expr, uses)
    return operand


def compare(binder: Binder, name: str, left: Operand, right: Operand, location: int | None) -> Expr:
    try:
        if isinstance(left, list) and isinstance(right, list):
            return _compare_rows(binder, name, left, right)
        return binder.operator(name, [_value(left, binder), _value(right, binder)])
    except SqlError as error:
        if error.position is None:
            error.position = location
        raise


def _pairs(left: Sequence[Expr], right: Sequence[Expr]) -> list[tuple[Expr, Expr]]:
    if len(left) != len(right):
        raise SqlError(SqlState.SYNTAX_ERROR, "unequal number of entries in row expressions")
    return list(zip(left, right, strict=True))


def _compare_rows(binder: Binder, name: str, left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    pairs = _pairs(left, right)
    if not pairs:
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, "cannot compare rows of zero length")
    tests = [binder.operator(name, pair) for pair in pairs]
    for test in tests:
        if test.type != BOOL:
            message = f"row comparison operator must yield type boolean, not type {type_name(test)}"
            raise SqlError(SqlState.DATATYPE_MISMATCH, message)
    if name == "=" or len(tests) == 1:
        return all_of(tests)
    if name == "<>":
        return any_of(tests)
    if name not in _ORDERINGS:
        raise SqlError(
            SqlState.FEATURE_NOT_SUPPORTED,
            f"could not determine interpretation of row comparison operator {name}",
            hint="Row comparison operators must be associated with btree operator families.",
        )
    # The first pair that is not known to be equal decides, and gives null if it holds a null.
    branches: list[Expr] = []
    for pair, test in zip(pairs[:-1], tests, strict=False):
        branches += [Coalesce(BOOL, (binder.repeat(binder.operator("<>", pair)), TRUE)), test]
    return Case(BOOL, (*branches, tests[-1]))


def _is_null(binder: Binder, expr: Expr) -> Expr:
    if isinstance(expr, Param) and expr.type == UNKNOWN:
        binder.untyped_params.append(expr)
    return IsNull(BOOL, (binder.typed(expr) if isinstance(expr, Const) else expr,))


def _equality(binder: Binder, left: Expr, right: Expr) -> Call:
    equal = binder.operator("=", [left, right])
    assert isinstance(equal, Call)
    return equal


def _distinct(binder: Binder, left: Operand, right: Operand) -> Expr:
    if isinstance(left, list) and isinstance(right, list):
        return any_of([_distinct(binder, *pair) for pair in _pairs(left, right)])
    left, right = _value(left, binder), _value(right, binder)
    for one, other in ((left, right), (right, left)):
        if other == Const(UNKNOWN, None):
            return negate(_is_null(binder, one))
    operands = binder.unify(_equality(binder, left, right).args, "IS DISTINCT FROM")
    return binder.function("is_distinct_from", operands)


def _null_if(binder: Binder, left: Expr, right: Expr) -> Expr:
    equal = _equality(binder, left, right)
    value, other = equal.args
    if value.type.oid == other.type.oid:
        return binder.keeping_modifier(binder.function("nullif", equal.args), value.type)
    return Case(value.type, (equal, Const(value.type, None), binder.repeat(value)))


def _in_list(name: str, body: Node, scope: Scope) -> Expr:
    binder, nodes = scope.binder, items(body["rexpr"])
    left = operand(body["lexpr"], scope)
    if len(nodes) >= _LONG_LIST and not isinstance(left, list) and (listed := _as_array(binder, left, nodes)):
        return quantified(binder, name, left, listed, every=name != "=")
    members = [operand(node, scope) for node in nodes]
    if isinstance(left, list):
        _repeated(left, binder, len(members))
    else:
        left = scope.evaluated_once(left, len(members))
        _unify_constants(binder, left, members)
    tests = [
        binder.boolean(compare(binder, name, left, member, body.get("location")), "IN") for member in members
    ]
    return any_of(tests) if name == "=" else all_of(tests)


def _as_array(binder: Binder, left: Expr, nodes: Sequence[Node]) -> Const | None:
    """A list of literals as one value, if all can be read as values of the tested type."""
    type = plain(left.type)
    if not definition(type).array_oid or type.fields is not None:
        return None
    literals = literal_values(nodes, type, binder.locale)
    values = [each.value for each in literals if each is not None]
    return Const.of(Array.of(values), array_of(type)) if len(values) == len(nodes) else None


def _unify_constants(binder: Binder, left: Expr, members: list[Operand]) -> None:
    """The members that read no column take one type with the tested value, if there is such a type."""
    constants = {
        place: member
        for place, member in enumerate(members)
        if not isinstance(member, list) and not columns_in(member)
    }
    common = binder.shared_type([left, *constants.values()]) if len(constants) > 1 else None
    if common is not None:
        for place, member in constants.items():
            members[place] = binder.coerce(member, plain(common), CastContext.IMPLICIT) or member


def _between(kind: str, body: Node, scope: Scope) -> Expr:
    binder, location = scope.binder, body.get("location")
    symmetric, negated = kind.endswith("_SYM"), "NOT" in kind
    value = _repeated(operand(body["lexpr"], scope), binder, 4 if symmetric else 2)
    low, high = (_repeated(operand(node, scope), binder, 1 + symmetric) for node in items(body["rexpr"]))
    above, below = ("<", ">") if negated else (">=", "<=")
    within, either = (any_of, all_of) if negated else (all_of, any_of)
    return either(
        [
            within(
                [
                    compare(binder, above, value, first, location),
                    compare(binder, below, value, last, location),
                ]
            )
            for first, last in ([(low, high), (high, low)] if symmetric else [(low, high)])
        ]
    )


def operation(body: Node, scope: Scope) -> Expr:
    binder, kind, location = scope.binder, body["kind"], body.get("location")
    if "BETWEEN" in kind:
        return _between(kind, body, scope)
    name = builtin_name(strings(body["name"]), location)
    if kind == "AEXPR_IN":
        return _in_list(name, body, scope)
    if "lexpr" not in body:
        return binder.operator(name, [scope.expr(body["rexpr"])])
    left = operand(body["lexpr"], scope)
    if isinstance(left, list) and body["rexpr"].get("SubLink", {}).get("subLinkType") == "EXPR_SUBLINK":
        return compare(binder, name, left, subquery_row(body["rexpr"]["SubLink"], scope, len(left)), location)
    right = operand(body["rexpr"], scope)
    match kind:
        case "AEXPR_DISTINCT":
            return _distinct(binder, left, right)
        case "AEXPR_NOT_DISTINCT":
            return negate(_distinct(binder, left, right))
        case "AEXPR_NULLIF":
            return _null_if(binder, _value(left, binder), _value(right, binder))
        case "AEXPR_OP_ANY" | "AEXPR_OP_ALL":
            every = kind == "AEXPR_OP_ALL"
            return quantified(binder, name, _value(left, binder), _value(right, binder), every=every)
    return compare(binder, name, left, right, location)


def connective(body: Node, scope: Scope) -> Expr:
    name = body["boolop"].removesuffix("_EXPR")
    args = tuple(scope.condition(node, name) for node in body["args"])
    return negate(args[0]) if name == "NOT" else (And if name == "AND" else Or)(BOOL, args)


def null_test(body: Node, scope: Scope) -> Expr:
    """A row is null if all of its fields are, and not null if none is."""
    binder, tested = scope.binder, operand(body["arg"], scope)
    if not isinstance(tested, list):
        is_record = containers.is_record(tested.type) and tested.type.fields
        tested = [expr for _, expr in containers.spread(binder, tested)] if is_record else [tested]
    tests = [_is_null(binder, expr) for expr in tested]
    return all_of(tests if body["nulltesttype"] == "IS_NULL" else [negate(test) for test in tests])


def truth_test(body: Node, scope: Scope) -> Expr:
    kind = body["booltesttype"]
    value = scope.condition(body["arg"], kind.replace("_", " "))
    if kind.endswith("UNKNOWN"):
        test: Expr = IsNull(BOOL, (value,))
    else:
        test = Coalesce(BOOL, (value if kind.endswith("TRUE") else negate(value), FALSE))
    return negate(test) if "NOT" in kind else test
