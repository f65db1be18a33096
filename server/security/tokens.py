"""Feed tokens. Each lends a role's right to read some rows of one relation, until a set time.

A token is its grant and a signature, so the server keeps nothing but the key.
"""

from __future__ import annotations

import hmac
import json
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from ivm.catalog import Relation
from ivm.catalog.namespace import Namespace
from ivm.errors import SqlError, SqlState
from ivm.system.directories import Classes
from server.ticks.counters import Counters

MAX_FILTER_BYTES = 2000  # A token has to fit in an address.
_KEY_COUNTERS = [f"feed_key.{part}" for part in range(4)]

Filter = dict[str, str]  # The text of the value that each of some columns must have.


class Grant(msgspec.Struct, frozen=True, array_like=True):
    relation: int
    role: int
    filter: Filter
    expires: int  # A timestamptz.


class Signer:
    """Its key is made with the data directory, and stored by the first tick."""

    def __init__(self, counters: Counters) -> None:
        for name in _KEY_COUNTERS:
            counters.set(name, counters.get(name) or secrets.randbits(63))
        self._key = b"".join((counters.get(name) or 0).to_bytes(8) for name in _KEY_COUNTERS)

    def _signature(self, payload: str) -> str:
        return _encoded(hmac.digest(self._key, payload.encode(), "sha256"))

    def sign(self, grant: Grant) -> str:
        payload = _encoded(msgspec.msgpack.encode(grant))
        return f"{payload}.{self._signature(payload)}"

    def grant_in(self, token: str, now: int) -> Grant:
        payload, _, signature = token.partition(".")
        if not token.isascii() or not hmac.compare_digest(signature, self._signature(payload)):
            raise SqlError(SqlState.INVALID_AUTHORIZATION_SPECIFICATION, "the token is not valid")
        grant = msgspec.msgpack.decode(urlsafe_b64decode(payload + "=="), type=Grant)
        if grant.expires <= now:
            raise expired()
        return grant


def _encoded(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


def expired() -> SqlError:
    return SqlError(SqlState.INVALID_AUTHORIZATION_SPECIFICATION, "the token has expired")


def relation_named(namespace: Namespace, name: str) -> Relation:
    if (relation := namespace.catalog.relations.get(Classes(namespace).find(name))) is None:
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'"{name}" is not a table or view that can be followed')
    return relation


def _bad_filter(problem: str) -> SqlError:
    hint = """Write it as 'user_id=7&region=north', or as '{"user_id": 7}'. '' passes every row."""
    return SqlError(SqlState.INVALID_PARAMETER_VALUE, f"invalid filter: {problem}", hint=hint)


def filter_of(pairs: Iterable[tuple[str, Any]], relation: Relation) -> Filter:
    filter: Filter = {}
    for column, value in pairs:
        if all(column != each.name for each in relation.attributes):
            message = f'column "{column}" of relation "{relation.name}" does not exist'
            raise SqlError(SqlState.UNDEFINED_COLUMN, message)
        if column in filter:
            raise _bad_filter(f'"{column}" is given more than once')
        if not isinstance(value, str | bool) or "\0" in str(value):
            raise _bad_filter(f'the value of "{column}" must be a text without NUL, a number or a boolean')
        filter[column] = value if isinstance(value, str) else str(value).lower()
    return filter


def parsed_filter(text: str, relation: Relation) -> Filter:
    if len(text.encode()) > MAX_FILTER_BYTES:
        raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, f"a token's filter is over {MAX_FILTER_BYTES} bytes")
    try:
        if not text.lstrip().startswith("{"):
            pairs = parse_qsl(text, keep_blank_values=True, strict_parsing=True, errors="strict")
        else:
            pairs = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=list)
            json.dumps(pairs, ensure_ascii=False).encode()  # An escape may have named half a character.
    except ValueError as error:
        raise _bad_filter(str(error)) from None
    return filter_of(pairs, relation)
