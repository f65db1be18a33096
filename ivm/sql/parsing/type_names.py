"""A type's name by itself, as regtype reads it."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import msgspec
from pglast.parser import ParseError, parse_sql_json

from ivm.errors import SqlError, SqlState
from ivm.sql.limits import too_deep
from ivm.sql.parsing.tree import Node, bare_name, integer_of, literal_text, strings

# The grammar takes exactly one type between these.
_BEFORE, _AFTER = "COMMENT ON TYPE ", "\nIS NULL"


class TypeName(NamedTuple):
    parts: tuple[str, ...]
    modifiers: tuple[int, ...]
    is_array: bool


@lru_cache(maxsize=256)
def parse_type_name(text: str) -> TypeName:
    invalid = SqlError(SqlState.SYNTAX_ERROR, f'invalid type name "{text}"')
    if not text.strip():
        raise invalid
    try:
        first, *others = msgspec.json.decode(parse_sql_json(_BEFORE + text + _AFTER))["stmts"]
    except ParseError as failure:
        message = str(failure.args[0]).replace(_AFTER, "").replace('at or near "IS"', "at end of input")
        is_value = message.startswith("precision for type float")
        raise SqlError(
            SqlState.INVALID_PARAMETER_VALUE if is_value else SqlState.SYNTAX_ERROR, message
        ) from None
    except RecursionError:
        raise too_deep() from None
    except UnicodeError:
        raise invalid from None
    body = first["stmt"]["CommentStmt"]["object"]["TypeName"]
    if others or "setof" in body:
        raise invalid
    modifiers = tuple(map(type_modifier, body.get("typmods", ())))
    return TypeName(tuple(strings(body["names"])), modifiers, "arrayBounds" in body)


def type_modifier(node: Node) -> int:
    value = integer_of(node)
    if value is not None:
        return value
    text = literal_text(node["A_Const"]) if "A_Const" in node else bare_name(node)
    if text is None:
        raise SqlError(SqlState.SYNTAX_ERROR, "type modifiers must be simple constants or identifiers")
    if not text.isdecimal() or len(text) > 9:
        raise SqlError(
            SqlState.INVALID_TEXT_REPRESENTATION, f'invalid input syntax for type integer: "{text}"'
        )
    return int(text)
