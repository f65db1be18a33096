"""f(VARIADIC array): a built-in function that takes its last arguments from an array's elements."""

from functools import partial
from typing import Any

from ivm.environment import Environment
from ivm.expr.functions.casts import by_locale
from ivm.expr.implementation import Implementation
from ivm.expr.registry import Family, declaration, implementation
from ivm.types import SqlType, definition

family = Family("VARIADIC calls", internal=True)

_MOST_CACHED = 100  # An implementation grows with its arguments.
KEYS: dict[str, str] = {}  # Of the form that takes an array, by the key of the one that takes a list.


def _spread(listed: str, args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    element = definition(args[-1]).element
    assert element is not None

    def row(environment: Environment, *values: Any) -> Any:
        *fixed, array = values
        if array is None and not listed.startswith("format("):  # To format, it is an empty one.
            return None
        items = () if array is None else array.items
        types = (*args[:-1], *[element] * len(items))
        is_short = len(items) <= _MOST_CACHED
        form = implementation(listed, types, result) if is_short else declaration(listed).build(types, result)
        if form.strict and any(each is None for each in (*fixed, *items)):
            return None
        return form.row(*[environment] * form.uses_environment, *fixed, *items)

    return by_locale(args, row, strict=False)


def _declare(name: str, fixed: str, element: str, result: str) -> None:
    listed = f"{name}({fixed}{',' * bool(fixed)}{element}...)"
    parameters = f"{fixed}{', ' * bool(fixed)}{'anyarray' if element == 'any' else f'{element}[]'}"
    KEYS[listed] = family.add_generic(f"{name}({parameters}) -> {result}", "", partial(_spread, listed))


_declare("concat", "", "any", "text")
_declare("concat_ws", "text", "any", "text")
_declare("format", "text", "any", "text")
_declare("num_nulls", "", "any", "int4")
_declare("num_nonnulls", "", "any", "int4")
for _type in ("json", "jsonb"):
    _declare(f"{_type}_build_array", "", "any", _type)
    _declare(f"{_type}_build_object", "", "any", _type)
    _declare(f"{_type}_extract_path", _type, "text", _type)
    _declare(f"{_type}_extract_path_text", _type, "text", "text")
