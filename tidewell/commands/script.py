"""A script's statements, known only by their words: the server is what understands them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import click

from ivm.errors import SqlError
from ivm.sql.parsing.parser import parse
from ivm.sql.parsing.tokens import Tokens, split_statements, tokenize
from tidewell.commands.client import described

_PARAMETER = re.compile(r"\$\{([\w.-]+)\}")
_MODIFIERS = ("or", "replace", "temporary", "temp", "local", "global", "unlogged", "unique", "materialized")
_BRACKETS = ("begin", "start transaction", "commit", "end", "execute statement set begin")


def read_script(path: Path, params: Mapping[str, str], *, needs_all: bool = True) -> str:
    """With its parameters put in."""
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise click.ClickException(f"{path}: {error}") from None
    used = dict.fromkeys(_PARAMETER.findall(text))
    if needs_all and (missing := [name for name in used if name not in params]):
        flags = " ".join(f"--param {name}=VALUE" for name in missing)
        raise click.ClickException(f"{path}: no value for ${{{missing[0]}}}. Add {flags}.")
    for name in params.keys() - used:
        click.echo(f"Warning: {path} has no ${{{name}}}.", err=True)
    return _PARAMETER.sub(lambda match: params.get(match[1], "1"), text)


def folded(word: str) -> str:
    return word[1:-1].replace(word[0] * 2, word[0]) if word[:1] in "\"'" and word else word.lower()


@dataclass(frozen=True)
class Statement:
    script: str
    tokens: Tokens

    @property
    def text(self) -> str:
        return self.edited(())

    def edited(self, edits: Iterable[tuple[int, int, str]]) -> str:
        """Each replaces the tokens from its first place up to its second."""
        tokens, pieces = self.tokens, []
        done, end = tokens[0].start, tokens[len(tokens) - 1].end
        for first, stop, text in sorted(edits):
            start = tokens[first].start if first < len(tokens) else end
            pieces += [self.script[done:start], f" {text} "]
            done = tokens[stop - 1].end if stop > first else start
        return "".join([*pieces, self.script[done:end]])

    @property
    def line(self) -> int:
        return self.script.count("\n", 0, self.tokens[0].start) + 1

    @cached_property
    def names(self) -> list[str]:
        """Each token, without what does not matter to SQL."""
        return [folded(self.tokens[at].text) for at in range(len(self.tokens))]

    @property
    def verb(self) -> str:
        return self.tokens.word(0)

    @cached_property
    def noun_place(self) -> int:
        return next(at for at in range(1, len(self.tokens) + 2) if self.tokens.word(at) not in _MODIFIERS)

    @property
    def creates(self) -> str:
        """ "table", "view", "job" and so on, or nothing."""
        return self.tokens.word(self.noun_place) if self.verb == "create" else ""

    @property
    def is_temporary(self) -> bool:
        return bool(self.creates) and not {"temp", "temporary"}.isdisjoint(
            self.tokens.words[: self.noun_place]
        )

    def name_at(self, first: int) -> range:
        """The places of a name that may have a schema."""
        stop = first + 1
        while self.tokens.word(stop) == ".":
            stop += 2
        return range(min(first, len(self.tokens) - 1), min(stop, len(self.tokens)))

    @cached_property
    def name_places(self) -> range:
        """Of what it creates, writes or alters."""
        first = self.noun_place + 1 if self.verb != "update" else 1
        for phrase in ("concurrently", "if not exists", "if exists", "only"):
            first += len(phrase.split()) * self.tokens.match(first, phrase)
        return self.name_at(first)

    @property
    def name(self) -> str:
        return self.names[self.name_places[-1]]

    @property
    def written_name(self) -> str:
        return "".join(self.tokens[at].text for at in self.name_places)

    @property
    def targets(self) -> set[str]:
        """Whatever it may insert into."""
        return {self.names[self.name_at(at + 1)[-1]] for at in self.tokens.places("into", "copy")}

    @cached_property
    def option_places(self) -> range:
        """Of its last WITH (...), or else an empty range at its end."""
        tokens, found = self.tokens, range(len(self.tokens), len(self.tokens))
        for at in tokens.outermost(0, len(tokens)):
            if tokens.match(at, "with ("):
                found = range(at, tokens.after_group(at + 1))
        return found

    @cached_property
    def options(self) -> dict[str, str]:
        """Each value as it is written."""
        found: dict[str, str] = {}
        name, value = "", None
        for at in self.option_places[2:]:
            if (word := self.tokens.word(at)) in (",", ")"):
                found[name.lower()], name, value = (value or "true").strip(), "", None
            elif value is not None:
                value += f" {self.tokens[at].text}"
            elif word == "=":
                value = ""
            else:
                name += self.names[at]
        return found


def statements_of(path: Path, script: str) -> list[Statement]:
    """Without those that begin or end a transaction or a statement set: a script is one anyway."""
    try:
        parse(script)
    except SqlError as error:
        line = f", line {script.count(chr(10), 0, error.position) + 1}" if error.position else ""
        raise click.ClickException(f"{path}{line}: {described(error)}") from None
    statements = [Statement(script, tokens) for tokens in split_statements(tokenize(script))]
    for each in statements:
        if each.verb in ("rollback", "abort", "subscribe"):
            raise click.ClickException(
                f"{path}, line {each.line}: {each.verb.upper()} is not supported in a script"
            )
    return [each for each in statements if not any(each.tokens.match(0, phrase) for phrase in _BRACKETS)]
