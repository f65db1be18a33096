"""Tokens with which a browser follows a relation over HTTP."""

from typing import Any

from ivm.environment import Environment
from ivm.expr.functions.session import VOLATILE, family, session_of
from ivm.expr.functions.time_arithmetic import shift
from ivm.types import JSONB, Interval, definition
from ivm.types.calendar import checked_timestamp
from ivm.types.zones import session_zone

_DOC = (
    "A token for `/subscribe/NAME` that shows only the rows that pass the filter, "
    "`'user_id=7'` or `'{\"user_id\": 7}'`. See [feeds](feeds.md#over-http)."
)


def feed_token(environment: Environment, name: str, filter: str, lifetime: Interval) -> str:
    session = session_of(environment)
    expires = shift(session_zone(environment.locale), session.clock(), lifetime)
    return session.feed_token(name, filter, checked_timestamp(expires))


def _from_jsonb(environment: Environment, name: str, filter: Any, lifetime: Interval) -> str:
    return feed_token(environment, name, definition(JSONB).format(filter, environment.locale), lifetime)


for _type, _form in (("text", feed_token), ("json", feed_token), ("jsonb", _from_jsonb)):
    family.add(
        f"tidewell.feed_token(name text, filter {_type}, lifetime interval) -> text",
        _DOC,
        _form,
        volatility=VOLATILE,
    )
