"""CREATE FUNCTION for a Python function or class, with SQL's types read from its annotations."""

from __future__ import annotations

import inspect
import typing
from collections import abc
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, TypeAlias, TypedDict
from uuid import UUID

from tidewell.api.expressions import Expr, lit
from tidewell.api.source import module_text
from tidewell.api.text import Sql, listed, literal, quoted, type_name

_SQL_TYPES: Mapping[object, str] = {
    bool: "boolean",
    int: "bigint",
    float: "double precision",
    Decimal: "numeric",
    str: "text",
    bytes: "bytea",
    date: "date",
    time: "time",
    datetime: "timestamptz",
    timedelta: "interval",
    UUID: "uuid",
    dict: "jsonb",
}
_ARRAY_TYPES = {
    "BooleanArray": "boolean",
    "Int16Array": "smallint",
    "Int32Array": "integer",
    "Int64Array": "bigint",
    "FloatArray": "real",
    "DoubleArray": "double precision",
    "Decimal128Array": "numeric",
    "StringArray": "text",
    "BinaryArray": "bytea",
    "Date32Array": "date",
}
_STREAMS = (
    abc.Iterator,
    abc.Iterable,
    abc.Generator,
    abc.AsyncIterator,
    abc.AsyncIterable,
    abc.AsyncGenerator,
)
_SETTINGS = ("timeout", "concurrency", "max_retries", "retry_delay")

Code: TypeAlias = Callable[..., object]


@dataclass(frozen=True)
class Function:
    """One that the server has. Calling it gives an expression."""

    name: str
    schema: str | None = None

    def __call__(self, *args: object) -> Expr:
        arguments = listed(lit(each)._sql for each in args)
        return Expr(Sql(quoted(self.schema, self.name), "(", arguments, ")"), self.name)


class FunctionOptions(TypedDict, total=False):
    name: str | None
    schema: str | None
    args: Mapping[str, str]  # SQL types. These two stand in for annotations.
    returns: str | Mapping[str, str]
    immutable: bool
    strict: bool
    replace: bool
    timeout: timedelta | str
    concurrency: int
    max_retries: int
    retry_delay: timedelta | str


def definition(function: Function, code: Any, options: FunctionOptions) -> str:
    body, args = module_text(code, function.name), options.get("args") or {}
    takes, gives, skipped = _methods(code)
    parameters = list(inspect.signature(takes).parameters.values())[skipped:]
    if unknown := args.keys() - {each.name for each in parameters}:
        raise TypeError(f'{code.__name__} has no parameter "{min(unknown)}"')
    table = ("TABLE" + " WITH RETRACTIONS" * hasattr(code, "retract")) if hasattr(code, "eval") else None
    declared = ", ".join(_parameters(parameters, _annotations(takes), args, table))
    verb = "CREATE OR REPLACE" if options.get("replace") else "CREATE"
    clauses = [f" {each.upper()}" for each in ("immutable", "strict") if options.get(each)]
    clauses += (f" SET {each} = {_setting(options.get(each))}" for each in _SETTINGS if each in options)
    return (
        f"{verb} FUNCTION {quoted(function.schema, function.name)}({declared})"
        f" RETURNS {_result(gives, options.get('returns'), table is not None)}{''.join(clauses)}"
        f" LANGUAGE python AS {literal(body)}"
    )


def _setting(value: object) -> str:
    return literal(f"{value // timedelta(milliseconds=1)} ms" if isinstance(value, timedelta) else str(value))


def _methods(code: Any) -> tuple[Callable[..., object], Callable[..., object], int]:
    """The one that takes the arguments, the one that gives the result, and how many parameters come first."""
    if not inspect.isclass(code):
        return code, code, 0
    if hasattr(code, "eval"):
        return code.eval, code.eval, 2
    if hasattr(code, "accumulate") and hasattr(code, "result"):
        return code.accumulate, code.result, 1
    raise TypeError(f"class {code.__name__} needs the method eval, or else accumulate and result")


def _annotations(function: Callable[..., object]) -> Callable[[str], object]:
    """Each is evaluated only if it is needed, since it may name what only a type checker imports."""

    def of(name: str) -> object:
        found = inspect.get_annotations(function).get(name)
        return eval(found, inspect.unwrap(function).__globals__) if isinstance(found, str) else found

    return of


def _parameters(
    parameters: list[inspect.Parameter],
    annotation: Callable[[str], object],
    given: Mapping[str, str],
    table: str | None,
) -> Iterator[str]:
    for each in parameters:
        if each.kind not in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            raise TypeError(f'parameter "{each}" cannot be given by position, as SQL gives it')
        type = given.get(each.name) or _sql_type(annotation(each.name)) or table
        if type is None:
            raise TypeError(f'the SQL type of "{each.name}" is not known: annotate it, or name it in args')
        has_default = each.default is not each.empty and type != table
        yield f"{quoted(each.name)} {type_name(type)}" + (
            f" DEFAULT {literal(each.default)}" if has_default else ""
        )


def _result(function: Callable[..., object], given: str | Mapping[str, str] | None, is_process: bool) -> str:
    bare = inspect.unwrap(function)
    many = is_process or inspect.isgeneratorfunction(bare) or inspect.isasyncgenfunction(bare)
    if given is None:
        hint = _annotations(function)("return")
        if many and typing.get_origin(hint) in _STREAMS:
            hint = typing.get_args(hint)[0]
        if many and (hasattr(hint, "_fields") or typing.is_typeddict(hint) or is_dataclass(hint)):
            given = {name: _sql_type(each) or "" for name, each in typing.get_type_hints(hint).items()}
        else:
            given = _sql_type(hint)
    if not given or (isinstance(given, Mapping) and not all(given.values())):
        raise TypeError("the SQL type of the result is not known: annotate it, or give it as returns")
    if isinstance(given, str):
        return "SETOF " * many + type_name(given)
    return f"TABLE ({', '.join(f'{quoted(name)} {type_name(type)}' for name, type in given.items())})"


def _sql_type(hint: object) -> str | None:
    origin, parts = typing.get_origin(hint), [each for each in typing.get_args(hint) if each is not NoneType]
    if origin in (UnionType, typing.Union):
        return _sql_type(parts[0]) if len(parts) == 1 else None
    if origin is list and parts:
        return (element := _sql_type(parts[0])) and f"{element}[]"
    if isinstance(hint, type) and hint.__module__ == "pyarrow.lib":
        return _ARRAY_TYPES.get(hint.__name__)
    return _SQL_TYPES.get(origin or hint)
