"""Functions of the session, its settings and its clock, and random values."""

import random
import uuid
from typing import Any

from ivm.environment import Environment, SessionFacts
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.functions.time_arithmetic import shift
from ivm.expr.implementation import Volatility
from ivm.expr.registry import Family, Form
from ivm.types import Interval
from ivm.types.arrays import Array
from ivm.types.calendar import DAY, SECOND, checked_timestamp
from ivm.types.zones import session_zone

family = Family("Session and system")
STABLE, VOLATILE = Volatility.STABLE, Volatility.VOLATILE


def session_of(environment: Environment) -> SessionFacts:
    if environment.session is None:
        raise unsupported("a function of the session outside a session")
    return environment.session


def _fact(names: str, result: str, doc: str, read: Form, volatility: Volatility = STABLE) -> None:
    for name in names.split():
        family.add(f"{name}() -> {result}", doc, read, volatility=volatility, can_raise=False)


def _now(environment: Environment) -> int:
    return session_of(environment).transaction_time


def local_now(environment: Environment) -> Any:
    return session_zone(environment.locale).to_local(_now(environment))


_fact("now current_timestamp transaction_timestamp", "timestamptz", "When the transaction began.", _now)
_fact("localtimestamp", "timestamp", "When the transaction began, in the session's zone.", local_now)
_fact("current_date", "date", "The date of `localtimestamp`.", lambda env: local_now(env) // DAY)
_fact("localtime", "time", "The time of `localtimestamp`.", lambda env: local_now(env) % DAY)
_fact(
    "statement_timestamp",
    "timestamptz",
    "When the statement began.",
    lambda env: session_of(env).statement_time,
)
_fact("clock_timestamp", "timestamptz", "The present time.", lambda env: session_of(env).clock(), VOLATILE)
_fact("current_user current_role user", "name", "The role in force.", lambda env: session_of(env).user)
_fact("session_user", "name", "The user, whatever SET ROLE says.", lambda env: session_of(env).session_user)
_fact("current_database current_catalog", "name", "The database.", lambda env: session_of(env).database)


@family("current_schemas(bool) -> name[]", volatility=STABLE, can_raise=False)
def current_schemas(environment: Environment, implicit: bool) -> Array:
    """The schemas of `search_path` that exist; with true, also those that it implies."""
    namespace = session_of(environment).namespace
    ids, schemas = namespace.path.searched if implicit else namespace.path.listed, namespace.catalog.schemas
    return Array.of([schemas[id].name for id in ids if id in schemas])


_fact(
    "current_schema",
    "name",
    "The schema in which new objects are made.",
    lambda env: next(iter(current_schemas(env, False).items), None),
)
_fact(
    "pg_postmaster_start_time",
    "timestamptz",
    "When the server started.",
    lambda env: session_of(env).server_start_time,
)
_fact("pg_backend_pid", "int4", "The connection's number.", lambda env: session_of(env).backend_pid)
_fact("pg_advisory_unlock_all", "void", "For pools: no advisory lock is ever held.", lambda env: "", VOLATILE)
_fact("pg_is_in_recovery", "bool", "False: a server is never a standby.", lambda env: False, VOLATILE)
_fact(
    "pg_client_encoding",
    "name",
    "The client's encoding.",
    lambda env: session_of(env).get_setting("client_encoding"),
)
_fact(
    "version",
    "text",
    "The server's version.",
    lambda env: f"PostgreSQL {session_of(env).get_setting('server_version')}",
)
_fact("random", "float8", "A random value, at least 0 and below 1.", lambda env: random.random(), VOLATILE)
_fact("gen_random_uuid", "uuid", "A random (version 4) UUID.", lambda env: uuid.uuid4().bytes, VOLATILE)


@family("current_setting(text) -> text", volatility=STABLE)
@family("current_setting(text, bool) -> text", volatility=STABLE)
def current_setting(environment: Environment, name: str, missing_ok: bool = False) -> str | None:
    """As SHOW. With true, an unknown setting gives null."""
    try:
        return session_of(environment).get_setting(name)
    except SqlError as error:
        if missing_ok and error.state is SqlState.UNDEFINED_OBJECT:
            return None
        raise


@family("set_config(text, text, bool) -> text", volatility=VOLATILE, strict=False)
def set_config(environment: Environment, name: str | None, value: str | None, local: bool | None) -> str:
    """As SET, or with true as SET LOCAL."""
    if name is None:
        raise SqlError(SqlState.NULL_VALUE_NOT_ALLOWED, "SET requires parameter name")
    return session_of(environment).set_setting(name, value, bool(local))


@family("pg_notify(text, text) -> void", volatility=VOLATILE, strict=False)
def pg_notify(environment: Environment, channel: str | None, payload: str | None) -> str:
    """As NOTIFY."""
    session_of(environment).send_notification(channel or "", payload or "")
    return ""


@family("pg_cancel_backend(int4) -> bool", volatility=VOLATILE)
def pg_cancel_backend(environment: Environment, backend_pid: int) -> bool:
    """Cancels that connection's statement. False if there is no such connection."""
    return session_of(environment).signal(backend_pid, terminate=False)


@family("pg_terminate_backend(int4) -> bool", volatility=VOLATILE)
def pg_terminate_backend(environment: Environment, backend_pid: int) -> bool:
    """Ends that connection. False if there is none."""
    return session_of(environment).signal(backend_pid, terminate=True)


@family("pg_sleep(float8) -> void", volatility=VOLATILE, blocks=True)
def pg_sleep(environment: Environment, seconds: float) -> str:
    """Waits for so many seconds."""
    if seconds > 0:
        session_of(environment).sleep(seconds)
    return ""


@family("pg_sleep_until(timestamptz) -> void", volatility=VOLATILE, blocks=True)
def pg_sleep_until(environment: Environment, time: int) -> str:
    """Waits until that time."""
    return pg_sleep(environment, (time - session_of(environment).clock()) / SECOND)


@family("pg_sleep_for(interval) -> void", volatility=VOLATILE, blocks=True)
def pg_sleep_for(environment: Environment, length: Interval) -> str:
    """Waits for that long."""
    end = shift(session_zone(environment.locale), session_of(environment).clock(), length)
    return pg_sleep_until(environment, checked_timestamp(end))
