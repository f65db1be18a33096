"""Objects as records: each member is read as the type of the field that has its name."""

from collections.abc import Iterator
from typing import Any

from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from ivm.expr.functions.casts import by_locale
from ivm.expr.functions.json_access import family
from ivm.expr.implementation import Implementation
from ivm.types import SqlType, definition, json
from ivm.types.json_input import expect, read_record


def _populating(args: tuple[SqlType, ...], result: SqlType, many: bool) -> Implementation:
    if len(args) == 2 and definition(result).name != "record":
        raise SqlError(SqlState.DATATYPE_MISMATCH, "first argument must be a row type")

    def one(environment: Environment, *values: Any) -> Any:
        base, document = (None, *values)[-2:]
        return base if document is None else read_record(result, document, environment.locale, base)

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
