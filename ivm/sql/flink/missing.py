"""Flink's forms that Tidewell lacks. A statement that does not parse because of one is refused by name."""

from __future__ import annotations

from bisect import bisect_right

from ivm.errors import SqlError, unsupported
from ivm.sql.parsing.tokens import Tokens

# By how they begin, each with what to do instead.
_STATEMENTS: dict[str, str] = {
    **dict.fromkeys(("alter source", "alter sink"), "Use ALTER TABLE, or ALTER JOB."),
    **dict.fromkeys(
        ("describe", "desc", "show columns"), r"Use psql's \d, or read information_schema.columns."
    ),
    **dict.fromkeys(
        ("show tables", "show views", "show materialized tables"),
        r"Use psql's \d, or read information_schema.tables.",
    ),
    **dict.fromkeys(
        (
            *("show databases", "show catalogs", "show current", "use"),
            *("create catalog", "alter catalog", "drop catalog"),
        ),
        r"There is one database. Use schemas, which psql's \dn lists, and SET search_path.",
    ),
    **dict.fromkeys(
        (
            *("add jar", "remove jar", "show jars"),
            *("load module", "unload module", "show modules", "show full modules"),
        ),
        "Connectors are built in, and functions are written in SQL or Python.",
    ),
    **dict.fromkeys(
        (
            f"{verb} temporary {kind}"
            for verb in ("create", "alter", "drop")
            for kind in ("function", "system function")
        ),
        "Use CREATE FUNCTION, in SQL or Python, and DROP FUNCTION.",
    ),
    **dict.fromkeys(
        (f"{verb} materialized table" for verb in ("create", "create or alter", "alter", "drop")),
        "Use a materialized view, which is always current.",
    ),
    **dict.fromkeys(("replace table", "create or replace table"), "Drop the table and create it anew."),
    **dict.fromkeys(
        ("show user functions", "show functions like", "show functions from", "show procedures"),
        r"Use SHOW FUNCTIONS, or psql's \df.",
    ),
    **dict.fromkeys(("compile plan", "compile and execute plan", "execute plan"), "Use CREATE JOB."),
    **dict.fromkeys(
        (
            f"explain {detail}"
            for detail in ("changelog_mode", "estimated_cost", "json_execution_plan", "plan_advice")
        ),
        "Use EXPLAIN alone.",
    ),
    "explain plan for": "Leave out PLAN FOR.",
    "explain statement set": "Explain each statement by itself.",
    "execute insert": "Leave out EXECUTE.",
    "insert overwrite": "Use TRUNCATE and INSERT, in one transaction.",
    "upsert into": "Use INSERT ... ON CONFLICT, or a primary key that is NOT ENFORCED.",
    "analyze table": "The planner keeps no statistics.",
    "show create": "`tidewell dump` writes every definition.",
    "show partitions": "One server holds the whole table.",
}
# Wherever they stand.
_CLAUSES = {
    "match_recognize (": "MATCH_RECOGNIZE",
    "=> table (": "a TABLE argument of a function outside FROM",
}
_WHOLE_TABLE = "One server holds the whole table, so leave the clause out."
_LAST = "A new column comes last. A view can give another order."
# Their words are valid names too, so the parser must have stopped at the one that is marked. Each has the
# words that its statement starts with, its own words, its name, and what to do instead.
_STOPS: tuple[tuple[str, str, str, str], ...] = (
    *(
        ("", words, "QUALIFY", "Compute the window function in a subquery, and filter that with WHERE.")
        for words in ("^qualify _", "qualify ^_")
    ),
    *(
        ("", words, f"{verb.upper()} NULLS", "Nulls are respected. To skip them, filter in a subquery.")
        for verb in ("ignore", "respect")
        for words in (f"^{verb} nulls", f"{verb} ^nulls")
    ),
    ("", "cross ^apply", "CROSS APPLY", "Use CROSS JOIN LATERAL."),
    ("", "^outer apply", "OUTER APPLY", "Use LEFT JOIN LATERAL ... ON true."),
    ("", "^multiset", "MULTISET", "Use an ARRAY."),
    ("", "multiset [ _ ^,", "MULTISET", "Use an ARRAY."),
    ("", "json_objectagg ( key ^_", "JSON_OBJECTAGG", "Use json_object_agg."),
    ("insert", "^partition (", "INSERT ... PARTITION", _WHOLE_TABLE),
    ("create", "^comment '", "COMMENT in this statement", "Use COMMENT ON."),
    ("create function", "function _ ^as '", "a function that names a class", "Write it in SQL or Python."),
    ("create database", "with ^(", "CREATE DATABASE", "There is one database. Use schemas."),
    ("stop job", "job ^'", "STOP JOB with an id", "Give the job's name. Its state is always kept."),
    ("alter view", "view _ ^as", "ALTER VIEW ... AS", "Use CREATE OR REPLACE VIEW."),
    ("alter table", "^modify _", "ALTER TABLE ... MODIFY", "Use ALTER COLUMN."),
    ("alter table", "add ^(", "ALTER TABLE ... ADD (...)", "Write ADD before each column."),
    ("alter table", "drop ^(", "ALTER TABLE ... DROP (...)", "Write DROP before each column."),
    ("alter table", "drop ^primary key", "ALTER TABLE ... DROP PRIMARY KEY", "Use DROP CONSTRAINT."),
    ("alter table", "add partition ^(", "ALTER TABLE ... ADD PARTITION", _WHOLE_TABLE),
    ("alter table", "drop partition ^(", "ALTER TABLE ... DROP PARTITION", _WHOLE_TABLE),
    ("alter table", "^first", "FIRST in ALTER TABLE", _LAST),
    ("alter table", "^after _", "AFTER in ALTER TABLE", _LAST),
)


def unsupported_statement(phrase: str, position: int | None = None) -> SqlError | None:
    hint = _STATEMENTS.get(phrase)
    return None if hint is None else unsupported(phrase.upper(), hint=hint, position=position)


def unsupported_syntax(tokens: Tokens, error: SqlError) -> SqlError | None:
    """For a statement that does not parse: the streaming SQL in it, if that is the reason."""
    for phrase in _STATEMENTS:
        if tokens.match(0, phrase):
            return unsupported_statement(phrase, tokens[0].start + 1)
    for phrase, construct in _CLAUSES.items():
        for index in tokens.places(phrase.split()[0]):
            if tokens.match(index, phrase):
                return unsupported(construct, position=tokens[index].start + 1)
    if error.position is None:
        return None
    stop = bisect_right(range(len(tokens)), error.position - 1, key=lambda index: tokens[index].end)
    for opening, words, construct, hint in _STOPS:
        start = stop - len(words.partition("^")[0].split())
        if tokens.match(0, opening) and _reads(tokens, start, words.replace("^", "")):
            return unsupported(construct, hint=hint, position=tokens[start].start + 1)
    for index in tokens.places("floor", "ceil", "ceiling") if tokens.word(stop) == "to" else ():
        if tokens.word(index + 1) == "(" and tokens.after_group(index + 1) == stop + 3:
            construct = f"{tokens.word(index).upper()}(time TO unit)"
            return unsupported(construct, hint="Use date_trunc.", position=tokens[index].start + 1)
    return None


def _reads(tokens: Tokens, start: int, words: str) -> bool:
    """`_` stands for any token, and `'` for any string."""
    return all(
        (word := tokens.word(index)) and wanted in ("_", "'" if word[0] == "'" else word)
        for index, wanted in enumerate(words.split(), start)
    )
