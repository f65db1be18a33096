"""Flink's additions to queries and expressions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pglast.keywords import RESERVED_KEYWORDS, TYPE_FUNC_NAME_KEYWORDS

from ivm.errors import SqlError, SqlState, unsupported

if TYPE_CHECKING:
    from ivm.sql.parsing.dialect import Rewrite

WINDOWS = ("tumble", "hop", "cumulate", "session")
TABLE_ARGUMENT, SYSTEM_TIME = "$table", "$system_time"
BEFORE_SOURCE = ("from", "join", "lateral", ",", "(")
_NO_ALIAS = RESERVED_KEYWORDS | TYPE_FUNC_NAME_KEYWORDS


def table_functions(rewrite: Rewrite) -> None:
    """TABLE(HOP(TABLE t, ..., OFFSET => o)) => HOP("$table"((TABLE t)), ..., "offset" => o)"""
    tokens = rewrite.tokens
    for index in tokens.places("table"):
        if tokens.word(index - 1) in BEFORE_SOURCE and tokens.word(index + 1) == "(":
            opening = index + 3 + 2 * (tokens.word(index + 3) == ".")
            end = tokens.after_group(opening)
            is_query = tokens.word(index + 2) in ("select", "values")
            if tokens.word(opening) == "(" and tokens.word(end) == ")" and not is_query:
                rewrite.replace(index, index + 2)
                rewrite.replace(end, end + 1)
    for index in tokens.places(*WINDOWS):
        if tokens.word(index + 1) != "(":
            continue
        for first, _ in tokens.members(index + 1):
            if tokens.word(first + 1) == "=>":
                if tokens.word(first) in RESERVED_KEYWORDS:
                    rewrite.replace(first, first + 1, f'"{tokens.word(first)}"')
                first += 2
            table_argument(rewrite, first)


def table_argument(rewrite: Rewrite, start: int) -> None:
    """TABLE t PARTITION BY (a, b) => "$table"((TABLE t), a, b). The table may also be a query."""
    tokens = rewrite.tokens
    subject = start + (tokens.word(start) == "table")
    if tokens.word(subject) == "(" and tokens.word(subject + 1) in ("select", "with", "values", "("):
        end, opening, closing = tokens.after_group(subject), "", ""
    elif subject > start and tokens.word(subject) == "(":
        subject += 1
        end, opening, closing = rewrite.expect(rewrite.after_name(subject), ")"), "(TABLE", ""
    elif subject > start or tokens.match(start + 1, "partition by"):
        end, opening, closing = rewrite.after_name(subject), "(TABLE", ")"
    else:
        return
    if subject > start:
        rewrite.replace(start, subject, f'"{TABLE_ARGUMENT}"({opening}')
    elif tokens.match(end, "partition by"):
        rewrite.append(start, f'"{TABLE_ARGUMENT}"({opening}', origin=start)
    else:
        return
    if not tokens.match(end, "partition by"):
        rewrite.append(end, f"{closing})")
    elif tokens.word(end + 2) == "(":
        rewrite.replace(end, end + 3, f"{closing},")
        end = tokens.after_group(end + 2)
    else:
        rewrite.replace(end, end + 2, f"{closing},")
        rewrite.append(end := _after_keys(rewrite, end + 2), ")")
    if tokens.match(end, "order by"):
        raise unsupported("ORDER BY on a TABLE argument", position=tokens[end].start + 1)


def _after_keys(rewrite: Rewrite, first: int) -> int:
    """Without parentheses there is one key, unless what follows them shows where they end."""
    tokens = rewrite.tokens
    end = only = rewrite.after_name(first)
    while tokens.word(end) == "," and tokens.word(end + 2) in (",", ")") and _is_name(tokens.word(end + 1)):
        end += 2
    is_clear = tokens.word(end) == ")" or tokens.word(end + 1) in ("descriptor", "table")
    return end if is_clear or tokens.word(end + 2) == "=>" else only


def _is_name(word: str) -> bool:
    return (word[:1] == '"' or word[:1].isidentifier()) and word not in _NO_ALIAS


def system_time(rewrite: Rewrite) -> None:
    """r FOR SYSTEM_TIME AS OF o.ts AS x => r AS x TABLESAMPLE "$system_time"(o.ts)"""
    tokens = rewrite.tokens
    for index in tokens.places("system_time"):
        if tokens.word(index - 1) != "for":
            continue
        time = rewrite.expect(rewrite.expect(index + 1, "as"), "of")
        end = rewrite.after_name(time)
        if tokens[time].is_string or tokens.word(end).startswith("'") or tokens.word(end) in ("-", "+"):
            hint = "The time must be a column of the join's left side, or PROCTIME()."
            raise unsupported("this FOR SYSTEM_TIME AS OF", hint=hint, position=tokens[time].start + 1)
        if tokens.word(end) == "(":
            end = min(tokens.after_group(end), len(tokens))
        alias = end + (tokens.word(end) == "as")
        if _is_name(tokens.word(alias)):
            after = (
                min(tokens.after_group(alias + 1), len(tokens))
                if tokens.word(alias + 1) == "("
                else alias + 1
            )
            names = " ".join(tokens[at].text for at in range(alias, after))
            rewrite.append(index - 1, f"AS {names}", origin=alias)
            rewrite.replace(end, after, ")")
        else:
            rewrite.append(end, ")")
        rewrite.replace(index - 1, time, f'TABLESAMPLE "{SYSTEM_TIME}"(')


def emit(rewrite: Rewrite) -> None:
    tokens = rewrite.tokens
    for index in tokens.places("emit"):
        if tokens.match(index, "emit on window close"):
            if "subscribe" in tokens.words[:index] and tokens.word(0) not in ("create", "insert", "select"):
                hint, position = "Subscribe to a materialized view of it.", tokens[index].start + 1
                raise unsupported("EMIT ON WINDOW CLOSE in a subscription", hint=hint, position=position)
            is_view = index + 4 == len(tokens) and tokens.find("materialized") < tokens.find("as")
            if not is_view and rewrite.extension.jobs.command not in ("create sink", "create job"):
                message = "EMIT ON WINDOW CLOSE may only end CREATE MATERIALIZED VIEW, SINK or JOB"
                raise SqlError(SqlState.SYNTAX_ERROR, message, position=tokens[index].start + 1)
            rewrite.replace(index, index + 4)
            rewrite.extension.emit_on_close = True


def expressions(rewrite: Rewrite) -> None:
    """TRY_CAST(x AS t) => (try_cast(CAST(x AS t)));  MAP[k, v] => (map(k, v))

    The outer parentheses allow a subscript.
    """
    tokens = rewrite.tokens
    for index in tokens.places("try_cast", "map", "parse_json", "try_parse_json"):
        name, end = tokens.word(index), tokens.after_group(index + 1)
        if end > len(tokens) or tokens.word(index + 1) != ("[" if name == "map" else "("):
            continue
        words = [tokens.word(place) for place in tokens.outermost(index + 2, end - 1)]
        casts = name == "try_cast"
        if "as" in words if casts else "," in words if name == "map" else tokens.word(end) == "[":
            rewrite.replace(index, index + 2, f"({name}(" + "CAST(" * casts)
            rewrite.replace(end - 1, end, "))" + ")" * casts)


def drop_temporary(rewrite: Rewrite) -> None:
    """DROP TEMPORARY TABLE t => DROP TABLE pg_temp.t"""
    tokens = rewrite.tokens
    if tokens.match(0, "drop temporary") and tokens.word(2) in ("table", "view"):
        name = 3 + 2 * tokens.match(3, "if exists")
        if name == len(tokens) - 1:
            rewrite.replace(1, 2)
            rewrite.append(name, "pg_temp.")


def statement_set(rewrite: Rewrite) -> None:
    """A statement set is a transaction, which END commits."""
    if rewrite.tokens.words in (["begin", "statement", "set"], ["execute", "statement", "set", "begin"]):
        rewrite.replace(0, len(rewrite.tokens), "BEGIN")
