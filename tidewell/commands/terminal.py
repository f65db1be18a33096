"""Stored text on its way to a terminal, which must show it and not act on it."""

import re

import click
import psycopg

_UNUSUAL = re.compile(r"[^ -\[\]-~]")


def printable(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        return match[0] if match[0].isprintable() and match[0] != "\\" else ascii(match[0])[1:-1]

    return _UNUSUAL.sub(escaped, text)


def failure(error: psycopg.Error) -> click.ClickException:
    said = error.diag
    lines = [said.message_primary, said.message_detail, said.message_hint]
    if said.message_primary is None:
        lines = [line.strip() for line in str(error).splitlines()]
    return click.ClickException("\n".join(map(printable, filter(None, lines))))
