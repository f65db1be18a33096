"""Reading json and jsonb: members by key, index or path, a document's parts as rows, tests and casts."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache, partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Locale
from ivm.expr.functions.vectors import varies, with_constants
from ivm.expr.implementation import Implementation
from ivm.expr.registry import CastContext, Family, Form, implementation
from ivm.types import JSONB, NUMERIC, SqlType, definition, json
from ivm.types.arrays import Array
from ivm.types.base import invalid_parameter
from ivm.types.buffers import validity
from ivm.types.json_input import expect
from ivm.types.json_text import BadJson, Path

family = Family("JSON")
internal = Family("JSON", internal=True)

_INDEX = re.compile(r"\s*[+-]?0*[0-9]{1,10}", re.ASCII)
_SHORT_DOCUMENT = 4096


def index_in(step: str) -> int | None:
    """A path's step as an array index."""
    index = int(Decimal(step)) if _INDEX.fullmatch(step) else None
    return index if index is not None and -(1 << 31) <= index < 1 << 31 else None


@lru_cache(maxsize=1024)
def _path(is_jsonb: bool, as_text: bool, steps: tuple[str | int, ...], either: bool) -> Path:
    """With `either`, a key that reads as a number also indexes arrays."""
    pairs = [
        (step.encode(), index_in(step) if either else None) if isinstance(step, str) else (None, step)
        for step in steps
    ]
    return Path(pairs, is_jsonb, as_text)


def _find_column(path: Path, documents: pa.Array) -> pa.Array | None:
    try:
        offsets, data, found = path.find_column(*json.documents(documents))
    except BadJson:
        return None
    present = pa.array(found.view(bool))
    if documents.null_count:
        present = pc.and_(present, documents.is_valid())
    return json.text_column(offsets, data, present.buffers()[1])


def extraction(is_jsonb: bool, as_text: bool, steps_of: Form, either: bool = True) -> tuple[Form, Form]:
    """The row and the vector form. `steps_of` makes the path from the arguments after the document."""

    def row(document: str, *args: Any) -> str | None:
        steps = steps_of(*args)
        try:
            return None if None in steps else _path(is_jsonb, as_text, steps, either).find(document.encode())
        except BadJson as error:
            raise json.explained(error) from None

    def vector(documents: pa.Array, *args: Any) -> pa.Array | None:
        if varies(*args) or None in (steps := steps_of(*args)):
            return None
        return _find_column(_path(is_jsonb, as_text, steps, either), documents)

    return row, vector


def _listed(*steps: Any) -> tuple[Any, ...]:
    return steps


def _declare_paths(type: str, as_text: bool) -> None:
    is_jsonb = type == "jsonb"
    result, mark, suffix = ("text", ">", "_text") if as_text else (type, "", "")
    one = extraction(is_jsonb, as_text, _listed, either=False)
    for head, doc, forms in (
        (f"->{mark}({type}, text)", "An object's member", one),
        (f"->{mark}({type}, int4)", "An array's element, counted from 0, or from the end if negative", one),
        (
            f"#>{mark}({type}, text[])",
            "The value at a path",
            extraction(is_jsonb, as_text, lambda path: tuple(path.items)),
        ),
        (
            f"{type}_extract_path{suffix}({type}, text...)",
            "The value at a path",
            extraction(is_jsonb, as_text, _listed),
        ),
    ):
        family.add(f"{head} -> {result}", f"{doc}{', as text' * as_text}.", *forms, can_raise=not is_jsonb)

    shown: Form = json.as_text if as_text else str
    each, elements = f"{type}_each{suffix}", f"{type}_array_elements{suffix}"
    family.add(
        f"{each}({type}) -> table(key text, value {result})",
        f"An object's members{', as text' * as_text}.",
        lambda document: [(key, shown(value)) for key, value in json.pairs(expect("object", document, each))],
    )
    family.add(
        f"{elements}({type}) -> table(value {result})",
        f"An array's elements{', as text' * as_text}.",
        lambda document: zip(map(shown, json.elements(expect("array", document, elements)))),
    )


def _declare_shape(type: str) -> None:
    family.add(
        f"{type}_typeof({type}) -> text", "The kind of the outermost value.", json.type_of, can_raise=False
    )

    @family(f"{type}_array_length({type}) -> int4")
    def array_length(document: str) -> int:
        """The number of an array's elements."""
        return len(json.elements(expect("array", document, f"{type}_array_length")))

    @family(f"{type}_object_keys({type}) -> setof text")
    def object_keys(document: str) -> Iterable[tuple[str]]:
        """An object's keys."""
        return [(key,) for key, _ in json.pairs(expect("object", document, f"{type}_object_keys"))]


for _type in ("json", "jsonb"):
    _declare_paths(_type, as_text=False)
    _declare_paths(_type, as_text=True)
    _declare_shape(_type)
internal.add(
    "member(jsonb, any...) -> jsonb",
    "",
    *extraction(True, False, lambda *steps: tuple(map(str, steps))),
    can_raise=False,
)


def _identity(scalar: Any) -> tuple[type, Any]:
    """To Python, true equals 1."""
    return type(scalar), scalar


