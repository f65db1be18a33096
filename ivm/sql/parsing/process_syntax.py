"""TABLE parameters in a function's signature, and TABLE arguments in its calls."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pglast.keywords import COL_NAME_KEYWORDS, RESERVED_KEYWORDS, TYPE_FUNC_NAME_KEYWORDS

from ivm.sql.flink.query_syntax import BEFORE_SOURCE, TABLE_ARGUMENT, WINDOWS, table_argument
from ivm.sql.parsing.tokens import Tokens

if TYPE_CHECKING:
    from ivm.sql.parsing.dialect import Rewrite

ON_TIME, UPDATING_TABLE = "on_time", "$table with retractions"
_NO_PARAMETER = RESERVED_KEYWORDS | COL_NAME_KEYWORDS
# What can stand before a parenthesis in FROM without being a user's function.
_NO_FUNCTION = _NO_PARAMETER | TYPE_FUNC_NAME_KEYWORDS | {"subscribe", "ml_predict", *WINDOWS}
_ON_FUNCTIONS = ("create", "alter", "drop", "comment", "grant", "revoke")


def parameters(rewrite: Rewrite) -> None:
    """FUNCTION f(order TABLE, n int) => FUNCTION f("order" "$table", n int)"""
    tokens = rewrite.tokens
    if tokens.word(0) not in _ON_FUNCTIONS:
        return
    start = min(tokens.find("function"), tokens.find("routine"))
    for opening in tokens.outermost(start, tokens.find("returns", start)):
        members = tokens.members(opening)
        tables = [
            (at, end) for first, end in members for at in range(first, end) if _is_table(tokens, at, end)
        ]
        for at, end in tables:
            rewrite.replace(at, end, f'"{TABLE_ARGUMENT if end == at + 1 else UPDATING_TABLE}"')
        for first, end in members if tables else ():
            word = tokens.word(first)
            is_name = word in RESERVED_KEYWORDS - {"in", "variadic"} or (first + 1, end) in tables
            if is_name and word in _NO_PARAMETER and (first, end) not in tables:
                rewrite.replace(first, first + 1, f'"{word}"')


def _is_table(tokens: Tokens, at: int, end: int) -> bool:
    return tokens.word(at) == "table" and tokens.words[at + 1 : end] in ([], ["with", "retractions"])


def arguments(rewrite: Rewrite) -> None:
    """FROM f(order => TABLE(t) PARTITION BY k) => FROM f("order" => "$table"((TABLE t), k))"""
    tokens = rewrite.tokens
    for opening in tokens.places("("):
        name = opening - 1
        word, is_qualified = tokens.word(name), tokens.word(name - 1) == "."
        while tokens.word(name - 1) == ".":
            name -= 2
        is_call = (word[:1] == '"' or word[:1].isidentifier()) and (is_qualified or word not in _NO_FUNCTION)
        if not is_call or tokens.word(name - 1) not in BEFORE_SOURCE:
            continue
        for first, _ in tokens.members(opening):
            if tokens.word(first + 1) == "=>":
                if tokens.word(first) in _NO_PARAMETER:
                    rewrite.replace(first, first + 1, f'"{tokens.word(first)}"')
                first += 2
            table_argument(rewrite, first)
