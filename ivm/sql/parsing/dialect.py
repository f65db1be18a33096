"""Tidewell's additions to PostgreSQL's grammar, as edits that leave a statement PostgreSQL can parse.

A rule looks at one statement's tokens. It edits out what the grammar lacks, and records in the statement's
`Extension` what that meant. A new form is a new function in `_RULES`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ivm.errors import SqlError, SqlState
from ivm.identifiers import always_quoted, quoted
from ivm.secrets import SECRET_MARK
from ivm.sql.flink import interval_syntax, query_syntax, table_syntax, type_syntax
from ivm.sql.limits import MAX_NAME_BYTES
from ivm.sql.parsing import job_syntax, model_syntax, process_syntax
from ivm.sql.parsing.tokens import Edit, Tokens


@dataclass(slots=True)
class Extension:
    """What a statement says beyond its parse tree."""

    subscribe: bool = False  # Its query is to be followed, not run once.
    upsert: bool = False
    key: list[str] | None = None
    times: list[str] = field(
        default_factory=list
    )  # The clauses whose values are in a SELECT, united with it.
    subscription: str | None = None  # The name of one, or for SUBSCRIBE perhaps of a relation.
    acknowledge: bool = False
    create_subscription: bool = False
    if_not_exists: bool = False
    explain_view: bool = False  # EXPLAIN TABLE v stands for EXPLAIN MATERIALIZED VIEW v.
    replace: bool = False
    options: dict[str, str] = field(default_factory=dict)  # Of SUBSCRIBE or FETCH.
    emit_on_close: bool = False
    model: str | None = None  # The verb, if the statement is about a model and not a table.
    jobs: job_syntax.JobClauses = field(default_factory=job_syntax.JobClauses)
    table: table_syntax.TableClauses | None = None  # If CREATE TABLE may use Flink's forms.


@dataclass(slots=True)
class Rewrite:
    tokens: Tokens
    edits: list[Edit] = field(default_factory=list)
    extension: Extension = field(default_factory=Extension)
    long_names: dict[str, str] = field(default_factory=dict)  # By stand-ins, since the parser would cut them.

    def replace(self, first: int, end: int, replacement: str = "") -> None:
        """Replaces the tokens from `first` up to `end`."""
        self.edits.append(Edit(self.tokens[first].start, self.tokens[end - 1].end, f" {replacement} "))

    def append(self, end: int, addition: str, origin: int | None = None) -> None:
        """Adds text after the tokens up to `end`. Errors in it point at the token `origin`."""
        at = self.tokens[end - 1].end
        self.edits.append(Edit(at, at, f" {addition} ", -1 if origin is None else self.tokens[origin].start))

    def syntax_error(self, index: int) -> SqlError:
        if index >= len(self.tokens):
            position = self.tokens[-1].end + 1
            return SqlError(SqlState.SYNTAX_ERROR, "syntax error at end of input", position=position)
        token = self.tokens[index]
        return SqlError(
            SqlState.SYNTAX_ERROR, f'syntax error at or near "{token.text}"', position=token.start + 1
        )

    def expect(self, index: int, word: str) -> int:
        if self.tokens.word(index) != word:
            raise self.syntax_error(index)
        return index + 1

    def atom(self, index: int) -> str:
        """The value of a word, number, quoted name or plain string."""
        word = self.tokens.word(index)
        if word[:1] in ("'", '"'):
            return self.tokens[index].text[1:-1].replace(word[0] * 2, word[0])
        if not word.replace("_", "a").replace(".", "").isalnum():
            raise self.syntax_error(index)
        return word

    def after_name(self, index: int) -> int:
        """The index after a name that may have dots."""
        self.atom(index)
        while self.tokens.word(index + 1) == ".":
            index += 2
            self.atom(index)
        return index + 1

    def name(self, first: int, end: int) -> str:
        return ".".join(self.atom(index) for index in range(first, end, 2))

    def take_options(self, start: int, keyword: str = "with") -> int:
        """Moves `WITH (key [[=] value], ...)` into the extension, and returns the index after it."""
        tokens, options = self.tokens, self.extension.options
        if tokens.word(start) != keyword:
            return start
        index = self.expect(start + 1, "(")
        while True:
            end = self.after_name(index)
            key = self.name(index, end)
            if key in options:
                position = tokens[index].start + 1
                raise SqlError(SqlState.SYNTAX_ERROR, "conflicting or redundant options", position=position)
            options[key] = "true"
            if tokens.word(end) not in (",", ")"):
                end += tokens.word(end) == "="
                secret = job_syntax.secret_name(self, end)
                sign = "-" * (tokens.word(end) == "-")
                options[key] = SECRET_MARK + secret if secret else sign + self.atom(end + len(sign))
                end += 1 + bool(secret or sign)
            if tokens.word(end) == ")":
                self.replace(start, end + 1)
                return end + 1
            index = self.expect(end, ",")

    def quote_name(self, index: int) -> None:
        """Makes one quoted identifier of a dotted name or a string."""
        end = self.after_name(index)
        if end > index + 1 or self.tokens[index].is_string:
            name = self.name(index, end)
            if len(name.encode()) > MAX_NAME_BYTES:
                self.long_names[stand_in := f"$name{index}"] = name
                name = stand_in
            self.replace(index, end, always_quoted(name))


def _explained(tokens: Tokens) -> int:
    """Where the statement proper starts, after any EXPLAIN and its options."""
    if tokens.word(0) != "explain":
        return 0
    index = tokens.after_group(1) if tokens.word(1) == "(" else 1
    while tokens.word(index) in ("analyze", "analyse", "verbose"):
        index += 1
    return index


def _subscribe(rewrite: Rewrite) -> None:
    """SUBSCRIBE TO v WITH (...) => TABLE v
    SUBSCRIBE (query) AFTER a UP TO b => (query) UNION SELECT a, b
    """
    tokens = rewrite.tokens
    if tokens.match(0, "copy ("):
        start, closer = 2, ")"
    else:
        start, closer = tokens.find("for") + 1 if tokens.word(0) == "declare" else _explained(tokens), ""
    if tokens.word(start) != "subscribe":
        return
    rewrite.extension.subscribe = True
    subject = start + 1 + (tokens.word(start + 1) == "to")
    is_query = tokens.word(subject) == "("
    end = tokens.after_group(subject) if is_query else rewrite.after_name(subject)
    rewrite.replace(start, subject, "" if is_query else "TABLE")
    if end == subject + 1:
        rewrite.extension.subscription = rewrite.atom(subject)
    end = rewrite.take_options(_envelope(rewrite, end))
    last = tokens.after_group(1) - 1 if closer else len(tokens) - (tokens.word(len(tokens) - 1) == ";")
    for clause in ("after", "up to"):
        if tokens.match(end, clause):
            times = rewrite.extension.times
            rewrite.replace(end, end + len(clause.split()), "," if times else "UNION SELECT")
            times.append(clause.upper())
            end = min(tokens.find("up", end + 1), last)
    rewrite.expect(end, closer)


def _envelope(rewrite: Rewrite, start: int) -> int:
    """Moves `ENVELOPE UPSERT [(KEY (columns))]` into the extension, and returns the index after it."""
    tokens, extension = rewrite.tokens, rewrite.extension
    if tokens.word(start) != "envelope":
        return start
    end = rewrite.expect(start + 1, "upsert")
    extension.upsert = True
    if tokens.word(end) == "(":
        end = rewrite.expect(rewrite.expect(end + 1, "key"), "(")
        extension.key = [rewrite.atom(end)]
        while tokens.word(end + 1) == ",":
            end += 2
            extension.key.append(rewrite.atom(end))
        end = rewrite.expect(rewrite.expect(end + 1, ")"), ")")
    rewrite.replace(start, end)
    return end


def _named_subscription(rewrite: Rewrite) -> None:
    """CREATE SUBSCRIPTION s FROM v => TABLE v;  ACKNOWLEDGE s UP TO t => SELECT t"""
    tokens, extension = rewrite.tokens, rewrite.extension
    if tokens.match(0, "create subscription"):
        extension.create_subscription, extension.if_not_exists = True, tokens.match(2, "if not exists")
        name = 5 if extension.if_not_exists else 2
        extension.subscription = rewrite.atom(name)
        rewrite.replace(0, relation := rewrite.expect(name + 1, "from"), "TABLE")
        rewrite.expect(rewrite.take_options(rewrite.after_name(relation)), "")
    elif tokens.word(0) == "acknowledge":
        extension.acknowledge, extension.subscription = True, rewrite.atom(1)
        rewrite.replace(0, rewrite.expect(rewrite.expect(2, "up"), "to"), "SELECT")


def _fetch_options(rewrite: Rewrite) -> None:
    """FETCH n c WITH (TIMEOUT = '1s') => FETCH n c"""
    if rewrite.tokens.word(0) == "fetch":
        rewrite.expect(rewrite.take_options(rewrite.tokens.find("with")), "")


def _explain_view(rewrite: Rewrite) -> None:
    """EXPLAIN MATERIALIZED VIEW v => EXPLAIN TABLE v"""
    start = _explained(rewrite.tokens)
    if start and rewrite.tokens.match(start, "materialized view"):
        rewrite.expect(rewrite.after_name(start + 2), "")
        rewrite.replace(start, start + 2, "TABLE")
        rewrite.extension.explain_view = True


def _replace_view(rewrite: Rewrite) -> None:
    """CREATE OR REPLACE MATERIALIZED VIEW => CREATE MATERIALIZED VIEW"""
    start = _explained(rewrite.tokens)
    if rewrite.tokens.match(start, "create or replace materialized view"):
        rewrite.replace(start + 1, start + 3)
        rewrite.extension.replace = True


def _option_keys(rewrite: Rewrite) -> None:
    """WITH ('a.b' = 1, c.d.e = 2) => WITH ("a.b" = 1, "c.d.e" = 2), and likewise SET 'a.b' = 1"""
    tokens = rewrite.tokens
    start = _explained(tokens)
    if tokens.word(start) in ("set", "reset", "show") and (
        tokens.word(start + 1).startswith("'") or tokens.match(start + 1, "table .")
    ):
        rewrite.quote_name(start + 1)
    if tokens.word(start) not in ("create", "alter") or rewrite.extension.options:
        return
    index = min(tokens.find(word, start) for word in ("with", "set", "reset", "as"))
    if tokens.word(index) == "as" or tokens.word(index + 1) != "(":
        return
    for place in range(index + 1, min(tokens.after_group(index + 1), len(tokens))):
        if tokens.word(place) in ("(", ","):
            rewrite.quote_name(place + 1)
        elif secret := job_syntax.secret_name(rewrite, place):
            rewrite.replace(place, place + 2, f"{quoted(job_syntax.SECRET)}.{quoted(secret)}")


_RULES: tuple[Callable[[Rewrite], None], ...] = (
    _subscribe,
    _named_subscription,
    _fetch_options,
    _explain_view,
    _replace_view,
    job_syntax.statements,
    model_syntax.statements,
    model_syntax.predictions,
    _option_keys,
    interval_syntax.units,
    interval_syntax.precisions,
    type_syntax.types,
    table_syntax.create_table,
    job_syntax.metadata_columns,
    table_syntax.alter_table,
    table_syntax.unenforced_key,
    query_syntax.table_functions,
    process_syntax.parameters,
    process_syntax.arguments,
    query_syntax.system_time,
    query_syntax.emit,
    query_syntax.expressions,
    query_syntax.drop_temporary,
    query_syntax.statement_set,
)


def rewrite_statement(tokens: Tokens, *, as_postgres: bool) -> Rewrite:
    """`as_postgres` makes only the one edit that a statement may need although PostgreSQL parses it."""
    rewrite = Rewrite(tokens)
    for rule in (interval_syntax.units,) if as_postgres else _RULES:
        rule(rewrite)
    return rewrite
