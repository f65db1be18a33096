"""Changing jsonb: joining, deleting, setting and inserting, and other ways to print a document."""

from collections.abc import Sequence
from typing import Any

from ivm.errors import SqlError, SqlState
from ivm.expr.functions.json_access import family, index_in, internal
from ivm.expr.functions.strings import check_size
from ivm.types import json
from ivm.types.arrays import Array, checked_size, subscript_error
from ivm.types.base import invalid_parameter

_INDENT = "    "


def _container(document: str, action: str) -> Any:
    if document[0] not in "[{":
        raise invalid_parameter(f"cannot {action} scalar")
    return json.load(document)


def _steps(path: Array) -> list[Any]:
    if len(path.dims) > 1:
        raise subscript_error("wrong number of array subscripts")
    return path.items


@family("||(jsonb, jsonb) -> jsonb")
@family("jsonb_concat(jsonb, jsonb) -> jsonb")
def concatenate(left: str, right: str) -> str:
    """Merges two objects. Otherwise joins two arrays, taking any other value as an array of one."""
    merges = left[0] == right[0] == "{"
    parts = (side[1:-1] if merges or side[0] == "[" else side for side in (left, right))
    members = ", ".join(filter(None, parts))
    return json.to_jsonb(f"{{{members}}}" if merges else f"[{members}]")


@family("-(jsonb, text[]) -> jsonb")
def delete_keys(document: str, keys: Array) -> str:
    """Without these keys of an object, or these strings of an array."""
    unwanted = set(_steps(keys))
    tree = _container(document, "delete from")
    if isinstance(tree, dict):
        return json.dump({key: value for key, value in tree.items() if key not in unwanted})
    return json.dump([item for item in tree if not (isinstance(item, str) and item in unwanted)])


@family("-(jsonb, text) -> jsonb")
def delete_key(document: str, key: str) -> str:
    """Without this key of an object, or this string of an array."""
    return delete_keys(document, Array.of([key]))


@family("-(jsonb, int4) -> jsonb")
def delete_element(document: str, index: int) -> str:
    """Without this element of an array."""
    tree = _container(document, "delete from")
    if isinstance(tree, dict):
        raise invalid_parameter("cannot delete from object using integer index")
    if -len(tree) <= index < len(tree):
        del tree[index]
    return json.dump(tree)


def _slot(parent: Any, step: str | None, position: int) -> Any:
    """A step as a key of this object, or an index of this array."""
    if step is None:
        raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, f"path element at position {position} is null")
    if not isinstance(parent, list):
        return step
    index = index_in(step)
    if index is None:
        message = f'path element at position {position} is not an integer: "{step}"'
        raise SqlError(SqlState.INVALID_TEXT_REPRESENTATION, message)
    return index + len(parent) if index < 0 else index


def _holds(parent: Any, slot: Any) -> bool:
    return (
        0 <= slot < len(parent) if isinstance(parent, list) else isinstance(parent, dict) and slot in parent
    )


def _follow(tree: Any, steps: Sequence[str | None]) -> tuple[Any, Any, Sequence[str | None]]:
    """As far as the path leads: the last value reached, the next step's slot in it, and the steps after."""
    position = 1
    while _holds(tree, slot := _slot(tree, steps[position - 1], position)) and position < len(steps):
        tree, position = tree[slot], position + 1
    return tree, slot, steps[position:]


def _put(parent: Any, slot: Any, value: Any) -> None:
    """An index beyond either end of an array adds the value there."""
    if isinstance(parent, dict) or _holds(parent, slot):
        parent[slot] = value
    elif isinstance(parent, list):
        parent.insert(max(slot, 0), value)


@family("#-(jsonb, text[]) -> jsonb")
def delete_path(document: str, path: Array) -> str:
    """Without the value at a path."""
    steps, tree = _steps(path), _container(document, "delete path in")
    if steps and tree:
        parent, slot, _ = _follow(tree, steps)
        if _holds(parent, slot):
            del parent[slot]
    return json.dump(tree)


@family("jsonb_set(jsonb_in jsonb, path text[], replacement jsonb, create_if_missing bool=true) -> jsonb")
def jsonb_set(document: str, path: Array, value: str, creates: bool) -> str:
    """With a value at a path. Only the path's last step is ever created."""
    steps, tree = _steps(path), _container(document, "set path in")
    if steps and (tree or creates):
        parent, slot, rest = _follow(tree, steps)
        if not rest and (creates or _holds(parent, slot)):
            _put(parent, slot, json.load(value))
    return json.dump(tree)


