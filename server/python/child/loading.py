"""Finds a user's function or class, and words its exceptions."""

from __future__ import annotations

import importlib
import inspect
import io
import linecache
import os
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable
from functools import cache
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ivm.errors import SqlError, SqlState
from ivm.python.code import Code

_OURS = tuple(f"{Path(__file__).parents[3] / name}{os.sep}" for name in ("server", "ivm"))
_LONGEST_MESSAGE = 2000
_ADDRESS = re.compile(r" at 0x[0-9a-f]+>")
_MOST_FRAMES = 20
_LOADED: dict[tuple[str, str], Any] = {}
_MODULE_NUMBERS = count(1)


def imported(reference: str, path: str | None = None) -> Any:
    """From `package.module.name`. It looks in `path`, where Python does, and in the working directory."""
    if path and path not in sys.path:
        sys.path.insert(0, path)
    if "" not in sys.path:
        sys.path.append("")
    importlib.invalidate_caches()
    return pkgutil.resolve_name(":".join(reference.strip().replace(":", ".").rsplit(".", 1)))


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


def _defined(code: Code) -> Any:
    module = ModuleType(f"tidewell_function_{next(_MODULE_NUMBERS)}")
    sys.modules[module.__name__] = module  # Dataclasses look for it there.
    filename, lines = _listing(code)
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
        _LOADED[key] = imported(code.body) if code.is_imported else _defined(code)
    return _LOADED[key]


def explained(error: BaseException, name: str | None = None) -> SqlError:
    """An exception as a client sees it. The traceback is its context, without our own frames."""
    if isinstance(error, SqlError):
        error.context = error.context or (name and f'Python function "{name}"')
        return error.with_traceback(None)
    report = traceback.TracebackException.from_exception(error, limit=-_MOST_FRAMES)
    frames = [
        each for each in report.stack if not each.filename.startswith((*_OURS, "<frozen ", pkgutil.__file__))
    ]
    report.stack = traceback.StackSummary.from_list(frames)
    message = f"{type(error).__name__}: {report}" if str(report) else type(error).__name__
    context = "".join(report.format()).rstrip()[-4 * _LONGEST_MESSAGE :]
    return SqlError(
        SqlState.EXTERNAL_ROUTINE_EXCEPTION,
        _as_text(message[:_LONGEST_MESSAGE]),
        context=_as_text(f'{context}\nPython function "{name}"' if name else context),
    )


def _as_text(text: str) -> str:
    """A failure has to read the same in every process, or retracting its row would not cancel it."""
    return _ADDRESS.sub(">", text).replace("\0", "\\0").encode(errors="backslashreplace").decode()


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


def prepare(code: Code) -> None:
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
