"""Rewrites a script so that its sinks, and the chosen sources, are directories of CSV files."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
from psycopg import sql

from tidewell.commands.script import Statement, folded

_KEPT_OPTIONS = ("retention", "history", "state_ttl", "on_error", "max_lag")
_SIGNING = ("print", "blackhole", "debezium-json")
_GROUP = "properties.group.id"


@dataclass(frozen=True)
class Outside:
    """A connector table."""

    statement: Statement
    options: dict[str, str]  # With those that LIKE brings.
    has_key: bool
    is_sink: bool
    directory: Path

    def option(self, name: str) -> str:
        return folded(self.options.get(name, "")).lower()

    @property
    def mode(self) -> str:
        signs = any(self.option(name) in _SIGNING for name in ("connector", "format", "value.format"))
        upserts = self.has_key or self.option("connector") == "upsert-kafka"
        return self.option("changelog.mode") or ("upsert" if upserts else "retract" if signs else "append")

    @property
    def has_columns(self) -> bool:
        tokens = self.statement.tokens
        return tokens.word(self.statement.name_places.stop) == "(" or "like" in tokens.words


def outside_tables(statements: Sequence[Statement], work: Path) -> dict[int, Outside]:
    """By their statements' places."""
    written = set[str]().union(*(each.targets for each in statements))
    found: dict[int, Outside] = {}
    for place, statement in enumerate(statements):
        tokens, known = statement.tokens, {each.statement.name: each for each in found.values()}
        if statement.verb == "alter" and statement.name in known:
            raise click.ClickException(f"line {statement.line}: ALTER of a connector table cannot be mocked")
        if statement.creates not in ("table", "source", "sink"):
            continue
        options, has_key = statement.options, "primary" in tokens.words
        excluded = {tokens.word(at + 1) for at in tokens.places("excluding")}
        for at in tokens.places("like"):
            if (parent := known.get(statement.names[statement.name_at(at + 1)[-1]])) is not None:
                has_key |= parent.has_key and excluded.isdisjoint(("all", "constraints"))
                options = parent.options | options if excluded.isdisjoint(("all", "options")) else options
        if "connector" in options:
            is_filled = any(tokens.word(at) == "as" for at in tokens.outermost(0, len(tokens)))
            is_sink = statement.creates == "sink" or is_filled or statement.name in written
            found[place] = Outside(statement, options, has_key, is_sink, work / str(place))
    return found


def _with(options: dict[str, str]) -> str:
    return f"WITH ({', '.join(f'{sql.quote(name)} = {value}' for name, value in options.items())})"


def _plain_columns(statement: Statement) -> Iterator[tuple[int, int, str]]:
    """METADATA columns become ordinary ones, and LIKE brings no options."""
    tokens = statement.tokens
    for at in tokens.places("metadata"):
        if at > statement.name_places.stop + 2 and tokens.word(at - 1) not in (",", "(", "as", ".", "select"):
            stop = at + 1 + 2 * (tokens.word(at + 1) == "from")
            yield at, stop + (tokens.word(stop) == "virtual"), ""
    for at in tokens.outermost(0, len(tokens)):
        if tokens.word(at) == "like" and "select" not in tokens.words:
            after = statement.name_at(at + 1).stop
            if tokens.word(after) == "(":
                yield tokens.after_group(after) - 1, tokens.after_group(after), "EXCLUDING OPTIONS)"
            else:
                yield after - 1, after, f"{tokens[after - 1].text} (EXCLUDING OPTIONS)"


def _replaced(table: Outside) -> str:
    statement, mode = table.statement, table.mode
    settings = {
        "connector": "filesystem",
        "path": str(table.directory),
        "format": "csv",
        "csv.header": "true",
        "csv.total-row": "keep",
        "csv.field-delimiter": ",",
        "source.monitor-interval": "1 h",  # FLUSH looks at once.
        "changelog.mode": "retract" if table.is_sink and mode == "upsert" else mode,
    }
    options = {name: table.options[name] for name in _KEPT_OPTIONS if name in table.options}
    options |= {name: sql.quote(value) for name, value in settings.items()}
    places = statement.option_places
    if not places:  # Flink has WITH before LIKE.
        places = range(at := statement.tokens.find("like"), at)
    edits = [(places.start, places.stop, _with(options)), *_plain_columns(statement)]
    return statement.edited([*edits, (1, statement.noun_place, "")])  # No longer TEMPORARY.


def _live(table: Outside) -> str:
    """A real source, read without leaving a mark."""
    statement, options = table.statement, dict(table.statement.options)
    if table.option("connector") == "postgres-cdc":
        raise click.ClickException(
            f"{statement.written_name} would make a replication slot upstream: give it a --mock"
        )
    if options.pop(_GROUP, None) is None:
        return statement.text
    if table.option("connector") == "kafka" and table.option("scan.startup.mode") in ("", "group-offsets"):
        options["scan.startup.mode"] = "'earliest-offset'"
    return statement.edited([(statement.option_places.start, statement.option_places.stop, _with(options))])


def rewritten(
    statements: Sequence[Statement], tables: dict[int, Outside], mocked: Collection[str]
) -> list[str]:
    """A text for each statement."""
    streams = {each.statement.name for each in tables.values() if each.statement.is_temporary} & set(mocked)
    texts = []
    for place, statement in enumerate(statements):
        table, text = tables.get(place), statement.text
        if table is not None and (table.is_sink or statement.name in mocked):
            if not table.is_sink and not table.has_columns:
                raise click.ClickException(f"{statement.written_name} declares no columns, so it has no mock")
            table.directory.mkdir()
            text = _replaced(table)
        elif table is not None:
            text = _live(table)
        elif not streams.isdisjoint(statement.names):
            if statement.creates == "view":
                streams.add(statement.name)
            elif statement.verb == "insert" or statement.creates == "table":  # A job, as it would have been.
                text = f"SET tidewell.continuous = on; {text}; RESET tidewell.continuous"
        texts.append(text)
    return texts