def _contains(whole: Any, part: Any) -> bool:
    if type(whole) is not type(part):
        return False
    if isinstance(part, dict):
        return all(key in whole and _contains(whole[key], value) for key, value in part.items())
    if not isinstance(part, list):
        return bool(whole == part)
    nested = [item for item in whole if isinstance(item, list | dict)]
    scalars = {_identity(item) for item in whole if not isinstance(item, list | dict)}
    return all(
        any(_contains(each, item) for each in nested)
        if isinstance(item, list | dict)
        else _identity(item) in scalars
        for item in part
    )


_load_again = lru_cache(maxsize=64)(json.load)


def _all_objects(documents: pa.Array) -> bool:
    return not pc.starts_with(documents, "{").false_count


def _member(documents: pa.Array, key: str) -> pa.Array:
    return _find_column(_path(True, False, (key,), False), documents)


def _where_present(tests: Sequence[pa.Array], combine: Form, documents: pa.Array) -> pa.Array:
    answer = reduce(combine, tests)
    return pa.Array.from_buffers(pa.bool_(), len(answer), [validity(documents), answer.buffers()[1]])


def _contains_column(documents: pa.Array, part: str) -> pa.Array | None:
    """For an object of scalars. Equal ones have one text, but for the zeros that end a fraction."""
    members = list(json.pairs(part)) if part[0] == "{" else []
    if not members or any(value[0] in "[{" for _, value in members):
        return None
    tests = []
    for key, value in members:
        found = _member(documents, key)
        if json.type_of(value) == "number":
            whole, _, fraction = value.partition(".")
            digits = fraction.rstrip("0")
            test = pc.match_substring_regex(
                found, rf"^{whole}\.{digits}0*$" if digits else rf"^{whole}(\.0+)?$"
            )
        else:
            test = pc.equal(found, pa.scalar(value, found.type))
        tests.append(test.fill_null(False))
    return _where_present(tests, pc.and_, documents)


@family("@>(jsonb, jsonb) -> bool", with_constants(_contains_column), can_raise=False)
@family("jsonb_contains(jsonb, jsonb) -> bool", with_constants(_contains_column), can_raise=False)
def contains(whole: str, part: str) -> bool:
    """Whether the first contains the second."""
    wanted = (_load_again if len(part) < _SHORT_DOCUMENT else json.load)(part)
    return _contains(json.load(whole), [wanted] if whole[0] == "[" and part[0] not in "[{" else wanted)


@family("<@(jsonb, jsonb) -> bool", can_raise=False)
def is_contained(part: str, whole: str) -> bool:
    """Whether the second contains the first."""
    return contains(whole, part)


def _has_keys(every: bool, document: str, keys: Array) -> bool:
    found = json.elements(document) if document[0] in "[{" else [document]
    present = set(found[::2] if document[0] == "{" else found)
    return (all if every else any)(json.quote(key) in present for key in keys.items if key is not None)


def _has_keys_column(every: bool, documents: pa.Array, keys: Array) -> pa.Array | None:
    if not keys.items or None in keys.items or not _all_objects(documents):
        return None
    tests = [_member(documents, key).is_valid() for key in keys.items]
    return _where_present(tests, pc.and_ if every else pc.or_, documents)


for _name in ("?", "jsonb_exists"):
    family.add(
        f"{_name}(jsonb, text) -> bool",
        "Whether the text is a key of the object or an element of the array.",
        lambda document, key: _has_keys(True, document, Array.of([key])),
        with_constants(lambda documents, key: _has_keys_column(True, documents, Array.of([key]))),
        can_raise=False,
    )
for _name, _every in {"?|": False, "jsonb_exists_any": False, "?&": True, "jsonb_exists_all": True}.items():
    family.add(
        f"{_name}(jsonb, text[]) -> bool",
        f"Whether {'each' if _every else 'any'} text is a key of the object or an element of the array.",
        partial(_has_keys, _every),
        with_constants(partial(_has_keys_column, _every)),
        can_raise=False,
    )


def _scalar(kind: str, target: str, document: str) -> str:
    if (found := json.type_of(document)) != kind:
        raise invalid_parameter(f"cannot cast jsonb {found.replace('number', 'numeric')} to type {target}")
    return document


def _number_cast(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    form = definition(result)
    convert = (
        Decimal if result == NUMERIC else implementation(f"{form.name}(numeric)", (NUMERIC,), result).row
    )
    return Implementation(
        lambda document: convert(Decimal(_scalar("number", form.sql_name, document))),
        lambda documents: form.parse_column(documents, Locale()),
    )


for _type in ("int2", "int4", "int8", "float4", "float8", "numeric"):
    family.generic_cast("jsonb", _type, CastContext.EXPLICIT, _number_cast)
family.cast(
    "jsonb", "bool", CastContext.EXPLICIT, lambda document: _scalar("boolean", "boolean", document) == "true"
)
family.cast("jsonb", "json", CastContext.ASSIGNMENT)
family.cast(
    "json",
    "jsonb",
    CastContext.ASSIGNMENT,
    json.to_jsonb,
    lambda documents: definition(JSONB).parse_column(documents, Locale()),
)
