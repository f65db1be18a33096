"""Predicates that follow from others, and can be tested earlier than those."""

from collections.abc import Collection, Iterable

from ivm.expr.nodes import Column, Expr, Or
from ivm.plan.nodes import JoinKey
from ivm.plan.scalars import Conjunct, Restriction, conjuncts, connect, may_fail, operands, operate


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
    """(l.x = 1 AND r.y = 2) OR (l.x = 3 AND r.y = 4) implies l.x = 1 OR l.x = 3."""

    def weakened(branch: Expr) -> list[Expr]:
        usable = (each for each in conjuncts(branch) if not each.fails and each.columns)
        return [each.expr for each in usable if each.columns <= side]

    return [
        implied
        for each in predicates
        if isinstance(each.expr, Or) and not each.volatile and not each.columns <= side
        for implied in conjuncts(_either([weakened(branch) for branch in operands(each.expr, Or)]))
    ]


def _either(branches: list[list[Expr]]) -> Expr | None:
    """None if a branch demands nothing."""
    alternatives = [connect(branch) for branch in branches]
    return None if None in alternatives else connect(dict.fromkeys(filter(None, alternatives)), Or)


def carry_over(known: Collection[Restriction], pairs: Iterable[JoinKey]) -> list[Conjunct]:
    """l.k = r.k AND l.k < 5 implies r.k < 5."""
    return [
        Conjunct.of(operate(each.operator, pair.right, each.value))
        for pair in pairs
        for each in known
        if each.column == pair.left and not may_fail(each.value)
    ]
