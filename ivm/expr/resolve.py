"""Picks the function or operator that a call means, and adds the casts that its arguments need.

An untyped literal is `Const(UNKNOWN, text)`, and an untyped parameter `Param(UNKNOWN, index)`.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr import overloads, registry
from ivm.expr.missing import is_missing
from ivm.expr.nodes import Call, Const, Expr, Param, Relabel
from ivm.expr.overloads import ANY, Types, plain
from ivm.expr.registry import CastContext, Function, Parameter
from ivm.python.keys import is_python
from ivm.types import UNKNOWN, SqlType, definition, describe, find_type
from ivm.types.base import NeedsClock

__all__ = ["CastContext", "Resolver", "set_columns"]

_MOST_ARGUMENTS = 100
_UNLIMITED = ("greatest", "least")  # Syntax in PostgreSQL, not functions.


class _Candidate(NamedTuple):
    function: Function
    places: tuple[int, ...]  # The parameter that each argument goes to.

    @property
    def types(self) -> Types:
        return tuple(self.function.parameters[place].type for place in self.places)


class _Choice(NamedTuple):
    candidate: _Candidate
    targets: Types
    result: SqlType


class Resolver:
    def __init__(self, locale: Locale, param_types: list[SqlType | None]) -> None:
        self.locale = locale
        self.param_types = param_types  # Filled in as the parameters' types are inferred.
        self.clock: int | None = None  # The time that a literal such as 'now' stands for.
        self.uses_clock = False

    def coerce(self, expr: Expr, target: SqlType, context: CastContext) -> Expr | None:
        """The expression as exactly the target type, or None if no cast applies in this context."""
        converted = self._convert(expr, target, context)
        if converted is None or converted.type == target or target.fields != converted.type.fields:
            return converted
        if target.typmod < 0:
            return _relabel(converted, target)
        if isinstance(converted, Const) and converted.stored is None:
            return Const(target, None)
        return Call(target, "cut(any)" if context is CastContext.EXPLICIT else "fit(any)", (converted,))

    def function(self, name: str, args: Sequence[Expr], names: Sequence[str | None] = ()) -> Expr:
        """`names` has an item for each argument if any is given as `name => value`."""
        if len(args) > _MOST_ARGUMENTS and name not in _UNLIMITED:
            message = f"cannot pass more than {_MOST_ARGUMENTS} arguments to a function"
            raise SqlError(SqlState.TOO_MANY_ARGUMENTS, message)
        args = [self.settled(arg) for arg in args]
        if len(args) == 1 and (cast := self._cast_by_name(name, args[0])):
            return cast
        return self._call(_choose_function(name, _types(args), tuple(names) or (None,) * len(args)), args)

    def operator(self, name: str, args: Sequence[Expr]) -> Expr:
        args = [self.settled(arg) for arg in args]
        return self._call(_choose_operator(name, _types(args)), args)

    def choose(self, name: str, args: Sequence[Expr], candidates: Sequence[Types]) -> int:
        """Among the overloads of a function that the registry does not hold, such as an aggregate."""
        types = _types([self.settled(arg) for arg in args])
        return only_function(overloads.best_matches(types, candidates), name, types, (None,) * len(types))

    def common_type(self, exprs: Sequence[Expr], construct: str) -> SqlType:
        return overloads.common_type([self.settled(expr).type for expr in exprs], construct)

    def unify(self, exprs: Sequence[Expr], construct: str) -> list[Expr]:
        target = self.common_type(exprs, construct)
        unified = []
        for expr in exprs:
            converted = self.coerce(expr, target, CastContext.IMPLICIT)
            if converted is None:
                message = (
                    f"{construct} could not convert type {describe(plain(expr.type))} to {describe(target)}"
                )
                raise SqlError(SqlState.CANNOT_COERCE, message)
            unified.append(converted)
        return unified

    def settled(self, expr: Expr) -> Expr:
        """A parameter takes the type that an earlier use gave it."""
        if isinstance(expr, Param) and expr.type == UNKNOWN and expr.index < len(self.param_types):
            return Param(self.param_types[expr.index] or UNKNOWN, expr.index)
        return expr

    def _convert(self, expr: Expr, target: SqlType, context: CastContext) -> Expr | None:
        """To the target's type, with any modifier."""
        expr = self.settled(expr)
        if overloads.is_instance(expr.type, target) or target == ANY:
            return expr
        if expr.type == UNKNOWN:
            if isinstance(expr, Const):
                return self._literal(expr.stored, target)
            if isinstance(expr, Param):
                self.param_types.extend([None] * (expr.index + 1 - len(self.param_types)))
                self.param_types[expr.index] = plain(target)
                return Param(plain(target), expr.index)
        cast = overloads.find_cast(expr.type, target)
        if cast is None or cast.context > context:
            return None
        return Call(plain(target), cast.function, (expr,)) if cast.function else _relabel(expr, plain(target))

    def _literal(self, text: str | None, target: SqlType) -> Expr:
        if text is None:
            return Const(plain(target), None)
        try:
            return Const.of(self._read(text, target), plain(target))
        except NeedsClock:
            if self.clock is None:
                raise
            self.uses_clock = True
            return Const.of(definition(target).parse_at(text, self.locale, self.clock), plain(target))

    def _read(self, text: str, type: SqlType) -> Any:
        return definition(type).parse(text, self.locale)

    def _cast_by_name(self, name: str, arg: Expr) -> Expr | None:
        """text(1) or date('2020-01-01'): a call of a type's name is a cast to it."""
        target = find_type(name)
        if target is None or (arg.type == UNKNOWN and not isinstance(arg, Const)):
            return None
        return self.coerce(arg, target, CastContext.EXPLICIT)

    def _call(self, choice: _Choice, args: Sequence[Expr]) -> Call:
        function, places = choice.candidate
        given = []
        for arg, target in zip(args, choice.targets, strict=True):
            converted = self._convert(arg, target, CastContext.IMPLICIT)
            if converted is None:  # A parameter that another argument has just given a different type.
                assert isinstance(arg, Param)
                message = f"inconsistent types deduced for parameter ${arg.index + 1}"
                raise SqlError(SqlState.AMBIGUOUS_PARAMETER, message)
            given.append(converted)
        if not function.variadic:
            by_place = dict(zip(places, given, strict=True))
            given = [
                by_place.get(place) or self._literal(parameter.default, parameter.type)
                for place, parameter in enumerate(function.parameters)
            ]
        # Building it now lets a generic function refuse these types while the error can still be placed.
        registry.implementation(function.key, tuple(arg.type for arg in given), choice.result)
        return Call(choice.result, function.key, tuple(given))


