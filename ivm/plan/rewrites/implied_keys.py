"""Keys that a view's join condition implies, so that a changed row does not meet all of the other side."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from ivm.batches.layout import has_equal_forms
from ivm.environment import Locale
from ivm.expr.functions.join_keys import MEMBERS, STRETCH
from ivm.expr.nodes import Call, Column, Const, Expr, columns_in
from ivm.expr.registry import display_name
from ivm.plan.nodes import Expand, Join, JoinKey, JoinKind, Plan, Scan
from ivm.plan.rewrites.context import Context
from ivm.plan.scalars import INTEGERS, RESOLVER, bigint, comparison, is_movable, membership, operands, operate
from ivm.plan.time.offsets import Offset, constant_interval, extent, offset_of
from ivm.plan.tree import extend, nodes, project, transform
from ivm.types import DATE, INT8, TIMESTAMP, definition
from ivm.types.calendar import DAY

_WIDEST = 1 << 61


def imply_join_keys(plan: Plan, context: Context) -> Plan:
    if not context.maintained or context.ttl:
        return plan

    def rule(node: Plan) -> Plan:
        if not isinstance(node, Join) or node.condition is None or not _needs_key(node, context):
            return node
        return project(_by_member(node, context) or _by_stretch(node, context) or node, node.columns)

    return transform(plan, rule)


def _needs_key(join: Join, context: Context) -> bool:
    """One side's rows will be repeated, so it must be a side whose unmatched rows are dropped."""
    if join.kind is JoinKind.FULL or context.reads_previous_round(join):
        return False
    if context.facts(join.left).unique_on([key.left for key in join.keys]):
        return False
    if context.facts(join.right).unique_on([key.right for key in join.keys]):
        return False
    scans = (node for node in nodes(join) if isinstance(node, Scan))
    return not any(context.catalog.relations[scan.relation].watermarks for scan in scans)


def _by_member(join: Join, context: Context) -> Join | None:
    """ON l.a = ANY (r.b) => a copy of r for each distinct element of r.b, which is a key with l.a."""
    left, right = set(join.left.columns), set(join.right.columns)
    for value, array in filter(None, map(membership, operands(join.condition))):
        element = definition(array.type).element
        if element is None or has_equal_forms(element) or not (is_movable(value) and is_movable(array)):
            continue
        key, member = context.ids.new("key", value.type), context.ids.new("member", element)
        spread = (Call(element, MEMBERS, (array,)),), ((member,),)
        if not (columns_in(value) and columns_in(array)):
            continue
        if columns_in(value) <= left and columns_in(array) <= right:
            return _keyed(join, extend(join.left, {key: value}), Expand(join.right, *spread), key, member)
        if join.kind is JoinKind.INNER and columns_in(value) <= right and columns_in(array) <= left:
            return _keyed(join, Expand(join.left, *spread), extend(join.right, {key: value}), member, key)
    return None


def _by_stretch(join: Join, context: Context) -> Join | None:
    """ON l.t BETWEEN r.t - 5 AND r.t => the key l.t / 5, and a copy of r for r.t / 5 and for one less."""
    limits = dict(_limits(join, context.locale))
    for (one, other), ahead in limits.items():
        behind = limits.get((other, one))
        if behind is None or one not in join.left.columns or other not in join.right.columns:
            continue
        unit = max(_unit(one), _unit(other))
        width = -(-max(ahead, behind, 2) // unit) * unit
        if width > _WIDEST:
            continue
        own, middle = (Call(INT8, STRETCH, (each, bigint(width // _unit(each)))) for each in (one, other))
        ends = [operate("-", middle, bigint(int(behind > 0))), operate("+", middle, bigint(int(ahead > 0)))]
        series = RESOLVER.function("generate_series", ends)
        assert isinstance(series, Call)
        key, near = context.ids.new("stretch", INT8), context.ids.new("stretch", INT8)
        return _keyed(
            join, extend(join.left, {key: own}), Expand(join.right, (series,), ((near,),)), key, near
        )
    return None


def _keyed(join: Join, left: Plan, right: Plan, left_key: Column, right_key: Column) -> Join:
    return replace(join, left=left, right=right, keys=(*join.keys, JoinKey(left_key, right_key)))


def _limits(join: Join, locale: Locale) -> Iterator[tuple[tuple[Column, Column], int]]:
    """Two columns, and the most by which the first can exceed the second."""
    for test in filter(None, map(comparison, operands(join.condition))):
        operator, low, high = test if test.operator in ("<", "<=") else test.mirrored()
        one, other = _offset(low, locale), _offset(high, locale)
        if operator in ("<", "<=") and one and other and _scale(one.column) == _scale(other.column):
            yield (one.column, other.column), other.most - one.least


def _offset(expr: Expr, locale: Locale) -> Offset | None:
    """As `offset_of`, for integers and dates too. A date's offset is in microseconds."""
    match expr:
        case Column() if expr.type.oid in (*INTEGERS, DATE.oid):
            return Offset(expr, 0, 0)
        case Call(function=function, args=(Column() as column, Const() as amount)):
            sign = {"+": 1, "-": -1}.get(display_name(function))
            if sign and amount.type.oid in INTEGERS and amount.value is not None and _offset(column, locale):
                return Offset(column, distance := sign * amount.value * _unit(column), distance)
            if sign and column.type.oid == DATE.oid and (length := constant_interval(amount)):
                return Offset(column, *sorted(sign * each for each in extent(length, TIMESTAMP, locale)))
    return offset_of(expr, locale)


def _unit(column: Column) -> int:
    return DAY if column.type.oid == DATE.oid else 1


def _scale(column: Column) -> int:
    """The type in whose units it is measured."""
    oid = column.type.oid
    return INT8.oid if oid in INTEGERS else TIMESTAMP.oid if oid == DATE.oid else oid
