"""Evaluates a jsonpath over a document's tree. A predicate gives True, False, or None for unknown."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from itertools import product
from typing import Any

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.regex.matching import Regex, compiled
from ivm.expr.registry import implementation
from ivm.types import FLOAT8, NUMERIC, definition
from ivm.types.jsonpath import COMPARISONS, LAST_LEVEL, PREDICATES, Node, Path

_MOST_STEPS = 10_000_000
_COMPARE = dict(
    zip(
        COMPARISONS,
        (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
        strict=True,
    )
)
_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    Decimal: "number",
    bool: "boolean",
    type(None): "null",
}
_KEEP_ARRAYS = ("[*]", "index", ".**", "type", "size")  # Lax mode unwraps an array for the other accessors.


class PathError(SqlError):
    """A fault of the data, which a predicate or a silent call suppresses."""


@dataclass(frozen=True, slots=True)
class _Place:
    current: Any = None  # @
    last: int = -1


@cache
def _numeric(name: str, count: int) -> Callable[..., Decimal]:
    return implementation(f"{name}({','.join(['numeric'] * count)})", (NUMERIC,) * count, NUMERIC).row


def _compared(kind: str, left: Any, right: Any) -> bool | None:
    if left is None or right is None:
        return kind in ("==", "<=", ">=") if left is right else kind == "!="
    if type(left) is not type(right) or isinstance(left, list | dict):
        return None
    return bool(_COMPARE[kind](left, right))


def _regex(pattern: str, flags: str, narrow: bool) -> Regex:
    if "x" in flags and "q" not in flags:
        raise unsupported('the flag "x" of like_regex')
    newlines = ("w" if "s" in flags else "n") if "m" in flags else "s" if "s" in flags else "p"
    return compiled(pattern, "i" * ("i" in flags) + ("q" if "q" in flags else newlines), narrow)


def _descendants(item: Any, first: int, last: int) -> Iterator[Any]:
    pending = [(item, 0)]
    while pending:
        item, level = pending.pop()
        nested = isinstance(item, list | dict)
        if level >= first or (first == last == LAST_LEVEL and level and not nested):
            yield item
        if nested and level < last:
            pending += [
                (child, level + 1) for child in reversed(item.values() if isinstance(item, dict) else item)
            ]


def _double(item: Any) -> Decimal:
    try:
        value = definition(FLOAT8).parse(str(item), Locale()) if isinstance(item, str | Decimal) else math.nan
    except SqlError:
        value = math.nan
    if not math.isfinite(value):
        message = (
            "jsonpath item method .double() needs a finite double precision number, or a string with one"
        )
        raise PathError(SqlState.NON_NUMERIC_SQL_JSON_ITEM, message)
    return item if isinstance(item, Decimal) else definition(NUMERIC).parse(f"{value:.15g}", Locale())


def _follows_descent(node: Node) -> bool:
    """After .** even strict mode passes over items of the wrong shape."""
    while node.args and node.kind != ".**":
        node = node.args[0]
    return node.kind == ".**"


class Evaluation:
    def __init__(self, path: Path, document: Any, variables: dict[str, Any] | None) -> None:
        """Without `variables`, every variable is null."""
        self._path, self._document, self._variables = path, document, variables
        self._lax = not path.strict
        self._steps = 0
        self._objects = {id(document): (0, document)}  # Holding each object keeps its id its own.

    def items(self) -> Iterator[Any]:
        return self._items(self._path.root, _Place())

    def exists(self) -> bool:
        return self._exists(self._path.root, _Place())

    def _exists(self, node: Node, place: _Place) -> bool:
        if not self._lax:  # A later item may fail.
            return bool(list(self._items(node, place)))
        if node.kind in ("plus", "minus"):
            return any(isinstance(item, Decimal) for item in self._unwrapped(node.args[0], place))
        return any(True for _ in self._items(node, place))

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            message = f"jsonpath needs more than {_MOST_STEPS} steps on this document"
            raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, message)

    def _unwrapped(self, node: Node, place: _Place) -> Iterator[Any]:
        for item in self._items(node, place):
            yield from item if self._lax and isinstance(item, list) else (item,)

    def _items(self, node: Node, place: _Place) -> Iterator[Any]:
        kind = node.kind
        if not node.args:
            yield self._leaf(node, place)
        elif kind in PREDICATES:
            yield self._test(node, place)
        elif kind in ("+", "-", "*", "/", "%"):
            yield self._arithmetic(node, place)
        else:
            for item in (self._items if kind in _KEEP_ARRAYS else self._unwrapped)(node.args[0], place):
                self._step()
                yield from self._access(node, item, place)

    def _leaf(self, node: Node, place: _Place) -> Any:
        match node.kind:
            case "$":
                return self._document
            case "@":
                return place.current
            case "last":
                return Decimal(place.last)
            case "literal":
                return node.value
        if self._variables is None:
            return None
        if node.value not in self._variables:
            raise SqlError(SqlState.UNDEFINED_OBJECT, f'could not find jsonpath variable "{node.value}"')
        return self._variables[node.value]

    def _arithmetic(self, node: Node, place: _Place) -> Decimal:
        operands = [list(self._unwrapped(arg, place)) for arg in node.args]
        for side, found in zip(("left", "right"), operands, strict=True):
            if len(found) != 1 or not isinstance(found[0], Decimal):
                message = f"{side} operand of jsonpath operator {node.kind} is not a single numeric value"
                raise PathError(SqlState.SINGLETON_SQL_JSON_ITEM_REQUIRED, message)
        try:
            return _numeric(node.kind, 2)(operands[0][0], operands[1][0])
        except SqlError as error:
            raise PathError(error.state, error.message) from None

    def _misshapen(self, node: Node, state: SqlState, message: str) -> tuple[()]:
        if self._lax or _follows_descent(node):
            return ()
        raise PathError(state, message)

    def _access(self, node: Node, item: Any, place: _Place) -> Iterable[Any]:
        kind = node.kind
        match kind:
            case "key":
                if isinstance(item, dict) and node.value in item:
                    return (item[node.value],)
                message = f'JSON {_TYPES[type(item)]} does not contain key "{node.value}"'
                return self._misshapen(node, SqlState.SQL_JSON_MEMBER_NOT_FOUND, message)
            case ".*":
                message = "jsonpath wildcard member accessor can only be applied to an object"
                if isinstance(item, dict):
                    return item.values()
                return self._misshapen(node, SqlState.SQL_JSON_OBJECT_NOT_FOUND, message)
            case "[*]" | "index" | "size":
                if not (self._lax or isinstance(item, list)):
                    message = "jsonpath array accessor can only be applied to an array"
                    return self._misshapen(node, SqlState.SQL_JSON_ARRAY_NOT_FOUND, message)
                array = item if isinstance(item, list) else [item]
                if kind == "index":
                    return self._elements(node, array, replace(place, last=len(array) - 1))
                return array if kind == "[*]" else (Decimal(len(array)),)
            case ".**":
                return _descendants(item, *node.value)
            case "filter":
                return (item,) if self._test(node.args[1], _Place(item, place.last)) else ()
            case "keyvalue":
                return self._pairs(item)
        return (self._converted(kind, item),)

    def _converted(self, kind: str, item: Any) -> Any:
        if kind == "type":
            return _TYPES[type(item)]
        if kind == "double":
            return _double(item)
        if kind == "datetime":
            raise unsupported("the jsonpath item method .datetime()")
        if isinstance(item, Decimal):
            return item if kind == "plus" else _numeric("-" if kind == "minus" else kind, 1)(item)
        if kind in ("plus", "minus"):
            message = "operand of unary jsonpath operator is not a numeric value"
            raise PathError(SqlState.SQL_JSON_NUMBER_NOT_FOUND, message)
        message = f"jsonpath item method .{kind}() can only be applied to a numeric value"
        raise PathError(SqlState.NON_NUMERIC_SQL_JSON_ITEM, message)

    def _pairs(self, item: Any) -> list[dict[str, Any]]:
        if not isinstance(item, dict):
            message = "jsonpath item method .keyvalue() can only be applied to an object"
            raise PathError(SqlState.SQL_JSON_OBJECT_NOT_FOUND, message)
        number = Decimal(self._objects.setdefault(id(item), (len(self._objects), item))[0])
        return [{"id": number, "key": key, "value": value} for key, value in item.items()]

    def _index(self, node: Node, place: _Place) -> int:
        found = list(self._items(node, place))
        if len(found) != 1 or not isinstance(found[0], Decimal) or found[0].copy_abs() >= 1 << 31:
            raise PathError(
                SqlState.INVALID_SQL_JSON_SUBSCRIPT, "jsonpath array subscript is not a single integer"
            )
        return int(found[0])

    def _elements(self, node: Node, array: list[Any], place: _Place) -> Iterator[Any]:
        for subscript in node.args[1:]:
            ends = [self._index(end, place) for end in subscript.args]
            if not 0 <= ends[0] <= ends[-1] < len(array):
                message = "jsonpath array subscript is out of bounds"
                self._misshapen(node, SqlState.INVALID_SQL_JSON_SUBSCRIPT, message)
            for item in array[max(ends[0], 0) : max(ends[-1] + 1, 0)]:
                self._step()
                yield item

    def _test(self, node: Node, place: _Place) -> bool | None:
        kind, args, _ = node
        if kind in ("&&", "||"):
            decisive = kind == "||"
            if (left := self._test(args[0], place)) is decisive:
                return decisive
            right = self._test(args[1], place)
            return left if right is (not decisive) else right
        if kind in ("!", "is unknown"):
            found = self._test(args[0], place)
            return found is None if kind == "is unknown" else None if found is None else not found
        try:
            if kind == "exists":
                return self._exists(args[0], place)
            return self._some(self._outcomes(node, place))
        except PathError:
            return None

    def _outcomes(self, node: Node, place: _Place) -> Iterable[bool | None]:
        """For each item of the operand, or each pair of the two operands' items."""
        left = list(self._unwrapped(node.args[0], place))
        if node.kind == "like_regex":
            regex = _regex(
                node.value[0], node.value[1], all(text.isascii() for text in left if isinstance(text, str))
            )
            return (regex.occurs_in(text.encode()) if isinstance(text, str) else None for text in left)
        if node.kind == "starts with":
            start = self._leaf(node.args[1], place)
            return (text.startswith(start) if type(text) is type(start) is str else None for text in left)
        return (_compared(node.kind, *pair) for pair in product(left, self._unwrapped(node.args[1], place)))

    def _some(self, outcomes: Iterable[bool | None]) -> bool | None:
        """In lax mode a true outcome wins over an unknown one, and in strict mode it loses."""
        decisive = True if self._lax else None
        answer: bool | None = False
        for outcome in outcomes:
            self._step()
            if outcome is decisive:
                return outcome
            if outcome is not False:
                answer = outcome
        return answer
