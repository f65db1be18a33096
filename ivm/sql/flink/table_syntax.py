"""Flink's additions to CREATE TABLE. Those that hold an expression travel as specially named constraints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ivm.errors import unsupported

if TYPE_CHECKING:
    from ivm.sql.parsing.dialect import Rewrite

WATERMARK, COMMENT, COMPUTED, NOT_ENFORCED = "$watermark", "$comment", "$computed", "$not_enforced"
_STRATEGIES = ("including", "excluding", "overwriting")
_OVERWRITABLE = ("generated", "metadata", "options", "watermarks")
_FEATURES = ("constraints", "distribution", "partitions", *_OVERWRITABLE)


@dataclass(slots=True)
class TableClauses:
    comment: str | None = None
    like: dict[str, str] | None = None  # The strategy for each feature. The first element is then the LIKE.


def create_table(rewrite: Rewrite) -> None:
    tokens = rewrite.tokens
    index = 1 + (tokens.word(1) in ("temporary", "temp"))
    if tokens.word(0) != "create" or tokens.word(index) not in ("table", "source"):
        return
    clauses = rewrite.extension.table = TableClauses()
    opening = end = rewrite.after_name(index + 1 + 3 * tokens.match(index + 1, "if not exists"))
    if tokens.word(opening) == "(":
        for first, stop in tokens.members(opening):
            _element(rewrite, first, stop)
        end = tokens.after_group(opening)
    if _is_comment(rewrite, end):
        clauses.comment = rewrite.atom(end + 1)
        rewrite.replace(end, end := end + 2)
    if (layout := tokens.word(end)) in ("partitioned", "distributed"):
        hint = "One server holds the whole table, so leave the clause out."
        raise unsupported(f"{layout.upper()} BY", hint=hint, position=tokens[end].start + 1)
    if tokens.match(end, "with ("):
        end = tokens.after_group(end + 1)
    if tokens.word(end) == "like":
        _like(rewrite, clauses, opening, end)


def _is_comment(rewrite: Rewrite, index: int) -> bool:
    return rewrite.tokens.word(index) == "comment" and rewrite.tokens.word(index + 1).startswith("'")


def _element(rewrite: Rewrite, first: int, end: int) -> None:
    """WATERMARK FOR ts AS e => CONSTRAINT "$watermark" CHECK (ts = (e))
    c AS e COMMENT 'x' => c "$computed" GENERATED ALWAYS AS (e) STORED CONSTRAINT "$comment" CHECK ('x')
    """
    tokens = rewrite.tokens
    if tokens.match(first, "watermark for"):
        if tokens.word(first + 3) == ".":
            raise unsupported("a WATERMARK on a field", position=tokens[first + 2].start + 1)
        rewrite.atom(first + 2)
        rewrite.replace(first, first + 2, f'CONSTRAINT "{WATERMARK}" CHECK (')
        rewrite.replace(first + 3, rewrite.expect(first + 3, "as"), "= (")
        rewrite.append(end, "))")
        return
    outermost = list(tokens.outermost(first + 1, end))
    comment = next((index for index in outermost[1:] if _is_comment(rewrite, index)), end)
    if comment < end:
        rewrite.replace(comment, comment + 1, f'CONSTRAINT "{COMMENT}" CHECK (')
        rewrite.append(comment + 2, ")")
    if tokens.word(first + 1) == "as":
        rewrite.replace(first + 1, first + 2, f'"{COMPUTED}" GENERATED ALWAYS AS (')
        rewrite.append(comment, ") STORED")


def alter_table(rewrite: Rewrite) -> None:
    """Only CREATE TABLE takes these, so they are refused by name."""
    tokens = rewrite.tokens
    for index in tokens.outermost(3, len(tokens)) if tokens.match(0, "alter table") else ():
        position, is_added = tokens[index].start + 1, tokens.word(index - 1) in ("add", "column", "modify")
        if is_added and tokens.word(index) == "watermark" and tokens.word(index + 1) == "for":
            raise unsupported("a WATERMARK in ALTER TABLE", position=position)
        if is_added and tokens.word(index + 1) == "as":
            hint = "Write its type and GENERATED ALWAYS AS (value) STORED."
            raise unsupported("a computed column in ALTER TABLE", hint=hint, position=position)
        if _is_comment(rewrite, index):
            raise unsupported("COMMENT in ALTER TABLE", hint="Use COMMENT ON COLUMN.", position=position)


def unenforced_key(rewrite: Rewrite) -> None:
    """PRIMARY KEY (a) NOT ENFORCED => PRIMARY KEY (a) WITH ("$not_enforced")"""
    tokens = rewrite.tokens
    for index in tokens.places("primary"):
        end = tokens.after_group(index + 2)
        if tokens.match(index, "primary key (") and tokens.match(end, "not enforced"):
            rewrite.replace(end, end + 2, f'WITH ("{NOT_ENFORCED}")')


def _like(rewrite: Rewrite, clauses: TableClauses, opening: int, like: int) -> None:
    """CREATE TABLE n (a int) LIKE t (EXCLUDING OPTIONS) => CREATE TABLE n (LIKE t, a int)"""
    tokens = rewrite.tokens
    end = named = rewrite.after_name(like + 1)
    strategies = clauses.like = dict.fromkeys(_FEATURES, "including") | {"options": "overwriting"}
    if tokens.word(named) == "(":
        end += 1
        while (strategy := tokens.word(end)) in _STRATEGIES:
            feature = tokens.word(end + 1)
            if feature not in (_OVERWRITABLE if strategy == "overwriting" else ("all", *_FEATURES)):
                raise rewrite.syntax_error(end + 1)
            strategies.update(dict.fromkeys(_FEATURES if feature == "all" else [feature], strategy))
            end += 2 + (tokens.word(end + 2) == ",")
        end = rewrite.expect(end, ")")
    rewrite.replace(like, rewrite.expect(end, "") - 1)
    element = "LIKE " + "".join(tokens[index].text for index in range(like + 1, named))
    if tokens.word(opening) != "(":
        rewrite.append(opening, f"({element})", origin=like + 1)
    else:
        rewrite.append(opening + 1, element + "," * (tokens.word(opening + 1) != ")"), origin=like + 1)
