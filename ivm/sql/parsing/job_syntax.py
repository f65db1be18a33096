"""The statements on sources, sinks and jobs, as edits that leave statements on tables."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ivm.sql.parsing.dialect import Rewrite

SECRET = "$secret"


class Metadata(NamedTuple):
    key: str
    virtual: bool


@dataclass(slots=True)
class JobClauses:
    command: str | None = None  # "create sink"
    job: str = ""  # The name after CREATE JOB.
    metadata: dict[str, Metadata] = field(default_factory=dict)  # By column.


def statements(rewrite: Rewrite) -> None:
    """STOP JOB j => DROP TABLE j, and so on. The command says what was meant."""
    tokens, clauses = rewrite.tokens, rewrite.extension.jobs
    verb, index = tokens.word(0), 1 + (tokens.word(1) in ("temporary", "temp"))
    command = f"{verb} {tokens.word(index)}"
    if tokens.words == ["flush"]:
        command = verb
        rewrite.replace(0, 1, "SELECT")
    elif command in ("drop source", "drop sink", "drop job", "stop job", "start job"):
        rewrite.replace(0, index + 1, "DROP TABLE")
    elif command == "alter job":
        rewrite.replace(0, index + 1, "DROP TABLE")
        rewrite.expect(options := rewrite.after_name(index + 1), "set")
        rewrite.expect(rewrite.take_options(options, "set"), "")
    elif command == "create source":
        rewrite.replace(index, index + 1, "TABLE")
        if tokens.word(end := rewrite.after_name(_after_condition(rewrite, index + 1))) == "with":
            rewrite.append(end, "()")
    elif command == "create sink":
        _create_sink(rewrite, index)
    elif command == "create job" and index == 1:
        rewrite.extension.if_not_exists = tokens.match(2, "if not exists")
        clauses.job = rewrite.atom(name := _after_condition(rewrite, 2))
        rewrite.replace(0, name + 1)
        insert = rewrite.expect(rewrite.take_options(name + 1), "as")
        rewrite.expect(insert, "with" if tokens.word(insert) == "with" else "insert")
        rewrite.replace(insert - 1, insert)
    else:
        return
    clauses.command = command


def _after_condition(rewrite: Rewrite, index: int) -> int:
    return index + 3 * rewrite.tokens.match(index, "if not exists")


def _create_sink(rewrite: Rewrite, sink: int) -> None:
    """CREATE SINK k FROM v WITH (...) => CREATE TABLE k AS TABLE v"""
    tokens = rewrite.tokens
    rewrite.replace(sink, sink + 1, "TABLE")
    start = rewrite.after_name(_after_condition(rewrite, sink + 1))
    if tokens.word(start) == "from":
        rewrite.replace(start, start + 1, "AS TABLE")
        options = rewrite.after_name(start + 1)
    else:
        outermost = tokens.outermost(rewrite.expect(start, "as"), len(tokens))
        options = max((at for at in outermost if tokens.match(at, "with (")), default=len(tokens))
    rewrite.expect(options, "with")
    if not tokens.match(end := rewrite.take_options(options), "emit on window close"):
        rewrite.expect(end, "")


def metadata_columns(rewrite: Rewrite) -> None:
    """c bigint METADATA [FROM 'key'] [VIRTUAL] => c bigint"""
    tokens, opening = rewrite.tokens, min(rewrite.tokens.places("("), default=0)
    if rewrite.extension.table is None or "metadata" not in tokens.words or opening > tokens.find("with"):
        return
    first = depth = 0
    for part, end in tokens.members(opening) if opening < tokens.find("as") else ():
        first = first if depth else part  # A comma within MAP<k, v> ends no column.
        words = [] if tokens.word(first + 1) == "as" else list(tokens.outermost(max(part, first + 2), end))
        depth += sum(
            tokens.word(at).count("<") - tokens.word(at).count(">")
            for at in words
            if not tokens[at].is_string
        )
        if (start := next((at for at in words if tokens.word(at) == "metadata"), None)) is None or depth:
            continue
        key, after = rewrite.atom(first), start + 1
        if tokens.word(after) == "from":
            key, after = rewrite.atom(after + 1), after + 2
        virtual = tokens.word(after) == "virtual"
        rewrite.extension.jobs.metadata[rewrite.atom(first)] = Metadata(key, virtual)
        rewrite.replace(start, after + virtual)


def secret_name(rewrite: Rewrite, index: int) -> str | None:
    """If `= SECRET name` has its second word here, in a list of options."""
    tokens = rewrite.tokens
    is_secret = tokens.match(index - 1, "= secret") and tokens.word(index + 2) in (",", ")")
    return rewrite.atom(index + 1) if is_secret else None
