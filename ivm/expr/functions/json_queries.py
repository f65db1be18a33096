"""The operators and functions that take a jsonpath."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ivm.errors import SqlError, SqlState
from ivm.expr.functions.json_access import family
from ivm.expr.json_paths import Evaluation, PathError
from ivm.types import json, jsonpath
from ivm.types.base import invalid_parameter

_PARAMETERS = "target jsonb, path jsonpath, vars jsonb={}, silent bool=false"


def _evaluation(document: str, path: str, variables: str | None) -> Evaluation:
    if variables and variables[0] != "{":
        raise invalid_parameter('"vars" argument is not an object')
    return Evaluation(jsonpath.parsed(path), json.load(document), json.load(variables or "null"))


def _found(document: str, path: str, variables: str | None, silent: bool) -> list[Any]:
    """A silent call keeps the items that came before a fault."""
    items: list[Any] = []
    with suppress(*[PathError] * silent):
        items.extend(_evaluation(document, path, variables).items())
    return items


@family("@?(jsonb, jsonpath) -> bool", blocks=True)
@family(f"jsonb_path_exists({_PARAMETERS}) -> bool", blocks=True)
def path_exists(document: str, path: str, variables: str | None = None, silent: bool = True) -> bool | None:
    """Whether the path gives any item."""
    with suppress(*[PathError] * silent):
        return _evaluation(document, path, variables).exists()
    return None


@family("@@(jsonb, jsonpath) -> bool", blocks=True)
@family(f"jsonb_path_match({_PARAMETERS}) -> bool", blocks=True)
def path_match(document: str, path: str, variables: str | None = None, silent: bool = True) -> bool | None:
    """The result of a path that is a predicate."""
    match _found(document, path, variables, silent):
        case [bool() | None as answer]:
            return answer
    if not silent:
        raise SqlError(SqlState.SINGLETON_SQL_JSON_ITEM_REQUIRED, "single boolean result is expected")
    return None


@family(f"jsonb_path_query({_PARAMETERS}) -> setof jsonb", blocks=True)
def path_query(document: str, path: str, variables: str, silent: bool) -> Iterable[tuple[str]]:
    """A row for each item that the path gives."""
    return zip(map(json.dump, _found(document, path, variables, silent)))


@family(f"jsonb_path_query_array({_PARAMETERS}) -> jsonb", blocks=True)
def path_query_array(document: str, path: str, variables: str, silent: bool) -> str:
    """The items that the path gives, as an array."""
    return json.dump(_found(document, path, variables, silent))


@family(f"jsonb_path_query_first({_PARAMETERS}) -> jsonb", blocks=True)
def path_query_first(document: str, path: str, variables: str, silent: bool) -> str | None:
    """The first item that the path gives."""
    return next(map(json.dump, _found(document, path, variables, silent)), None)
