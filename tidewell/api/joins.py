"""Two queries as one: which columns the result has, and which side each column of a condition is from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import Literal, TypeAlias, get_args

from tidewell.api.expressions import Expr, column, operand, several
from tidewell.api.query import Query
from tidewell.api.text import ColumnRef, Sql, listed

JoinKind: TypeAlias = Literal["inner", "left", "right", "full", "semi", "anti", "cross"]


def free_alias(query: Query, wanted: str) -> str:
    aliases = (wanted if number == 1 else f"t{number}" for number in count(1))
    return next(each for each in aliases if each not in query.aliases)


def join(left: Query, right: Query, on: object, how: JoinKind, as_of: object) -> Query:
    if how not in get_args(JoinKind):
        raise ValueError(f"how must be one of {', '.join(get_args(JoinKind))}")
    if (on is None) != (how == "cross"):
        raise ValueError("a cross join takes no condition, and any other needs one")
    if as_of is not None and (right.relation is None or how not in ("inner", "left")):
        raise ValueError("as_of needs an inner or left join with a whole table or view")
    left = left.nested("t") if left.where and how in ("right", "full") else left.plain(unordered=True)
    alias = free_alias(left, right.aliases[0] if right.relation else "t")
    relation, right = right.relation, right.nested(alias)
    item = right.source
    if as_of is not None:
        time = left.resolved(column(as_of)._sql)
        item = Query.of(Sql(relation or "", " FOR SYSTEM_TIME AS OF ", time), alias, right.outputs).source
    keys = [] if on is None or isinstance(on, Expr) else _names(on)
    condition = _condition(left, right, on, keys)
    if how in ("semi", "anti"):
        test = Sql("NOT " * (how == "anti"), "EXISTS (SELECT FROM ", item, " WHERE ", condition, ")")
        return left.followed_by(replace(left, where=(*left.where, test)))
    item = Sql(f"\n{how.upper()} JOIN ", item, *(() if on is None else (" ON ", condition)))
    return side_by_side(left, right, item, keys, how)


def _names(on: object) -> list[str]:
    names = [each for each in several(on) if isinstance(each, str)]
    if not names or len(names) < len(several(on)):
        raise TypeError("on takes one condition, or the names of columns that both sides have")
    return names


def _condition(left: Query, right: Query, on: object, keys: Iterable[str]) -> Sql:
    if isinstance(on, Expr):
        both = side_by_side(left, right, Sql())

        def find(ref: ColumnRef) -> Sql:
            if ref.owner is None and ref.name in left.outputs and ref.name in right.outputs:
                raise LookupError(
                    f'both sides of the join have a column "{ref.name}": take it from its table'
                )
            return both.resolved(Sql(ref))

        return operand(on).resolved(find)
    tests = (Sql(left.resolved(Sql(ref)), " = ", right.resolved(Sql(ref))) for ref in map(ColumnRef, keys))
    return listed(tests, " AND ")


def side_by_side(
    left: Query, right: Query, item: Sql, keys: Iterable[str] = (), how: JoinKind = "inner"
) -> Query:
    """Each key appears once. Another name that is taken gets "_right" added."""
    outputs, from_left, from_right = dict(left.outputs), {name: name for name in left.outputs}, {}
    for name, sql in right.outputs.items():
        if name not in keys:
            free = name
            while free in outputs or (free != name and free in right.outputs):
                free += "_right"
            outputs[free], from_right[name] = sql, free
        elif how == "inner":
            from_right[name] = name
        elif how == "right":
            outputs[name], from_right[name] = sql, from_left.pop(name)
        elif how == "full":
            outputs[from_left.pop(name)] = Sql("COALESCE(", outputs[name], ", ", sql, ")")
    return replace(
        left,
        source=Sql(left.source, item),
        aliases=left.aliases + right.aliases,
        outputs=outputs,
        lineage=_lineage(left, right, from_left, from_right),
        relation=None,
        computes=how == "full" and len(from_left) < len(left.outputs),
        owner=object(),
    )


def _lineage(
    left: Query, right: Query, from_left: Mapping[str, str], from_right: Mapping[str, str]
) -> dict[ColumnRef, str | None]:
    """Where one side was made from the other, a column that was taken from that other means its own."""
    ours, theirs = left.followed_by(left, from_left).lineage, right.followed_by(right, from_right).lineage
    lineage = {**ours, **theirs}
    for ref in left.known().keys() & right.known().keys():
        is_left, is_right = ref.owner is left.owner, ref.owner is right.owner
        if is_left != is_right or ours.get(ref) != theirs.get(ref):
            lineage[ref] = None if is_left == is_right else (ours if is_left else theirs).get(ref)
    return lineage
