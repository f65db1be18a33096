"""Names as SQL spells them."""

import re

from ivm.errors import SqlError, SqlState
from ivm.types.strings import as_name, ascii_lower

# The words that cannot be a bare name everywhere.
_KEYWORDS = frozenset(
    """
    all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean
    both case cast char character check coalesce collate collation column concurrently constraint create
    cross current_catalog current_date current_role current_schema current_time current_timestamp
    current_user dec decimal default deferrable desc distinct do else end except exists extract false fetch
    float for foreign freeze from full grant greatest group grouping having ilike in initially inner inout
    int integer intersect interval into is isnull join lateral leading least left like limit localtime
    localtimestamp national natural nchar none normalize not notnull null nullif numeric offset on only or
    order out outer overlaps overlay placing position precision primary real references returning right row
    select session_user setof similar smallint some substring symmetric table tablesample then time
    timestamp to trailing treat trim true union unique user using values varchar variadic verbose when
    where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi
    xmlroot xmlserialize xmltable
    """.split()  # noqa: SIM905
)
_BARE_NAME = re.compile(r"[a-z_][a-z0-9_]*")
_PART = re.compile(r'\s*+(?:"((?:[^"]|"")++)"|([^\s."]++))\s*+(\.|\Z)')


def quoted(name: str) -> str:
    """In quotes only if it needs them."""
    bare = _BARE_NAME.fullmatch(name) and name not in _KEYWORDS
    return name if bare else always_quoted(name)


def always_quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quoted_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def dotted_parts(text: str) -> list[str]:
    """Of a qualified name that was given as a string: 'Sales."Q1"' has sales and Q1."""
    parts, at = [], 0
    while part := _PART.match(text, at):
        parts.append(as_name(part[1].replace('""', '"') if part[1] else ascii_lower(part[2])))
        if not part[3]:
            return parts
        at = part.end()
    raise SqlError(SqlState.INVALID_NAME, "invalid name syntax")
