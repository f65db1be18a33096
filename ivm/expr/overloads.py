"""The rules of PostgreSQL's chapter on type conversion, over types alone."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from ivm.errors import SqlError, SqlState
from ivm.expr.registry import Cast, CastContext, all_casts
from ivm.types import TEXT, UNKNOWN, SqlType, array_of, definition, describe, type_named

Types: TypeAlias = tuple[SqlType, ...]

THROUGH_TEXT = "cast(any)"
ANY = type_named("any")
# Within one call, each family of placeholders stands for one element type: (element, array, not an array).
_SAME = tuple(map(type_named, ("anyelement", "anyarray", "anynonarray")))
_COMPATIBLE = tuple(map(type_named, ("anycompatible", "anycompatiblearray", "anycompatiblenonarray")))
PLACEHOLDERS = frozenset((ANY, *_SAME, *_COMPATIBLE))
ELEMENT_PLACEHOLDERS = {family[1]: family[0] for family in (_SAME, _COMPATIBLE)}


def plain(type: SqlType) -> SqlType:
    return type if type.typmod < 0 else SqlType(type.oid)


def find_cast(source: SqlType, target: SqlType) -> Cast | None:
    if source.oid == target.oid:
        return Cast(CastContext.IMPLICIT, None)
    if declared := all_casts().get((source.oid, target.oid)):
        return declared
    if definition(target).category == "S":
        return Cast(CastContext.ASSIGNMENT, THROUGH_TEXT)
    if definition(source).category == "S":
        return Cast(CastContext.EXPLICIT, THROUGH_TEXT)
    return None


def converts_implicitly(source: SqlType, target: SqlType) -> bool:
    if source == UNKNOWN:
        return True
    cast = find_cast(source, target)
    return cast is not None and cast.context is CastContext.IMPLICIT


def common_type(types: Sequence[SqlType], construct: str) -> SqlType:
    """For UNION, CASE and their kin. It keeps a modifier that all the types share."""
    if types and types[0] != UNKNOWN and all(type == types[0] for type in types):
        return types[0]
    chosen = UNKNOWN
    for type in map(plain, types):
        if chosen == UNKNOWN:
            chosen = type
        elif type not in (UNKNOWN, chosen):
            if definition(type).category != definition(chosen).category:
                message = f"{construct} types {describe(chosen)} and {describe(type)} cannot be matched"
                raise SqlError(SqlState.DATATYPE_MISMATCH, message)
            widens = converts_implicitly(chosen, type) and not converts_implicitly(type, chosen)
            if widens and not definition(chosen).preferred:
                chosen = type
    return TEXT if chosen == UNKNOWN else chosen


def _elements(family: Types, args: Types, params: Types) -> SqlType | None:
    """The element type that the arguments give a family, UNKNOWN if none does, or None if they disagree."""
    found = []
    for arg, param in zip(args, params, strict=True):
        if param in family and arg != UNKNOWN:
            element = definition(arg).element if param == family[1] else arg
            if element is None:
                return None
            found.append(element)
    if family is _SAME:
        chosen = found[0] if found else UNKNOWN
        agree = all(element == chosen for element in found)
    else:
        try:
            chosen = common_type(found, "argument")
        except SqlError:
            return None
        agree = all(converts_implicitly(element, chosen) for element in found)
    return chosen if agree and not (family[2] in params and definition(chosen).element) else None


def accepts(args: Types, params: Types) -> bool:
    if not all(
        param in PLACEHOLDERS or converts_implicitly(arg, param)
        for arg, param in zip(args, params, strict=True)
    ):
        return False
    return PLACEHOLDERS.isdisjoint(params) or all(
        _elements(family, args, params) for family in (_SAME, _COMPATIBLE)
    )


def specialise(declared: SqlType, args: Types, params: Types) -> SqlType:
    """What a parameter or result type stands for in a call that `accepts` allowed."""
    for family in (_SAME, _COMPATIBLE):
        if declared in family:
            element = _elements(family, args, params)
            if element is None or element == UNKNOWN:
                message = "could not determine polymorphic type because input has type unknown"
                raise SqlError(SqlState.DATATYPE_MISMATCH, message)
            return array_of(element) if declared == family[1] else element
    return declared


def best_matches(args: Types, candidates: Sequence[Types]) -> list[int]:
    """The places of the best candidates: none if nothing fits, several if the call is ambiguous."""
    left = [at for at, params in enumerate(candidates) if params == args]
    if left:
        return left
    left = [at for at, params in enumerate(candidates) if len(params) == len(args) and accepts(args, params)]

    def keep_highest(score: Callable[[SqlType, SqlType], bool]) -> list[int]:
        scores = [
            sum(score(arg, param) for arg, param in zip(args, candidates[at], strict=True) if arg != UNKNOWN)
            for at in left
        ]
        return [at for at, each in zip(left, scores, strict=True) if each == max(scores)]

    left = keep_highest(lambda arg, param: arg == param)
    left = keep_highest(lambda arg, param: arg == param or _preferred_in(param, definition(arg).category))
    if len(left) > 1 and UNKNOWN in args:
        left = _by_category_of_unknowns(args, candidates, left)
    known = set(args) - {UNKNOWN}
    if len(left) > 1 and UNKNOWN in args and len(known) == 1:
        alike = [at for at in left if accepts((*known,) * len(args), candidates[at])]
        if len(alike) == 1:
            return alike
    return left


def _preferred_in(type: SqlType, category: str) -> bool:
    return definition(type).preferred and definition(type).category == category


def _by_category_of_unknowns(args: Types, candidates: Sequence[Types], left: list[int]) -> list[int]:
    """An untyped argument is a string if any candidate takes one, else of the one category that all take."""
    kept = left
    for place, arg in enumerate(args):
        if arg != UNKNOWN:
            continue
        forms = {at: definition(candidates[at][place]) for at in left}
        categories = {form.category for form in forms.values()}
        if "S" not in categories and len(categories) > 1:
            return left
        category = "S" if "S" in categories else categories.pop()
        preferred = any(form.preferred for form in forms.values() if form.category == category)
        kept = [at for at in kept if forms[at].category == category and forms[at].preferred == preferred]
    return kept or left
