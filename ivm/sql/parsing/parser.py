"""SQL text to one parse tree for each statement."""

from __future__ import annotations

import re
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
from pglast.parser import ParseError, parse_sql_json

from ivm.errors import SqlError, SqlState
from ivm.sql.flink import hints
from ivm.sql.flink.interval_syntax import may_have_units
from ivm.sql.flink.missing import unsupported_syntax
from ivm.sql.limits import MAX_STATEMENT_CHARACTERS, too_deep
from ivm.sql.parsing.dialect import Extension, Rewrite, rewrite_statement
from ivm.sql.parsing.literal_rows import LiteralRows, find_literal_rows
from ivm.sql.parsing.tokens import Source, Tokens, split_statements, tokenize
from ivm.sql.parsing.tree import Node, descendants, start_of, unwrap
from storage.memory import afford

_decode = msgspec.json.Decoder().decode
_PLAIN = Extension()
_ENDINGS = ("TRANS_STMT_COMMIT", "TRANS_STMT_ROLLBACK", "TRANS_STMT_ROLLBACK_TO")

# The parser reports no SQLSTATE. These are the grammar's errors that are not syntax errors.
_STATES = {
    "frame start": SqlState.WINDOWING_ERROR,
    "frame end": SqlState.WINDOWING_ERROR,
    "invalid byte sequence": SqlState.CHARACTER_NOT_IN_REPERTOIRE,
    "precision for type float": SqlState.INVALID_PARAMETER_VALUE,
    "UNIQUE predicate": SqlState.FEATURE_NOT_SUPPORTED,
    "MATCH PARTIAL": SqlState.FEATURE_NOT_SUPPORTED,
}


_LONG_TEXT = 16 << 10
_NO_NODES = re.compile(r"'[^']*+'|\$\$.*?\$\$|\s++", re.DOTALL)
_TREE_BYTES_PER_CHARACTER = 200


@dataclass(slots=True)
class Parsed:
    kind: str
    body: Node
    source: Source
    location: int
    length: int | None  # In bytes. None if it runs to the end.
    extension: Extension

    @property
    def ends_transaction(self) -> bool:
        return self.kind == "TransactionStmt" and self.body["kind"] in _ENDINGS

    @property
    def text(self) -> str:
        """As the client wrote it."""
        end = None if self.length is None else self.source.locate(self.location + self.length)
        return self.source.original[self.source.locate(self.location) : end]

    def placed(self, error: SqlError) -> SqlError:
        """The error, its location in the tree turned into a position in the client's text."""
        if error.position is not None:
            error.position = self.source.locate(error.position) + 1 if error.position >= 0 else None
        return error


def parse(text: str) -> list[Parsed]:
    if len(text) > MAX_STATEMENT_CHARACTERS:
        raise SqlError(
            SqlState.PROGRAM_LIMIT_EXCEEDED, f"SQL text is longer than {MAX_STATEMENT_CHARACTERS} characters"
        )
    if "\0" in text:
        raise SqlError(
            SqlState.CHARACTER_NOT_IN_REPERTOIRE, 'invalid byte sequence for encoding "UTF8": 0x00'
        )
    if may_have_units(text) or hints.OPENING in text:
        with suppress(ParseError):
            return _parse_dialect(text)
    source = Source(text)
    try:
        return _parse_around_rows(source) or _parse(source)
    except ParseError as failure:
        # The rest of the dialect is a syntax error to PostgreSQL, so other text is never scanned twice.
        error = _error(failure, source)
    if error.state is SqlState.SYNTAX_ERROR:
        with suppress(ParseError):
            return _parse_dialect(text)
    raise error


def _parse(source: Source) -> list[Parsed]:
    if len(source.edited) > _LONG_TEXT:
        code = len(_NO_NODES.sub("", source.edited))
        afford(_TREE_BYTES_PER_CHARACTER * code + 4 * len(source.edited), "the tree of so long a statement")
    try:
        tree = _decode(parse_sql_json(source.edited))
    except RecursionError:
        raise too_deep() from None
    except UnicodeError:
        raise SqlError(
            SqlState.CHARACTER_NOT_IN_REPERTOIRE, 'invalid byte sequence for encoding "UTF8"'
        ) from None
    return [
        Parsed(*unwrap(each["stmt"]), source, each.get("stmt_location", 0), each.get("stmt_len"), _PLAIN)
        for each in tree.get("stmts", ())
    ]


def _parse_around_rows(source: Source) -> list[Parsed] | None:
    """A VALUES node that holds only its first row has all of them under "literalRows"."""
    rows = find_literal_rows(source.edited)
    try:
        statements = rows and _parse(Source(rows.blanked))
    except ParseError:
        return None
    if not rows or not statements:
        return None
    select = _inserted_query(statements[0])
    match select:
        case {"valuesLists": [row], "limitOption": _, "op": _, **others} if not others:
            if start_of(row) == rows.first:
                select["literalRows"] = rows
                return [replace(each, source=source) for each in statements]
    return None


def parse_rows(rows: LiteralRows) -> Node:
    """The VALUES node, with every row in its tree."""
    return _inserted_query(_parse(Source(rows.text))[0])


def _inserted_query(statement: Parsed) -> Node:
    select: Node = statement.body.get("selectStmt", {}).get("SelectStmt", {})
    return select


def _parse_dialect(text: str) -> list[Parsed]:
    """Each statement by itself, so that none pays for another's edits. Raises the scanner's ParseError."""
    return [_parse_statement(text, tokens) for tokens in split_statements(tokenize(text))]


def _parse_statement(text: str, tokens: Tokens, *, as_postgres: bool = True) -> Parsed:
    """What PostgreSQL can parse keeps its meaning, whatever stands around it."""
    rewrite = rewrite_statement(tokens, as_postgres=as_postgres)
    source = Source(text, rewrite.edits, tokens[0].start, tokens.end)
    try:
        (statement,) = _parse(source)
    except ParseError as failure:
        error = _error(failure, source)
        if as_postgres and error.state is SqlState.SYNTAX_ERROR:
            return _parse_statement(text, tokens, as_postgres=False)
        raise unsupported_syntax(tokens, error) or _as_written(error, tokens) from None
    statement.extension = rewrite.extension
    for node in descendants(statement.body) if rewrite.long_names else ():
        for field in ("name", "defname"):
            if isinstance(name := node.get(field), str):
                node[field] = rewrite.long_names.get(name, name)
    hints.attach_hints(statement.body, tokens, source)
    return statement


def _as_written(error: SqlError, tokens: Tokens) -> SqlError:
    """The parser may have stopped at a word that an edit supplied."""
    if error.position is None or not error.message.startswith("syntax error at or near"):
        return error
    index = bisect_right(range(len(tokens)), error.position - 1, key=lambda index: tokens[index].end)
    if index == len(tokens) and tokens.end is not None:
        return error
    return Rewrite(tokens).syntax_error(index)


def _error(failure: ParseError, source: Source) -> SqlError:
    message, offset = str(failure.args[0]), (*failure.args, None)[1]
    if message.startswith(("stack depth limit exceeded", "memory exhausted")):
        return too_deep()
    if message.endswith("at end of input"):
        offset = len(source.edited)
    state = next((state for start, state in _STATES.items() if message.startswith(start)), None)
    position = None if offset is None else source.original_offset(offset) + 1
    return SqlError(state or SqlState.SYNTAX_ERROR, message, position=position)
