"""Keeps a view's text true when a relation that it reads changes its name or schema."""

from __future__ import annotations

from ivm.identifiers import quoted
from ivm.sql.parser import parse
from ivm.sql.tokens import tokenize
from ivm.sql.tree import descendants, relation_references


def respelled(sql: str, old: tuple[str, str], new: tuple[str, str]) -> str:
    """Each is a schema and a name. The former name stays on as an alias, for the sake of `name.column`."""
    (parsed,), tokens = parse(sql), tokenize(sql)
    places = {token.start: place for place, token in enumerate(tokens)}
    every = (each["RangeVar"] for each in descendants(parsed.body) if "RangeVar" in each)
    mentions = [
        *relation_references(parsed.body),
        *(each for each in every if each.get("schemaname") == old[0]),
    ]
    for mention in sorted(mentions, key=lambda each: -each["location"]):
        first = places.get(parsed.source.locate(mention["location"]))
        if mention["relname"] != old[1] or first is None:
            continue
        last = first + 2 * len(mention.keys() & {"schemaname", "catalogname"})
        text = ".".join(map(quoted, new if last > first or new[0] != old[0] else new[1:]))
        if "alias" not in mention and new[1] != old[1] and tokens[first - 1].word != "table":
            text += f" {quoted(old[1])}"
        sql = sql[: tokens[first].start] + text + sql[tokens[last].end :]
    return sql
