"""Finds a user's function or class."""

from __future__ import annotations

import importlib
import inspect
import io
import linecache
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from types import ModuleType
from typing import Any, NamedTuple

import pyarrow as pa

from ivm.errors import SqlError, SqlState
from ivm.python.code import Code
from server.python.child.tracebacks import explained

_COMMON_NAMES = ("server", "storage")  # Of our packages, and often of a user's own modules.
_THEIR_MODULES: dict[str, ModuleType] = {}
_LOADED: dict[tuple[str, str], Any] = {}
_MODULE_NUMBERS = count(1)


def _take_common_names() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] in _COMMON_NAMES]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def _as_users_program() -> Iterator[None]:
    """While a user's module is imported, `import server` gives the user's own."""
    ours = _take_common_names()
    sys.modules.update(_THEIR_MODULES)
    try:
        yield
    finally:
        _THEIR_MODULES.update(_take_common_names())
        sys.modules.update(ours)


def imported(reference: str, path: str | None = None) -> Any:
    """From `package.module.name`. It looks in `path`, where Python does, and in the working directory."""
    if path and path not in sys.path:
        sys.path.insert(0, path)
    if "" not in sys.path:
        sys.path.append("")
    importlib.invalidate_caches()
    with _as_users_program():
        return pkgutil.resolve_name(":".join(reference.strip().replace(":", ".").rsplit(".", 1)))


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


def _defined(code: Code) -> Any:
    module = ModuleType(f"tidewell_function_{next(_MODULE_NUMBERS)}")
    sys.modules[module.__name__] = module  # Dataclasses look for it there.
    filename, lines = _listing(code)
    with _as_users_program():
        exec(compile("".join(lines), filename, "exec", dont_inherit=True), vars(module))
    found = {name: each for name, each in vars(module).items() if _folded(name) == _folded(code.name)}
    found = {name: each for name, each in found.items() if callable(each)}
    if code.name in found or len(found) == 1:
        return found.get(code.name, next(iter(found.values())))
    raise SqlError(
        SqlState.INVALID_FUNCTION_DEFINITION,
        f'the body defines {"more than one" if found else "no"} function or class named "{code.name}"',
        hint="Names are compared without case or underscores. To import one, write AS 'package.module.name'.",
    )


@cache
def _listing(code: Code) -> tuple[str, list[str]]:
    """A body may be indented as a whole."""
    lines = io.StringIO(code.body, None).readlines()
    first = next((line for line in lines if line.strip() and line.lstrip()[0] != "#"), "")
    margin = first[: len(first) - len(first.lstrip())]
    return f"<function {code.name}>", [line.removeprefix(margin) for line in lines]


def load(code: Code) -> Any:
    """A process loads it once, so what its module keeps in globals lasts from call to call."""
    key, (filename, lines) = (code.name, code.body), _listing(code)
    linecache.cache[filename] = (0, None, lines, filename)  # Overloads share the name.
    if key not in _LOADED:
        _LOADED[key] = imported(code.body) if code.package else _defined(code)
    return _LOADED[key]


class Found(NamedTuple):
    """What CREATE FUNCTION learns of a user's object."""

    is_class: bool
    is_async: bool
    is_generator: bool
    is_vectorized: bool
    takes_arguments: bool  # It can be called with as many as the function declares.
    members: dict[str, Any]  # A class's public ones: the value if it is a bool, number or str, else None.


def examine(user: Any, count: int) -> Found:
    if not callable(user):
        message = f"a Python {type(user).__name__} is not a function or a class"
        raise SqlError(SqlState.INVALID_FUNCTION_DEFINITION, message)
    members = {name: getattr(user, name, None) for name in dir(user) if not name.startswith("_")}
    return Found(
        inspect.isclass(user),
        inspect.iscoroutinefunction(user) or inspect.isasyncgenfunction(user),
        inspect.isgeneratorfunction(user) or inspect.isasyncgenfunction(user),
        getattr(user, "__tidewell_vectorized__", False),
        _takes(user, count),
        {name: each if type(each) in (bool, int, float, str) else None for name, each in members.items()},
    )


def _takes(user: Any, count: int) -> bool:
    try:
        inspect.signature(user).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # Some built-in functions do not say.
        pass
    return True


def prepare(code: Code, handler: str) -> None:
    """Does the importing, which must not count against a call's timeout."""
    handler_named(handler)
    importlib.import_module("ivm.python.columns")  # So that CREATE FUNCTION waits for it, and no write does.
    pa.array([])  # Arrow imports pandas at its first conversion, if that is installed.
    try:
        load(code)
    except BaseException as error:
        raise explained(error, code.name) from None


def dispatch(code: Code, handler: str, *arguments: Any) -> Any:
    try:
        return handler_named(handler)(load(code), *arguments)
    except BaseException as error:
        raise explained(error, code.name) from None


@cache
def handler_named(name: str) -> Callable[..., Any]:
    found: Callable[..., Any] = pkgutil.resolve_name(name)
    return found
