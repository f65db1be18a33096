"""jsonpath: its grammar and its printed form, which is also how a value is held."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.types import json, numeric
from ivm.types.base import SPACE, TypeDefinition
from storage.kinds import Kind

LAST_LEVEL = (1 << 32) - 1  # In .**{1 to last}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_LEVELS = (("||",), ("&&",), (*COMPARISONS, "starts with"), ("+", "-"), ("*", "/", "%"), ("plus", "minus"))
_PRIORITY = {kind: level for level, kinds in enumerate(_LEVELS) for kind in kinds}
PREDICATES = frozenset(("||", "&&", "!", "is unknown", "exists", "starts with", "like_regex", *COMPARISONS))
_METHODS = ("type", "size", "double", "ceiling", "floor", "abs", "keyvalue", "datetime")
_LITERALS = {"true": True, "false": False, "null": None}
_MOST_TOKENS, _DEEPEST = 2000, 64

_WORD = r"""[^?%$.\[\]{}()|&!=<>@\#,*:\-+/\\"\s]"""
_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(
    rf"""(?:\s|/\*.*?\*/)*+(
        (?>(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?!{_WORD})
        | \$?{_STRING} | \${_WORD}* | (?![0-9])(?:{_WORD}|\\.)+
        | && | \|\| | [=!<>]= | <> | \*\* | [^0-9"\\] | \Z)""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)
_NUMBER = re.compile(r"\.?[0-9]")
_NAME = re.compile(rf"(?![0-9]){_WORD}|\\", re.ASCII)
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]{1,6})\}|(.))", re.DOTALL)
_CONTROLS = dict(zip("bfnrtv", "\b\f\n\r\t\v", strict=True))


class Node(NamedTuple):
    """An accessor's first argument is what it applies to."""

    kind: str
    args: tuple[Node, ...] = ()
    value: Any = None


class Path(NamedTuple):
    strict: bool
    root: Node


def _syntax_error(problem: str) -> SqlError:
    return SqlError(SqlState.SYNTAX_ERROR, f"{problem} of jsonpath input")


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        if escape[4] and escape[4] not in "xu":
            return _CONTROLS.get(escape[4], escape[4])
        code = -1 if escape[4] else int(escape[1] or escape[2] or escape[3], 16)
        if not 0 <= code <= 0x10FFFF:
            raise _syntax_error(f'invalid escape sequence at or near "{escape[0]}"')
        return chr(code)

    # Reading it as JSON joins surrogate pairs, and refuses lone ones and NUL.
    return json.as_text(json.quote_ascii(_ESCAPE.sub(character, text))) or ""


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens, at = list[str](), 0
        while not self._tokens or self._tokens[-1]:
            token = _TOKEN.match(text, at)
            if token is None:
                raise _syntax_error(f'syntax error at or near "{text[at : at + 20].strip()}"')
            self._tokens.append(token[1])
            at = token.end()
            if len(self._tokens) > _MOST_TOKENS:
                raise SqlError(
                    SqlState.STATEMENT_TOO_COMPLEX, f"jsonpath has more than {_MOST_TOKENS} tokens"
                )
        self._tokens.reverse()
        self._open: list[str] = []  # The brackets, filters and signs that enclose this place.

    def _unexpected(self) -> SqlError:
        token = self._tokens[-1]
        return _syntax_error(f'syntax error at or near "{token}"' if token else "syntax error at end")

    def _takes(self, *words: str) -> str | None:
        return self._tokens.pop().lower() if self._tokens[-1].lower() in words else None

    def _expect(self, word: str) -> None:
        if not self._takes(word):
            raise self._unexpected()

    def _checked(self, node: Node, predicate: bool) -> Node:
        if (node.kind in PREDICATES) != predicate:
            raise self._unexpected()
        return node

    def path(self) -> Path:
        path = Path(self._takes("strict", "lax") == "strict", self._binary(0))
        if self._tokens[-1]:
            raise self._unexpected()
        return path

    def _inside(self, opening: str, level: int = 0) -> Node:
        if len(self._open) == _DEEPEST:
            raise SqlError(
                SqlState.STATEMENT_TOO_COMPLEX, f"jsonpath is nested more than {_DEEPEST} levels deep"
            )
        self._open.append(opening)
        node = self._binary(level)
        self._open.pop()
        return node

    def _parenthesised(self, opening: str = "(") -> Node:
        self._expect("(")
        node = self._inside(opening)
        self._expect(")")
        return node

    def _string(self) -> str:
        if not self._tokens[-1].startswith('"'):
            raise self._unexpected()
        return _unescaped(self._tokens.pop()[1:-1])

    def _binary(self, level: int) -> Node:
        if level == _PRIORITY["minus"]:
            return self._unary()
        node, logical = self._binary(level + 1), level < _PRIORITY["=="]
        if level == _PRIORITY["=="]:
            return self._comparison(node)
        while kind := self._takes(*_LEVELS[level]):
            node = Node(kind, (self._checked(node, logical), self._checked(self._binary(level + 1), logical)))
        return node

    def _comparison(self, left: Node) -> Node:
        kind = self._takes(*COMPARISONS, "<>", "starts", "like_regex")
        if kind is None:
            return left
        self._checked(left, False)
        if kind == "like_regex":
            pattern, flags = self._string(), self._string() if self._takes("flag") else ""
            if flags.strip("ismxq"):
                raise SqlError(SqlState.SYNTAX_ERROR, f'unrecognized flag in LIKE_REGEX predicate: "{flags}"')
            return Node(kind, (left,), (pattern, "".join(flag for flag in "ismxq" if flag in flags)))
        if kind == "starts":
            self._expect("with")
            is_variable = self._tokens[-1].startswith("$") and self._tokens[-1] != "$"
            return Node(
                "starts with", (left, self._primary() if is_variable else Node("literal", (), self._string()))
            )
        return Node(kind.replace("<>", "!="), (left, self._checked(self._binary(_PRIORITY["+"]), False)))

    def _unary(self) -> Node:
        if sign := self._takes("+", "-"):
            operand = self._checked(self._inside(sign, _PRIORITY["minus"]), False)
            if operand.kind == "literal" and isinstance(operand.value, Decimal):
                return operand if sign == "+" else Node("literal", (), operand.value.copy_negate())
            return Node("plus" if sign == "+" else "minus", (operand,))
        if self._takes("!"):
            negated = self._exists() if self._takes("exists") else self._parenthesised()
            return Node("!", (self._checked(negated, True),))
        if self._takes("exists"):
            return self._exists()
        node = self._primary()
        if node.kind in PREDICATES and self._takes("is"):
            self._expect("unknown")
            return Node("is unknown", (node,))
        while mark := self._takes(".", "[", "?"):
            if mark == "?":
                node = Node("filter", (node, self._checked(self._parenthesised("?"), True)))
            else:
                node = self._member(node) if mark == "." else self._subscripts(node)
        return node

    def _exists(self) -> Node:
        return Node("exists", (self._checked(self._parenthesised(), False),))

    def _primary(self) -> Node:
        token = self._tokens[-1]
        if token == "(":
            return self._parenthesised()
        if token.startswith('"'):
            return Node("literal", (), self._string())
        if kind := self._takes("$", "@", "last"):
            if kind == "@" and "?" not in self._open:
                raise SqlError(SqlState.SYNTAX_ERROR, "@ is not allowed in root expressions")
            if kind == "last" and "[" not in self._open:
                raise SqlError(SqlState.SYNTAX_ERROR, "LAST is allowed only in array subscripts")
            return Node(kind)
        if token.startswith("$"):
            name = self._tokens.pop()[1:]
            return Node("variable", (), _unescaped(name[1:-1]) if name[0] == '"' else name)
        if token in _LITERALS:
            return Node("literal", (), _LITERALS[self._tokens.pop()])
        if _NUMBER.match(token):
            return Node("literal", (), numeric.DEFINITIONS[0].parse(self._tokens.pop(), Locale()))
        raise self._unexpected()

    def _level(self) -> int:
        if self._takes("last"):
            return LAST_LEVEL
        if not (self._tokens[-1].isascii() and self._tokens[-1].isdigit() and len(self._tokens[-1]) < 10):
            raise self._unexpected()
        return int(self._tokens.pop())

    def _member(self, source: Node) -> Node:
        if self._takes("*"):
            return Node(".*", (source,))
        if self._takes("**"):
            levels = 0, LAST_LEVEL
            if self._takes("{"):
                levels = (first := self._level()), self._level() if self._takes("to") else first
                self._expect("}")
            return Node(".**", (source,), levels)
        if not _NAME.match(self._tokens[-1]):
            return Node("key", (source,), self._string())
        name = self._tokens.pop()
        if name.lower() in _METHODS and self._takes("("):
            given = self._string() if name.lower() == "datetime" and self._tokens[-1] != ")" else None
            self._expect(")")
            return Node(name.lower(), (source,), given)
        return Node("key", (source,), _unescaped(name))

    def _subscripts(self, source: Node) -> Node:
        if self._takes("*"):
            self._expect("]")
            return Node("[*]", (source,))
        ranges: list[Node] = []
        while not ranges or self._takes(","):
            ends = [self._inside("["), *([self._inside("[")] if self._takes("to") else [])]
            ranges.append(Node("to", tuple(self._checked(end, False) for end in ends)))
        self._expect("]")
        return Node("index", (source, *ranges))


@lru_cache(maxsize=256)
def parsed(text: str) -> Path:
    return _Parser(text).path()


def _operand(node: Node, priority: int) -> str:
    """In parentheses, unless it binds more tightly."""
    binds = _PRIORITY.get(node.kind, len(_LEVELS) if node.kind == "like_regex" else len(_LEVELS) + 1)
    return _shown(node) if binds > priority else f"({_shown(node)})"


def _accessor(node: Node) -> str:
    kind, args, value = node
    match kind:
        case "key":
            return f".{json.quote(value)}"
        case "filter":
            return f"?({_shown(args[1])})"
        case "index":
            return f"[{','.join(' to '.join(map(_shown, each.args)) for each in args[1:])}]"
        case ".**" if value != (0, LAST_LEVEL):
            levels = ("last" if level == LAST_LEVEL else str(level) for level in dict.fromkeys(value))
            return f".**{{{' to '.join(levels)}}}"
    return f".{kind}({'' if value is None else json.quote(value)})" if kind in _METHODS else kind


def _shown(node: Node) -> str:
    kind, args, value = node
    match kind:
        case "literal":
            return json.dump(value)
        case "variable":
            return f"${json.quote(value)}"
        case "$" | "@" | "last":
            return kind
        case "plus" | "minus":
            return ("+" if kind == "plus" else "-") + _operand(args[0], _PRIORITY[kind])
        case "!" | "exists":
            return f"{kind.replace('exists', 'exists ')}({_shown(args[0])})"
        case "is unknown":
            return f"({_shown(args[0])}) {kind}"
        case "like_regex":
            flags = f' flag "{value[1]}"' if value[1] else ""
            return f"{_operand(args[0], len(_LEVELS))} {kind} {json.quote(value[0])}{flags}"
    if kind in _PRIORITY:
        return f" {kind} ".join(_operand(arg, _PRIORITY[kind]) for arg in args)
    source = args[0]
    enclosed = source.kind in PREDICATES or source.kind in _PRIORITY or isinstance(source.value, Decimal)
    return (f"({_shown(source)})" if enclosed else _shown(source)) + _accessor(node)


class JsonPath(TypeDefinition):
    name, sql_name, oid, array_oid = "jsonpath", "jsonpath", 4072, 4073
    size, category, kind, sortable = -1, "U", Kind.TEXT, False

    def parse(self, text: str, locale: Locale) -> str:
        if not text.strip(SPACE):
            raise self.invalid(text)
        strict, root = parsed(text)
        printed = "strict " * strict + _operand(root, len(_LEVELS))
        parsed(printed)  # Printing adds parentheses, which must not take it past the limits.
        return printed

    def format(self, value: str, locale: Locale) -> str:
        return value

    def receive(self, data: bytes) -> str:
        return self.parse(json.versioned(data, self.name), Locale())

    def send(self, value: str) -> bytes:
        return json.VERSION + value.encode()


DEFINITIONS: tuple[TypeDefinition, ...] = (JsonPath(),)
