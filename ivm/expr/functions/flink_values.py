"""TRY_CAST, JSON_VALUE, variants and the entries of maps."""

from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Environment, Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.evaluate_arrays import physical_values, try_vector, working_values
from ivm.expr.flink import family, internal, json_paths
from ivm.expr.functions.casts import by_locale
from ivm.expr.functions.json_access import extraction
from ivm.expr.functions.records import cast_steps, converted
from ivm.expr.functions.vectors import with_constants
from ivm.expr.implementation import Implementation, Volatility
from ivm.types import JSON, JSONB, SqlType, definition, json
from ivm.types.json_input import read_value
from ivm.types.maps import Map
from storage.kernel.columns import to_array

# Text that surely converts, so that only the rest goes value by value.
_PLAINLY_VALID = {
    "int2": r"^-?\d{1,4}$",
    "int4": r"^-?\d{1,9}$",
    "int8": r"^-?\d{1,18}$",
    **dict.fromkeys(("float4", "float8"), r"^-?\d{1,18}(\.\d{1,18})?$"),
}


@internal.generic("try_cast(any) -> any")
def try_cast(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    steps, form = cast_steps(args[0], result, "cut(any)"), definition(result)
    valid = _PLAINLY_VALID.get(form.name) if definition(args[0]).category == "S" else None

    def row(environment: Environment | None, value: Any) -> Any:
        with suppress(SqlError):
            return converted(steps, environment, value)
        return None

    def whole(environment: Environment | None, values: pa.Array | None) -> pa.Array | None:
        with suppress(SqlError):
            for step in steps:
                if values is not None:
                    values = try_vector(step, [environment, values] if step.uses_environment else [values])
            return values
        return None

    def vector(environment: Environment | None, values: pa.Array) -> pa.Array | None:
        if (done := whole(environment, values)) is not None or valid is None:
            return done
        doubtful = pc.invert(pc.match_substring_regex(values, valid)).fill_null(False)
        if (done := whole(environment, pc.if_else(doubtful, None, values))) is None:
            return None
        others = pc.dictionary_encode(values.filter(doubtful))
        read = [row(environment, text) for text in working_values(others.dictionary, args[0])]
        found = to_array(physical_values(read, result), form.kind).take(others.indices)
        return pc.replace_with_mask(done, doubtful, found)

    volatility = max((step.volatility for step in steps), default=Volatility.IMMUTABLE)
    if volatility:
        return Implementation(row, vector, can_raise=False, volatility=volatility, uses_environment=True)
    return Implementation(partial(row, None), partial(vector, None), can_raise=False)


def _documents(texts: pa.Array) -> pa.Array | None:
    return definition(JSONB).parse_column(texts, Locale())


family.add("parse_json(text) -> jsonb", "The text as a `VARIANT`, which is jsonb.", json.to_jsonb, _documents)


@family("try_parse_json(text) -> jsonb", _documents, can_raise=False)
def try_parse_json(text: str) -> str | None:
    """As `parse_json`, but null if the text is not JSON."""
    with suppress(SqlError):
        return json.to_jsonb(text)
    return None


def _steps(path: str) -> tuple[str | int, ...]:
    return json_paths.parsed(path).steps


_member, _members = extraction(False, False, _steps, either=False)
_, _texts = extraction(False, True, _steps, either=False)


def _scalars(documents: pa.Array, path: str) -> pa.Array | None:
    members = _members(documents, path) if definition(JSON).parse_column(documents, Locale()) else None
    texts = None if members is None else _texts(documents, path)
    if texts is None:
        return None
    return pc.if_else(pc.match_substring_regex(members, r"^\s*[\[{]"), None, texts)


@internal("json_value(text, text) -> text", with_constants(_scalars), can_raise=False)
def json_value(document: str, path: str) -> str | None:
    with suppress(SqlError):
        member = (_member(definition(JSON).parse(document, Locale()), path) or "{}").strip()
        return None if member[0] in "[{" else json.as_text(member)
    return None


@internal("no_json_value(text) -> any")
def no_json_value(document: str) -> None:
    raise SqlError(SqlState.NO_SQL_JSON_ITEM, "JSON_VALUE found no scalar of its type at the path")


@internal.generic("entry(jsonb, text) -> any")
def entry(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    form, is_document = definition(result), result.oid in (JSON.oid, JSONB.oid)
    find, _ = extraction(True, False, lambda key: (key,), either=False)
    _, find_texts = extraction(True, True, lambda key: (key,), either=False)

    def row(environment: Environment, map: str, key: str) -> Any:
        return read_value(result, find(map, key) or "null", environment.locale)

    def vector(environment: Environment, maps: pa.Array, key: Any) -> pa.Array | None:
        texts = find_texts(maps, key)
        return None if texts is None else form.parse_column(texts, environment.locale)

    is_scalar = not is_document and form.element is None and result.fields is None and result.typmod < 0
    return by_locale([result], row, vector if is_scalar else None, can_raise=False)


@internal.generic("cast_entries(any) -> any")
def cast_entries(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    source, target = definition(args[0]), definition(result)
    assert isinstance(source, Map) and isinstance(target, Map) and args[0].entries and result.entries
    keys, values = map(cast_steps, args[0].entries, result.entries)

    def row(environment: Environment, document: str) -> str:
        return target.written(
            (converted(keys, environment, key), converted(values, environment, value))
            for key, value in source.entries(document, environment.locale)
        )

    return by_locale([*args[0].entries, *result.entries], row)
