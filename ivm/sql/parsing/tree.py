"""Reading the parser's JSON tree.

A node is `{"Kind": body}`, except where the grammar allows one kind only and gives the body alone. Fields
that are zero, false or empty are absent. Locations are byte offsets into the parsed text.

Inside this package an error's `position` is such a location; `bind` turns it into the client's terms.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from ivm.errors import SqlError, SqlState, unsupported

Node: TypeAlias = dict[str, Any]

_PLACE_FIELDS = {"location", "list_start", "list_end", "rexpr_list_start", "rexpr_list_end", "column_name"}


def unwrap(node: Node) -> tuple[str, Node]:
    ((kind, body),) = node.items()
    return kind, body


def bodies(nodes: Iterable[Node] | None) -> list[Node]:
    return [unwrap(node)[1] for node in nodes or ()]


def strings(nodes: Iterable[Node] | None) -> list[str]:
    return [node["String"].get("sval", "") for node in nodes or ()]


def items(node: Node) -> list[Node]:
    """The members of a List node."""
    members: list[Node] = node["List"].get("items", [])
    return members


def descendants(node: Node | list[Node]) -> Iterator[Node]:
    pending: list[Any] = [node]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending.extend(value.values())
        elif isinstance(value, list):
            pending.extend(value)


def start_of(node: Node | list[Node]) -> int | None:
    """Where the node's text begins. An operator's own location is that of its symbol."""
    return min(
        (each["location"] for each in descendants(node) if each.get("location", -1) >= 0), default=None
    )


def error_at(
    node: Node | list[Node] | int | None,
    state: SqlState,
    message: str,
    *,
    detail: str | None = None,
    hint: str | None = None,
) -> SqlError:
    position = node if node is None or isinstance(node, int) else start_of(node)
    return SqlError(state, message, detail=detail, hint=hint, position=position)


@contextmanager
def placed_at(location: int | None) -> Iterator[None]:
    """For errors that have no position yet."""
    try:
        yield
    except SqlError as error:
        if error.position is None:
            error.position = location
        raise


def same_text(one: Any, other: Any) -> bool:
    """Whether two trees differ only in where they stand."""
    if isinstance(one, dict) and isinstance(other, dict):
        fields = (one.keys() | other.keys()) - _PLACE_FIELDS
        return all(same_text(one.get(name), other.get(name)) for name in fields)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_text, one, other))
    return bool(one == other)


def refuse_fields(body: Node, constructs: Mapping[str, str]) -> None:
    """Fails if the node has one of these fields, naming the construct that it stands for."""
    for name, construct in constructs.items():
        if name in body:
            raise unsupported(construct)


def integer_of(node: Node) -> int | None:
    """The value of an integer literal."""
    constant = node.get("A_Const", {})
    return int(constant["ival"].get("ival", 0)) if "ival" in constant else None


def literal_text(constant: Node) -> str | None:
    """An A_Const's value as text, or None for NULL."""
    if "sval" in constant:
        return str(constant["sval"].get("sval", ""))
    if "ival" in constant:
        return str(constant["ival"].get("ival", 0))
    if "fval" in constant:
        return str(constant["fval"]["fval"])
    if "boolval" in constant:
        return "true" if constant["boolval"] else "false"
    if "bsval" in constant:
        raise unsupported("a bit string", position=constant.get("location"))
    return None


def bare_name(node: Node) -> str | None:
    """The name in an unqualified column reference."""
    match node:
        case {"ColumnRef": {"fields": [{"String": {"sval": str(name)}}]}}:
            return name
    return None


def possible_row_names(node: Node) -> set[str]:
    """The names that stand alone or before `.*`."""
    references = (each["ColumnRef"]["fields"] for each in descendants(node) if "ColumnRef" in each)
    named = (fields[-2:-1] if "A_Star" in fields[-1] else fields for fields in references)
    return {strings(fields)[0] for fields in named if len(fields) == 1}


def relation_references(node: Node, *, shadowing: bool = True) -> Iterator[Node]:
    """The unqualified names in FROM clauses. With `shadowing`, not those that an inner WITH defines."""
    pending: list[tuple[Any, frozenset[str]]] = [(node, frozenset())]
    while pending:
        value, hidden = pending.pop()
        if isinstance(value, list):
            pending += ((each, hidden) for each in reversed(value))
        elif isinstance(value, dict):
            if "RangeVar" in value:
                if "schemaname" not in value["RangeVar"] and value["RangeVar"]["relname"] not in hidden:
                    yield value["RangeVar"]
                continue
            if shadowing and "withClause" in value:
                definitions = bodies(value["withClause"]["ctes"])
                if "recursive" in value["withClause"]:
                    hidden |= {each["ctename"] for each in definitions}
                for each in definitions:
                    pending.append((each, hidden))
                    hidden |= {each["ctename"]}
                value = {field: part for field, part in value.items() if field != "withClause"}
            pending += ((each, hidden) for each in reversed(value.values()))