@family(
    "jsonb_set_lax(jsonb_in jsonb, path text[], replacement jsonb, create_if_missing bool=true, "
    "null_value_treatment text=use_json_null) -> jsonb",
    strict=False,
)
def jsonb_set_lax(
    document: str | None, path: Array | None, value: str | None, creates: bool | None, treatment: str | None
) -> str | None:
    """As jsonb_set. The last argument says what a null value does."""
    if document is None or path is None or creates is None:
        return None
    if treatment is not None and (value is not None or treatment == "use_json_null"):
        return jsonb_set(document, path, value or "null", creates)
    match treatment:
        case "delete_key":
            return delete_path(document, path)
        case "return_target":
            return document
        case "raise_exception":
            raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, "JSON value must not be null")
    raise invalid_parameter(
        'null_value_treatment must be "delete_key", "return_target", "use_json_null", or "raise_exception"'
    )


@family("jsonb_insert(jsonb_in jsonb, path text[], replacement jsonb, insert_after bool=false) -> jsonb")
def jsonb_insert(document: str, path: Array, value: str, after: bool) -> str:
    """With a new member, or a new element before or after the one at a path."""
    steps, tree = _steps(path), _container(document, "set path in")
    if not steps:
        return document
    parent, slot, rest = _follow(tree, steps)
    if rest:
        return document
    if not _holds(parent, slot):
        _put(parent, slot, json.load(value))
    elif isinstance(parent, list):
        parent.insert(slot + after, json.load(value))
    else:
        raise invalid_parameter("cannot replace existing key")
    return json.dump(tree)


@internal("set_member(any...) -> jsonb", strict=False)
def set_member(document: str | None, value: str | None, *subscripts: str | int | None) -> str:
    """Assignment by subscripts creates all of the path that is missing, and fills gaps with nulls."""
    if None in subscripts:
        raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, "jsonb subscript in assignment must not be null")
    tree = json.load(document or ("[]" if isinstance(subscripts[0], int) else "{}"))
    parent, slot, rest = _follow(tree, list(map(str, subscripts)))
    if not isinstance(parent, list | dict):
        raise invalid_parameter("cannot replace existing key")
    if isinstance(parent, list) and slot < 0:
        position = len(subscripts) - len(rest)
        raise invalid_parameter(f"path element at position {position} is out of range: {slot - len(parent)}")
    member, gaps = json.load(value or "null"), 0
    for step in reversed(rest):
        index = index_in(step or "")
        gaps = checked_size([gaps + max(index or 0, 0)], [1])
        member = {step: member} if index is None else [*[None] * index, member]
    if isinstance(parent, list):
        parent += [None] * (checked_size([slot], [1]) - len(parent))
    _put(parent, slot, member)
    return json.dump(tree)


@family("json_strip_nulls(json) -> json")
def json_strip_nulls(document: str) -> str:
    """Without the members, at any depth, whose value is null."""
    match json.type_of(document):
        case "array":
            return f"[{','.join(map(json_strip_nulls, json.elements(document)))}]"
        case "object":
            kept = (f"{json.quote(k)}:{json_strip_nulls(v)}" for k, v in json.pairs(document) if v != "null")
            return f"{{{','.join(kept)}}}"
        case "string":
            return json.to_jsonb(document)
    return document.strip()


@family("jsonb_strip_nulls(jsonb) -> jsonb")
def jsonb_strip_nulls(document: str) -> str:
    """Without the members, at any depth, whose value is null."""
    return json.to_jsonb(json_strip_nulls(document))


@family("jsonb_pretty(jsonb) -> text")
def jsonb_pretty(document: str) -> str:
    """Indented, with a line for each member."""
    lines: list[str] = []
    size = 0

    def add(indent: str, label: str, text: str, comma: str) -> None:
        nonlocal size
        check_size(size := size + len(indent))
        if text[0] not in "[{":
            lines.append(indent + label + text + comma)
            return
        lines.append(indent + label + text[0])
        found = json.elements(text)
        values = found[1::2] if text[0] == "{" else found
        for place, value in enumerate(values):
            key = f"{found[2 * place]}: " if text[0] == "{" else ""
            add(indent + _INDENT, key, value, "," * (place + 1 < len(values)))
        lines.append(indent + text[-1] + comma)

    add("", "", document, "")
    return "\n".join(lines)
