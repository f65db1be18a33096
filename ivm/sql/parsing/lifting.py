"""Literals as parameters, so that statements which differ only in their values can share one plan.

    INSERT INTO t VALUES (7, 'a')  =>  INSERT INTO t VALUES ($1, $2)
    ... WHERE id IN (7, 8, 9)      =>  ... WHERE id = ANY ($1)

A pattern guesses where the literals are, without parsing. The parser then has the last word, once for each
shape of statement: only a plain operand is lifted, since elsewhere (GROUP BY 1) a literal is not a value.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from ivm.sql.parsing.parser import Parsed
from ivm.sql.parsing.tree import Node, bodies, items
from ivm.types import INT4, INT8, NUMERIC, UNKNOWN, array_of

# A number before a cast is left alone: its minus sign would apply after the cast.
_LITERAL = re.compile(
    rb"('[^']*+(?:''[^']*+)*+'|(?<=[ (,=<>])-?\d++(?:\.\d++)?(?![\w.]|\s*::)"
    rb"|(?<= )(?:IN|in) \(-?\d{1,9}+(?:, ?-?\d{1,9}+)++\))"
)
_OPERATORS = frozenset(("=", "<>", "<", "<=", ">", ">=", "+", "-"))
_INTEGERS = array_of(INT4)
_QUOTE = ord("'")


def split_literals(text: bytes) -> list[bytes]:
    """The pieces of the text. Those at odd places look like literals."""
    return _LITERAL.split(text)


def liftable(parsed: Parsed, pieces: Sequence[bytes]) -> list[int]:
    """The places of the pieces that may become parameters."""
    locations = {
        node[kind].get("location")
        for node in _operands(parsed)
        for kind in node.keys() & {"A_Const", "InList"}
    }
    starts = [0, *accumulate(map(len, pieces))]
    return [place for place in range(1, len(pieces), 2) if starts[place] in locations]


def is_lifted(parsed: Parsed, count: int) -> bool:
    """Whether a text made by `lift` has each of its parameters where one may stand."""
    return sum("ParamRef" in node for node in _operands(parsed)) == count


def lift(pieces: list[bytes], places: Sequence[int]) -> tuple[bytes, tuple[int, ...], list[bytes | None]]:
    """The text with parameters, the OIDs of their types, and their values as text. Uses up `pieces`."""
    oids: list[int] = []
    values: list[bytes | None] = []
    for place in places:
        value, spelling = pieces[place], b"$%d"
        if value[0] == _QUOTE:
            value, type = value[1:-1].replace(b"''", b"'"), UNKNOWN
        elif value.endswith(b")"):
            value, type, spelling = b"{%b}" % value[len("IN (") : -1], _INTEGERS, b"= ANY ($%d)"
        elif b"." in value or len(value) > 20:
            type = NUMERIC
        else:
            number = int(value)
            type = INT4 if -(2**31) <= number < 2**31 else INT8 if -(2**63) <= number < 2**63 else NUMERIC
        oids.append(type.oid)
        values.append(value)
        pieces[place] = spelling % len(values)
    return b"".join(pieces), tuple(oids), values


def _operands(parsed: Parsed) -> Iterator[Node]:
    body, values = parsed.body, []
    if parsed.kind == "InsertStmt":
        rows = body.get("selectStmt", {}).get("SelectStmt", {}).get("valuesLists", ())
        values = [node for row in rows for node in items(row)]
    elif parsed.kind == "UpdateStmt":
        values = [target["val"] for target in bodies(body["targetList"])]
    elif (
        parsed.kind not in ("SelectStmt", "DeleteStmt") or "intoClause" in body or parsed.extension.subscribe
    ):
        return
    if "whereClause" in body:
        values += _beside_columns(body["whereClause"])
    for node in values:
        for operand in _beside_columns(node) if "A_Expr" in node else [node]:
            yield operand.get("TypeCast", {}).get("arg", operand)


def _beside_columns(condition: Node) -> Iterator[Node]:
    """What a column is compared with or added to."""
    match condition:
        case {"BoolExpr": {"boolop": "AND_EXPR", "args": args}}:
            for each in args:
                yield from _beside_columns(each)
        case {"A_Expr": {"kind": "AEXPR_IN", "name": [{"String": {"sval": "="}}], "lexpr": {"ColumnRef": _}}}:
            yield {"InList": condition["A_Expr"]}
        case {"A_Expr": {"name": [{"String": {"sval": name}}], "lexpr": {"ColumnRef": _}, "rexpr": right}}:
            if name == "BETWEEN":
                yield from items(right)
            elif name in _OPERATORS:
                yield right
