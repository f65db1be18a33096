"""The statements on models and ML_PREDICT, as edits that leave what PostgreSQL can parse."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ivm.sql.flink.query_syntax import table_argument

if TYPE_CHECKING:
    from ivm.sql.parsing.dialect import Rewrite

OUTPUT = "$output"


def statements(rewrite: Rewrite) -> None:
    """CREATE MODEL m INPUT (a int) OUTPUT (b int) => CREATE TABLE m (a int, "$output" int, b int)"""
    tokens, extension = rewrite.tokens, rewrite.extension
    verb, index = tokens.word(0), 3 if tokens.match(0, "create or replace") else 1
    temporary = verb == "create" and tokens.word(index) in ("temporary", "temp")
    if verb not in ("create", "alter", "drop") or tokens.word(index + temporary) != "model":
        return
    extension.model, extension.replace = verb, index > 1
    name = index + temporary + 1
    rewrite.replace(1, name, "TEMPORARY TABLE" if temporary else "TABLE")
    if verb == "create":
        input = rewrite.after_name(name + 3 * tokens.match(name, "if not exists"))
        output = _after_columns(rewrite, input, "input")
        rewrite.expect(_after_columns(rewrite, output, "output"), "with")
        rewrite.replace(input, input + 1)
        rewrite.replace(output - 1, output + 2, f', "{OUTPUT}" int,')


def _after_columns(rewrite: Rewrite, start: int, keyword: str) -> int:
    first = rewrite.expect(rewrite.expect(start, keyword), "(")
    rewrite.atom(first)
    return rewrite.tokens.after_group(start + 1)


def predictions(rewrite: Rewrite) -> None:
    """ML_PREDICT(TABLE t, MODEL m, ...) => ML_PREDICT("$table"((TABLE t)), m, ...)"""
    tokens = rewrite.tokens
    for index in tokens.places("ml_predict"):
        for first, end in tokens.members(index + 1):
            first += 2 * (tokens.word(first + 1) == "=>")
            if tokens.word(first) == "model" and first + 1 < end and tokens.word(first + 1) != ".":
                rewrite.replace(first, first + 1)
            else:
                table_argument(rewrite, first)
