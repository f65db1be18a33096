"""COPY and its options."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from ivm.catalog import Relation, RelationKind
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.overloads import plain
from ivm.plan.nodes import Columns
from ivm.sql.bound.rows import CopyFrom, CopyOptions, CopyTo, Select
from ivm.sql.dml.assignments import assign, attribute_position, default_of, duplicate_column
from ivm.sql.names import find_relation
from ivm.sql.options import boolean_option, option_text
from ivm.sql.parsing.tree import Node, bodies, error_at, items, refuse_fields, strings
from ivm.sql.query.selection import Output, Selection
from ivm.sql.query.sources import read_relation
from ivm.sql.scope import Scope

_FORMATS: dict[str, Literal["text", "csv", "binary"]] = {"text": "text", "csv": "csv", "binary": "binary"}
_TEXT_OPTIONS = ("format", "delimiter", "null", "quote", "escape", "encoding")
_COLUMN_OPTIONS = ("force_quote", "force_not_null", "force_null")
_NEWER_OPTIONS = ("default", "on_error", "reject_limit", "log_verbosity")
_CODECS = {
    **{f"latin{number}": f"latin{number}" for number in range(1, 11)},
    **{f"iso8859{part}": f"iso8859-{part}" for part in (*range(1, 11), *range(13, 17))},
    **{
        f"{name}{page}": f"cp{page}" for name in ("win", "windows") for page in (866, 874, *range(1250, 1259))
    },
    "koi8r": "koi8-r",
    "koi8u": "koi8-u",
}
# In text format a backslash before one of these means something else.
_TEXT_ESCAPES = "\\.abcdefghijklmnopqrstuvwxyz0123456789"


def check_copy_form(body: Node) -> None:
    if "filename" in body:
        raise unsupported(
            "COPY with a program" if "is_program" in body else "COPY with a file on the server",
            hint="Use STDIN or STDOUT, as psql's \\copy does.",
        )
    refuse_fields(body, {"whereClause": "COPY FROM ... WHERE"})


def copy_relation(body: Node, scope: Scope) -> CopyFrom | CopyTo:
    binder = scope.binder
    relation = find_relation(binder, body["relation"], positioned=False, to_read="is_from" not in body)
    option = _given(body).get("restore")
    restores = option is not None and boolean_option("restore", option_text(option))
    positions = _positions(relation, strings(body.get("attlist")), restores)
    attributes = [relation.attributes[position] for position in positions]
    if "is_from" not in body:
        whole = read_relation(binder, relation)
        outputs = [
            Output(relation.attributes[position].name, whole.columns[position]) for position in positions
        ]
        query = Selection(whole.plan, outputs, whole.order).finish(binder)
        return CopyTo(Select(query), copy_options(body, query.columns, relation))
    if relation.kind is not RelationKind.TABLE:
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'cannot copy to {relation.kind} "{relation.name}"')
    columns = tuple(binder.ids.new(each.name, plain(each.type)) for each in attributes)
    given = dict(zip(positions, columns, strict=True))
    row = tuple(
        assign(binder, given[position], attribute) if position in given else default_of(attribute)
        for position, attribute in enumerate(relation.attributes)
    )
    return CopyFrom(relation.id, columns, row, copy_options(body, columns, relation), restores)


def _positions(relation: Relation, names: Sequence[str], restores: bool = False) -> Sequence[int]:
    positions: dict[int, None] = {}
    for name in names:
        position = attribute_position(relation, name)
        if position in positions:
            raise duplicate_column(name)
        if relation.attributes[position].generated and not (
            restores and relation.attributes[position].computed
        ):
            detail = "Generated columns cannot be used in COPY."
            raise SqlError(
                SqlState.INVALID_COLUMN_REFERENCE, f'column "{name}" is a generated column', detail=detail
            )
        positions[position] = None
    return list(positions) or [
        at for at, attribute in enumerate(relation.attributes) if not attribute.generated
    ]


def _given(body: Node) -> dict[str, Node]:
    given = {}
    for option in bodies(body.get("options")):
        name, location = option["defname"], option.get("location")
        if name in _NEWER_OPTIONS:
            raise unsupported(f"COPY option {name.upper()}", position=location)
        if name not in (*_TEXT_OPTIONS, *_COLUMN_OPTIONS, "header", "freeze", "restore"):
            raise error_at(location, SqlState.SYNTAX_ERROR, f'option "{name}" not recognized')
        if name in given:
            raise error_at(location, SqlState.SYNTAX_ERROR, "conflicting or redundant options")
        if name in _TEXT_OPTIONS and "arg" not in option:
            raise SqlError(SqlState.SYNTAX_ERROR, f"{name} requires a parameter")
        given[name] = option
    return given


def copy_options(body: Node, columns: Columns, relation: Relation | None = None) -> CopyOptions:
    given, reading = _given(body), "is_from" in body
    texts = {name: option_text(given[name]) for name in _TEXT_OPTIONS if name in given}
    format = _FORMATS.get(texts.get("format", "text"))
    if format is None:
        message = f'COPY format "{texts["format"]}" not recognized'
        raise error_at(given["format"], SqlState.INVALID_PARAMETER_VALUE, message)
    if "freeze" in given:  # Rows are never in need of freezing, so either value holds.
        boolean_option("freeze", option_text(given["freeze"]))
    quote = texts.get("quote", '"')
    force_quote, force_not_null, force_null = (
        _chosen(given.get(name), columns, relation) for name in _COLUMN_OPTIONS
    )
    options = CopyOptions(
        format,
        texts.get("delimiter", "," if format == "csv" else "\t"),
        texts.get("null", "" if format == "csv" else "\\N"),
        _header(given.get("header"), reading),
        quote,
        texts.get("escape", quote),
        force_quote,
        force_not_null,
        force_null,
        codec=_codec(texts.get("encoding", "utf8"), reading and format != "binary"),
    )
    _check(options, given, reading)
    return options


def _codec(encoding: str, reads_text: bool) -> str | None:
    name = encoding.lower().replace("-", "").replace("_", "")
    if name in ("utf8", "unicode"):
        return None
    if name not in _CODECS or not reads_text:
        raise unsupported(f'COPY encoding "{encoding}"')
    return _CODECS[name]


def _header(option: Node | None, reading: bool) -> Literal["none", "present", "match"]:
    text = option_text(option).lower() if option else "false"
    if text == "match":
        if not reading:
            raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, 'cannot use "match" with HEADER in COPY TO')
        return "match"
    try:
        return "present" if boolean_option("header", text) else "none"
    except SqlError:
        raise SqlError(SqlState.SYNTAX_ERROR, 'header requires a Boolean value or "match"') from None


def _chosen(option: Node | None, columns: Columns, relation: Relation | None) -> frozenset[int]:
    if option is None:
        return frozenset()
    if "A_Star" in option.get("arg", ()):
        return frozenset(range(len(columns)))
    if "List" not in option.get("arg", ()):
        message = f'argument to option "{option["defname"]}" must be a list of column names'
        raise error_at(option, SqlState.INVALID_PARAMETER_VALUE, message)
    names, copied = strings(items(option["arg"])), [column.name for column in columns]
    if relation is not None:
        _positions(relation, names)
    for name in names:
        if name not in copied and relation is None:
            raise SqlError(SqlState.UNDEFINED_COLUMN, f'column "{name}" does not exist')
        if name not in copied:
            message = f'{option["defname"].upper()} column "{name}" not referenced by COPY'
            raise SqlError(SqlState.INVALID_COLUMN_REFERENCE, message)
    return frozenset(map(copied.index, names))


def _check(options: CopyOptions, given: dict[str, Node], reading: bool) -> None:
    csv, binary = options.format == "csv", options.format == "binary"
    delimiter, null, quote = options.delimiter, options.null, options.quote
    syntax, invalid, refused = (
        SqlState.SYNTAX_ERROR,
        SqlState.INVALID_PARAMETER_VALUE,
        SqlState.FEATURE_NOT_SUPPORTED,
    )
    faults = (
        (binary and "delimiter" in given, syntax, "cannot specify DELIMITER in BINARY mode"),
        (binary and "null" in given, syntax, "cannot specify NULL in BINARY mode"),
        (len(delimiter.encode()) != 1, refused, "COPY delimiter must be a single one-byte character"),
        (delimiter in "\r\n", invalid, "COPY delimiter cannot be newline or carriage return"),
        (
            "\r" in null or "\n" in null,
            invalid,
            "COPY null representation cannot use newline or carriage return",
        ),
        (not csv and delimiter in _TEXT_ESCAPES, invalid, f'COPY delimiter cannot be "{delimiter}"'),
        (binary and options.header != "none", refused, "cannot specify HEADER in BINARY mode"),
        (not csv and "quote" in given, refused, "COPY quote available only in CSV mode"),
        (len(quote.encode()) != 1, refused, "COPY quote must be a single one-byte character"),
        (csv and delimiter == quote, invalid, "COPY delimiter and quote must be different"),
        (not csv and "escape" in given, refused, "COPY escape available only in CSV mode"),
        (len(options.escape.encode()) != 1, refused, "COPY escape must be a single one-byte character"),
        (not csv and "force_quote" in given, refused, "COPY force quote available only in CSV mode"),
        (reading and "force_quote" in given, refused, "COPY force quote only available using COPY TO"),
        (not csv and "force_not_null" in given, refused, "COPY force not null available only in CSV mode"),
        (
            not reading and "force_not_null" in given,
            refused,
            "COPY force not null only available using COPY FROM",
        ),
        (not csv and "force_null" in given, refused, "COPY force null available only in CSV mode"),
        (not reading and "force_null" in given, refused, "COPY force null only available using COPY FROM"),
        (not reading and "restore" in given, refused, "COPY restore only available using COPY FROM"),
        (delimiter in null, refused, "COPY delimiter must not appear in the NULL specification"),
        (csv and quote in null, refused, "CSV quote character must not appear in the NULL specification"),
    )
    for failed, state, message in faults:
        if failed:
            raise SqlError(state, message)
