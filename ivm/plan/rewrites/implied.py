"""Predicates that follow from others, and can be tested earlier than those."""

from collections.abc import Collection, Iterable

from ivm.expr.nodes import Column, Expr, Or, Try
from ivm.plan.nodes import JoinKey
from ivm.plan.restrictions import Restriction
from ivm.plan.scalars import TRUE, Conjunct, conjuncts, connect, may_fail, operands
from ivm.types import BOOL


def factor(conjunct: Conjunct) -> list[Conjunct]:
    """(a AND b) OR (a AND c) => a AND (b OR c), which may lay bare a join key."""
    if not isinstance(conjunct.expr, Or) or conjunct.volatile:
        return [conjunct]
    branches = [operands(branch) for branch in operands(conjunct.expr, Or)]
    everywhere = set(branches[0]).intersection(*branches[1:])
    common = [each for each in dict.fromkeys(branches[0]) if each in everywhere and not may_fail(each)]
    if not common:
        return [conjunct]
    rest = _either([[each for each in branch if each not in common] for branch in branches])
    return [*map(Conjunct.of, common), *conjuncts(rest)]


def confine(predicates: Iterable[Conjunct], side: set[Column]) -> list[Conjunct]:
    """What the predicates imply of one side's columns, in a form that cannot fail.

    (l.x = 1 AND r.y = 2) OR (l.x = 3 AND r.y = 4) implies l.x = 1 OR l.x = 3.
    """

    def weakened(conjunct: Conjunct) -> Expr | None:
        if conjunct.volatile or conjunct.columns.isdisjoint(side):
            return None
        if conjunct.columns <= side:
            return Try(BOOL, (conjunct.expr, TRUE)) if conjunct.fails else conjunct.expr
        if not isinstance(conjunct.expr, Or):
            return None
        branches = (map(weakened, conjuncts(branch)) for branch in operands(conjunct.expr, Or))
        return _either([list(filter(None, branch)) for branch in branches])

    return [implied for each in predicates for implied in conjuncts(weakened(each))]


def _either(branches: list[list[Expr]]) -> Expr | None:
    """None if a branch demands nothing."""
    alternatives = [connect(branch) for branch in branches]
    return None if None in alternatives else connect(dict.fromkeys(filter(None, alternatives)), Or)


def carry_over(known: Collection[Restriction], pairs: Iterable[JoinKey]) -> list[Conjunct]:
    """l.k = r.k AND l.k < 5 implies r.k < 5."""
    return [Conjunct.of(each.on(pair.right)) for pair in pairs for each in known if each.column == pair.left]
