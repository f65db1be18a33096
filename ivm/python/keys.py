"""The registry key of a Python function holds its code, so a plan that calls it needs no catalog."""

from __future__ import annotations

from functools import lru_cache

import msgspec

from ivm.python.code import Code, Shape

_MARK = "(python "


class Callee(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its types are those of each call."""

    code: Code
    strict: bool = False
    immutable: bool = False
    model: int = 0  # The id of one, which then stands for the code.
    routine: int = 0  # Its entry in the catalog, which knows its present name.


def key_of(name: str, callee: Callee) -> str:
    """`name` is how plans show it. It has its schema, so that it is never taken for a built-in one's."""
    return f"{name.replace('(', '[')}{_MARK}{msgspec.json.encode(callee).decode()})"


def model_key(id: int, schema: str, name: str, *, strict: bool) -> str:
    return key_of(f"{schema}.{name}", Callee(Code(name, "", Shape.ASYNC), strict, model=id))


def is_python(key: str) -> bool:
    return _MARK in key


@lru_cache(maxsize=1024)
def callee_of(key: str) -> Callee:
    return msgspec.json.decode(key.partition(_MARK)[2][:-1], type=Callee)
