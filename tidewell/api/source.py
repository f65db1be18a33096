"""A function or class of the user's program as the text of a module that stands by itself.

What it uses of its own module or notebook comes along: other definitions as their source, and constants as
literals. What belongs to another module is imported.
"""

from __future__ import annotations

import ast
import inspect
import linecache
import re
import symtable
import sys
from collections.abc import Iterator, Mapping
from datetime import UTC, date, time, timedelta
from decimal import Decimal
from itertools import chain
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_HEADER = "from __future__ import annotations"  # So that what only annotations name is not needed.


def module_text(code: Any, name: str) -> str:
    """It defines `name`, as far as SQL compares names."""
    module = _Module(code.__module__)
    module.define(code.__name__, code)
    if _loosely(name) != _loosely(code.__name__):
        module.parts.append(f"globals()[{name!r}] = {code.__name__}")
    return "\n".join([_HEADER, *sorted(module.imports), *(f"\n{each}" for each in module.parts)]) + "\n"


def _loosely(name: str) -> str:
    return name.replace("_", "").lower()


class _Module:
    def __init__(self, home: str) -> None:
        self._home = home
        self._bound: dict[str, object] = {}
        self.imports: set[str] = set()
        self.parts: list[str] = []

    def define(self, name: str, value: Any) -> None:
        if name in self._bound:
            return
        self._bound[name] = value
        if isinstance(value, ModuleType):
            self._import(name, value)
        elif (place := self._place(value)) is not None:
            self.imports.add(
                f"from {place} import {value.__name__}" + f" as {name}" * (name != value.__name__)
            )
        elif not inspect.isclass(value) and not inspect.isfunction(inspect.unwrap(value)):
            self.parts.append(f"{name} = {self._literal(name, value)}")
        elif name != value.__name__ and value.__name__.isidentifier():
            self.define(value.__name__, value)
            self.parts.append(f"{name} = {value.__name__}")
        else:
            self._copy(value)

    def _import(self, name: str, module: ModuleType) -> None:
        self.imports.add(f"import {module.__name__}" + f" as {name}" * (name != module.__name__))

    def _place(self, value: Any) -> str | None:
        """The other module that it can be imported from."""
        owner = getattr(value, "__self__", None)  # random.choice is a method of a hidden object.
        for place in (getattr(value, "__module__", None), type(owner).__module__.lstrip("_")):
            found = getattr(sys.modules.get(place or ""), str(getattr(value, "__name__", "")), None)
            if found is value and value is not None and place not in (self._home, "__main__"):
                return place
        return None

    def _copy(self, code: Any) -> None:
        lines, node, scope = _located(code)
        marks = [each for each in node.decorator_list if not _registers(each)]
        # Unlike dedenting, this leaves the lines of a long string as they are.
        body = "".join(lines[node.lineno - 1 : node.end_lineno]).rstrip()
        text = "\n".join([*(" " * node.col_offset + f"@{ast.unparse(each)}" for each in marks), body])
        text = f"if True:\n{text}" if node.col_offset else text
        for name in dict.fromkeys(_free_names(symtable.symtable(f"{_HEADER}\n{text}", "source", "exec"))):
            if name in scope and not name.startswith("__"):
                self.define(name, scope[name])
        for each in ast.walk(node):  # `import os.path` binds only `os`.
            dotted = ast.unparse(each) if isinstance(each, ast.Attribute) else ""
            if dotted in sys.modules and isinstance(self._bound.get(dotted.partition(".")[0]), ModuleType):
                self.imports.add(f"import {dotted}")
        self.parts.append(text)

    def _literal(self, name: str, value: Any) -> str:
        kind = type(value)
        if kind in (list, tuple, set, frozenset):
            items = [self._literal(name, each) for each in value]
            items = sorted(items) if kind in (set, frozenset) else items  # The same text in every run.
            return f"{kind.__name__}([{', '.join(items)}])"
        if kind is dict:
            pairs = (
                f"{self._literal(name, key)}: {self._literal(name, each)}" for key, each in value.items()
            )
            return f"{{{', '.join(pairs)}}}"
        if value is None or kind in (bool, int, str, bytes):
            return repr(value)
        if isinstance(value, float):
            return f"float('{float(value)}')"
        if kind is re.Pattern:
            return f"__import__('re').compile({value.pattern!r}, {value.flags})"
        if kind is Decimal:
            return f"__import__('decimal').{value!r}"
        is_time = isinstance(value, date | time | timedelta) and kind.__module__ == "datetime"
        if value is UTC or (is_time and getattr(value, "tzinfo", None) in (None, UTC)):
            return re.sub(r"\bdatetime\.(?=\w)", "__import__('datetime').", repr(value))
        raise ValueError(
            f'the function uses "{name}", and a {kind.__name__} cannot be sent to the server as source. '
            "Make it within the function, or in a module that the server can import."
        )


def _registers(decorator: ast.expr) -> bool:
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    return isinstance(called, ast.Attribute) and called.attr == "create_function"


def _free_names(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_referenced() and (symbol.is_global() or table.get_type() == "module"):
            yield symbol.get_name()
    for child in table.get_children():
        if "annotation" not in (child.get_type(), child.get_name().strip("_")):
            yield from _free_names(child)


def _functions(code: Any) -> list[FunctionType]:
    """A notebook's class has no file of its own, so it is found through its methods."""
    members = vars(code).values() if inspect.isclass(code) else [code]
    unwrapped = (inspect.unwrap(getattr(each, "fget", each)) for each in members)
    own = (each for each in unwrapped if inspect.isfunction(each) and each.__module__ == code.__module__)
    return [each for each in own if linecache.getlines(each.__code__.co_filename, each.__globals__)]


def _located(code: Any) -> tuple[list[str], Definition, Mapping[str, object]]:
    """The lines of its file, its place in them, and the names that it sees."""
    if code.__name__ == "<lambda>":
        raise ValueError("a lambda cannot be sent to the server: write it with def")
    functions = _functions(code)
    scope = dict(functions[0].__globals__ if functions else vars(sys.modules[code.__module__]))
    for each in functions:
        for name, cell in zip(each.__code__.co_freevars, each.__closure__ or (), strict=True):
            scope[name] = code if name == code.__name__ else cell.cell_contents
    file = functions[0].__code__.co_filename if functions else scope.get("__file__", "")
    kind = ast.ClassDef if inspect.isclass(code) else Definition
    for lines in chain([linecache.getlines(str(file))], () if functions else _cells(code.__name__)):
        for node in ast.walk(ast.parse("".join(lines))):
            if isinstance(node, Definition) and isinstance(node, kind) and node.name == code.__name__:
                span = range(
                    min(each.lineno for each in (node, *node.decorator_list)), (node.end_lineno or 0) + 1
                )
                if not functions or functions[0].__code__.co_firstlineno in span:
                    return lines, node, scope
    raise ValueError(
        f"the source of {code.__name__} cannot be found: define it in a file or a notebook's cell"
    )


def _cells(name: str) -> Iterator[list[str]]:
    """Those of a notebook that define a class, the latest first. No file has a time for them."""
    for entry in reversed(list(linecache.cache.values())):
        if (
            len(entry) == 4
            and entry[1] is None
            and any(line.startswith(f"class {name}") for line in entry[2])
        ):
            yield entry[2]
