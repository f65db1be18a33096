"""The shape that a recursive query must have: one reference to itself, where each round can only add rows."""

from __future__ import annotations

from collections.abc import Iterator

from ivm.errors import SqlState
from ivm.sql.parsing.tree import Node, descendants, error_at, relation_references

_MISPLACED = {"sortClause": "ORDER BY", "limitOffset": "OFFSET", "limitCount": "LIMIT"}
_NULLABLE_SIDES = {"JOIN_LEFT": ("rarg",), "JOIN_RIGHT": ("larg",), "JOIN_FULL": ("larg", "rarg")}


def check_recursive_form(name: str, body: Node, location: int | None) -> None:
    if body["op"] != "SETOP_UNION":
        message = (
            f'recursive query "{name}" does not have the form non-recursive-term UNION [ALL] recursive-term'
        )
        raise error_at(location, SqlState.INVALID_RECURSION, message)
    for field, clause in _MISPLACED.items():
        if field in body:
            message = f"{clause} in a recursive query is not implemented"
            raise error_at(body[field], SqlState.FEATURE_NOT_SUPPORTED, message)
    own = [each for each in relation_references(body) if each["relname"] == name]
    for part, place in _forbidden_parts(body):
        for each in descendants(part):
            if any(each is reference for reference in own[:2]):
                message = f'recursive reference to query "{name}" must not appear within {place}'
                raise error_at(each.get("location"), SqlState.INVALID_RECURSION, message)
    if len(own) > 1:
        message = f'recursive reference to query "{name}" must not appear more than once'
        raise error_at(own[1].get("location"), SqlState.INVALID_RECURSION, message)


def _forbidden_parts(body: Node) -> Iterator[tuple[Node, str]]:
    yield body["larg"], "its non-recursive term"
    yield body.get("withClause", {}), "a subquery"
    for node in descendants(body["rarg"]):
        if "SubLink" in node:
            yield node, "a subquery"
        for side in _NULLABLE_SIDES.get(node.get("jointype", ""), ()):
            yield node[side], "an outer join"
        if node.get("op") == "SETOP_INTERSECT" and "all" in node:
            yield node, "INTERSECT"
        if node.get("op") == "SETOP_EXCEPT":
            yield node if "all" in node else node["rarg"], "EXCEPT"