def set_columns(call: Call) -> tuple[tuple[str | None, SqlType], ...] | None:
    """The columns of a call that returns a set, otherwise None."""
    if is_python(call.function) or not (function := registry.declaration(call.function)).returns_set:
        return None
    args, params = _types(call.args), tuple(each.type for each in function.parameters)
    columns = ((each.name, overloads.specialise(each.type, args, params)) for each in function.columns)
    return tuple(columns) or ((None, call.type),)


def _types(args: Sequence[Expr]) -> Types:
    return tuple(plain(arg.type) for arg in args)


def _relabel(expr: Expr, type: SqlType) -> Expr:
    if isinstance(expr, Const):
        return Const(type, expr.stored)
    if isinstance(expr, Relabel):
        expr = expr.args[0]
    return expr if expr.type == type else Relabel(type, (expr,))


def argument_places(
    parameters: Sequence[Parameter], variadic: bool, names: Sequence[str | None]
) -> tuple[int, ...] | None:
    """Where each argument goes, or None if the function cannot be called so."""
    count = len(parameters)
    if variadic:
        fits = len(names) >= count and not any(names)
        return tuple(min(at, count - 1) for at in range(len(names))) if fits else None
    known = {parameter.name: place for place, parameter in enumerate(parameters)}
    places = tuple(known.get(name, count) if name else at for at, name in enumerate(names))
    required = {place for place, parameter in enumerate(parameters) if parameter.default is None}
    return (
        places if len(set(places)) == len(places) and required <= set(places) <= set(range(count)) else None
    )


def _candidates(name: str, names: Sequence[str | None]) -> list[_Candidate]:
    placed = (
        (function, argument_places(function.parameters, function.variadic, names))
        for function in registry.overloads(name)
    )
    return [_Candidate(function, places) for function, places in placed if places is not None]


def builtin_signatures(name: str, names: Sequence[str | None]) -> list[Types]:
    """The argument types of each function that could take a call with these names from a user's."""
    return [each.types for each in _candidates(name, names) if not each.function.family.yields]


def _specialised(candidate: _Candidate, args: Types) -> _Choice:
    params = candidate.types
    actual = {each: overloads.specialise(each, args, params) for each in {*params, candidate.function.result}}
    return _Choice(candidate, tuple(actual[param] for param in params), actual[candidate.function.result])


def only_function(matches: list[int], name: str, args: Types, names: Sequence[str | None]) -> int:
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(
        f"{label} => {describe(arg)}" if label else describe(arg)
        for label, arg in zip(names, args, strict=True)
    )
    advice = "You might need to add explicit type casts."
    if matches:
        hint = f"Could not choose a best candidate function. {advice}"
        raise SqlError(SqlState.AMBIGUOUS_FUNCTION, f"function {name}({listed}) is not unique", hint=hint)
    hint = f"No function matches the given name and argument types. {advice}"
    raise SqlError(SqlState.UNDEFINED_FUNCTION, f"function {name}({listed}) does not exist", hint=hint)


@lru_cache(maxsize=4096)
def _choose_function(name: str, args: Types, names: tuple[str | None, ...]) -> _Choice:
    if not registry.overloads(name) and is_missing(name):
        raise unsupported(f"function {name}()")
    candidates = _candidates(name, names)
    matches = overloads.best_matches(args, [candidate.types for candidate in candidates])
    return _specialised(candidates[only_function(matches, name, args, names)], args)


@lru_cache(maxsize=4096)
def _choose_operator(name: str, args: Types) -> _Choice:
    candidates = _candidates(name, (None,) * len(args))
    signatures = [candidate.types for candidate in candidates]
    known = tuple(arg for arg in args if arg != UNKNOWN)
    if len(args) == 2 and len(known) == 1 and known * 2 in signatures:
        matches = [signatures.index(known * 2)]
    else:
        matches = overloads.best_matches(args, signatures)
    if len(matches) == 1:
        return _specialised(candidates[matches[0]], args)
    shown = " ".join([*map(describe, args[:-1]), name, describe(args[-1])])
    if matches:
        hint = "Could not choose a best candidate operator. You might need to add explicit type casts."
        raise SqlError(SqlState.AMBIGUOUS_FUNCTION, f"operator is not unique: {shown}", hint=hint)
    hint = "No operator matches the given name and argument " + (
        "types. You might need to add explicit type casts."
        if len(args) == 2
        else "type. You might need to add an explicit type cast."
    )
    raise SqlError(SqlState.UNDEFINED_FUNCTION, f"operator does not exist: {shown}", hint=hint)
