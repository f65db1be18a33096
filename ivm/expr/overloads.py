"""The rules of PostgreSQL's chapter on type conversion, over types alone."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.registry import Cast, CastContext, all_casts
from ivm.types import JSON, TEXT, UNKNOWN, SqlType, array_of, definition, describe, record_of, type_named

Types: TypeAlias = tuple[SqlType, ...]

THROUGH_TEXT = "cast(any)"
ANY = type_named("any")
# Within one call, each family of placeholders stands for one element type: (element, array, others).
_SAME = tuple(map(type_named, ("anyelement", "anyarray", "anynonarray", "anyenum")))
_COMPATIBLE = tuple(map(type_named, ("anycompatible", "anycompatiblearray", "anycompatiblenonarray")))
PLACEHOLDERS = frozenset((ANY, *_SAME, *_COMPATIBLE))
ELEMENT_PLACEHOLDERS = {family[1]: family[0] for family in (_SAME, _COMPATIBLE)}


def plain(type: SqlType) -> SqlType:
    return type if type.typmod < 0 else replace(type, typmod=-1)


def is_instance(type: SqlType, wanted: SqlType) -> bool:
    """Modifiers aside. A record whose fields are not given stands for any."""
    return (
        type.oid == wanted.oid
        and wanted.fields in (None, type.fields)
        and wanted.entries in (None, type.entries)
    )


def part_types(source: SqlType, target: SqlType) -> list[tuple[SqlType, SqlType]] | None:
    """Those of two arrays' elements, or of two records' fields."""
    elements = definition(source).element, definition(target).element
    if elements[0] and elements[1]:
        return [(elements[0], elements[1])]
    if source.oid != target.oid or source.fields is None or len(source.fields) != len(target.fields or ()):
        return None
    return [(a.type, b.type) for a, b in zip(source.fields, target.fields or (), strict=True)]


def _cast_by_parts(pairs: Sequence[tuple[SqlType, SqlType]]) -> Cast | None:
    context, works = CastContext.IMPLICIT, False
    for source, target in pairs:
        cast = find_cast(source, target)
        if cast is None:
            return None
        context = max(context, cast.context)
        works |= cast.function is not None or target.typmod not in (-1, source.typmod)
    return Cast(context, "cast_parts(any)" if works else None)


def find_cast(source: SqlType, target: SqlType) -> Cast | None:
    if is_instance(source, target):
        return Cast(CastContext.IMPLICIT, None)
    if source == UNKNOWN:
        return Cast(CastContext.IMPLICIT, THROUGH_TEXT)
    if pairs := part_types(source, target):
        return _cast_by_parts(pairs)
    if (
        source.entries and target.entries and source.oid == target.oid
    ):  # Those of MAP['a', NULL] are text, and yet go anywhere.
        cast = _cast_by_parts(list(zip(source.entries, target.entries, strict=True)))
        return cast and Cast(min(cast.context, CastContext.ASSIGNMENT), "cast_entries(any)")
    if target.entries and source.oid in (JSON.oid, target.oid):
        return Cast(CastContext.ASSIGNMENT, THROUGH_TEXT)
    if declared := all_casts().get((source.oid, target.oid)):
        return declared
    if definition(target).category == "S":
        return Cast(CastContext.ASSIGNMENT, THROUGH_TEXT)
    if definition(source).category == "S":
        return Cast(CastContext.EXPLICIT, THROUGH_TEXT)
    return None


def converts_implicitly(source: SqlType, target: SqlType) -> bool:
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
        elif type.fields and type != chosen and type.oid == chosen.oid:
            chosen = _common_record(chosen, type, construct)
        elif type not in (UNKNOWN, chosen):
            if definition(type).category != definition(chosen).category:
                message = f"{construct} types {describe(chosen)} and {describe(type)} cannot be matched"
                raise SqlError(SqlState.DATATYPE_MISMATCH, message)
            widens = converts_implicitly(chosen, type) and not converts_implicitly(type, chosen)
            if widens and not definition(chosen).preferred:
                chosen = type
    return TEXT if chosen == UNKNOWN else chosen


def _common_record(first: SqlType, other: SqlType, construct: str) -> SqlType:
    """Or the common array of records. The first one names the fields."""
    if first.fields is None or other.fields is None or len(first.fields) != len(other.fields):
        return other if first.fields is None else first
    try:
        fields = [
            (a.name, a.type if a.type == b.type else common_type((a.type, b.type), construct))
            for a, b in zip(first.fields, other.fields, strict=True)
        ]
    except SqlError:
        raise unsupported(f"{construct} over records whose fields have unrelated types") from None
    return replace(record_of(fields), oid=first.oid)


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
        agree = all(element.oid == chosen.oid and converts_implicitly(element, chosen) for element in found)
        agree &= family[3] not in params or definition(chosen).category == "E"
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
