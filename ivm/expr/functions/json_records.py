"""Objects as records: each member is read as the type of the field that has its name."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ivm.environment import Environment, Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.functions.casts import by_locale
from ivm.expr.functions.json_access import expect, family
from ivm.expr.implementation import Implementation
from ivm.types import JSON, JSONB, SqlType, definition, json
from ivm.types.arrays import Array, check_dimensions


def _array(element: SqlType, text: str, locale: Locale) -> Array:
    """The first element at each level decides whether there is a further dimension."""
    level, dims = [text], list[int]()
    while not dims or (level and level[0][0] == "["):
        if any(each[0] != "[" for each in level):
            raise SqlError(SqlState.INVALID_TEXT_REPRESENTATION, "expected JSON array")
        lists = list(map(json.elements, level))
        if len(set(map(len, lists))) > 1:
            detail = "Multidimensional arrays must have sub-arrays with matching dimensions."
            raise SqlError(SqlState.INVALID_TEXT_REPRESENTATION, "malformed JSON array", detail=detail)
        dims.append(len(lists[0]))
        check_dimensions(len(dims))
        level = [item for each in lists for item in each]
    return Array.shaped([_value(element, item, locale) for item in level], dims, [1] * len(dims))


def _value(type: SqlType, text: str, locale: Locale, base: Any = None) -> Any:
    form, plain = definition(type), json.as_text(text)
    if plain is None:
        return None
    if form.element and text[0] != '"':
        return _array(replace(form.element, typmod=type.typmod), text, locale)
    if type.fields is not None and text[0] != '"':
        return _record(type, text, locale, base)
    value = form.parse(text if type in (JSON, JSONB) else plain, locale)
    return value if type.typmod < 0 else form.fit(value, type.typmod, False)


def _record(type: SqlType, text: str, locale: Locale, base: tuple[Any, ...] | None) -> tuple[Any, ...]:
    if type.fields is None:
        hint = "Call the function in the FROM clause, with a column definition list."
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, "could not determine row type for result", hint=hint)
    members = dict(json.pairs(expect("object", text, "populate_composite")))
    return tuple(
        _value(field.type, members[field.name], locale, default) if field.name in members else default
        for field, default in zip(type.fields, base or [None] * len(type.fields), strict=True)
    )


def _populating(args: tuple[SqlType, ...], result: SqlType, many: bool) -> Implementation:
    if len(args) == 2 and definition(result).name != "record":
        raise SqlError(SqlState.DATATYPE_MISMATCH, "first argument must be a row type")

    def one(environment: Environment, *values: Any) -> Any:
        base, document = (None, *values)[-2:]
        return base if document is None else _record(result, document, environment.locale, base)

    def each(environment: Environment, *values: Any) -> Iterator[tuple[Any]]:
        *base, document = values
        for element in json.elements(expect("array", document or "[]", "populate_recordset")):
            yield (one(environment, *base, element),)

    return by_locale([field.type for field in result.fields or ()], each if many else one, strict=False)


def one_record(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    return _populating(args, result, many=False)


def many_records(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    return _populating(args, result, many=True)


for _type in ("json", "jsonb"):
    for _signature, _doc in (
        (f"to_record{{}}({_type}) -> {{}}record", "the columns listed after AS"),
        (
            f"populate_record{{}}(anyelement, {_type}) -> {{}}anyelement",
            "the first argument's type, and its values as defaults",
        ),
    ):
        family.add_generic(
            f"{_type}_{_signature.format('', '')}", f"An object as a record with {_doc}.", one_record
        )
        family.add_generic(
            f"{_type}_{_signature.format('set', 'setof ')}",
            f"An array's objects as rows with {_doc}.",
            many_records,
        )
