"""The rows of the system relations that show the running server. Worker threads compute them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from ivm.sql.parsing.parser import Parsed
from ivm.sql.parsing.tokens import without_strings
from ivm.system.directories import Types
from ivm.system.objects import objects_of
from ivm.system.rows import Row
from ivm.system.rows.database import database_row
from ivm.system.viewpoint import namespace_of
from ivm.types import Interval
from ivm.types.arrays import Array
from ivm.types.calendar import DAY, SECOND, UNIX_EPOCH
from ivm.types.object_names import ObjectName
from ivm.types.zones import database_names, find_zone
from server.connectors import introspection as connectors
from server.models.introspection import models
from server.session import relation_reports, view_reports
from server.settings import checks
from server.settings.definitions import SETTINGS
from storage.trace import Trace
from wire.text import decode_text

if TYPE_CHECKING:
    from server.session.session import Session

_NOT_LISTED = ("is_superuser", "role", "session_authorization")
_PLAIN_KINDS = ("SelectStmt", "InsertStmt", "UpdateStmt", "DeleteStmt", "DeclareCursorStmt", "PrepareStmt")
_CREATE = re.compile(r"\bcreate\s", re.IGNORECASE)  # The dialect makes queries of some definitions.
_LONGEST_QUERY = 1024


def stored(session: Session, ids: Iterable[int]) -> list[Trace]:
    """As last committed."""
    traces = session.shared.database.published.traces
    return [traces[id] for id in ids if id in traces]


def _databases(session: Session) -> Iterator[Row]:
    yield database_row(objects_of(namespace_of(session).catalog), session.database)


def _settings(session: Session) -> Iterator[Row]:
    for key, setting in SETTINGS.items():
        if key in _NOT_LISTED:
            continue
        value, initial = session.get_setting(key), session.settings.initial(key)
        counted = setting.check if isinstance(setting.check, checks.Integer) else None
        row = {"setting": value, "boot_val": setting.default, "reset_val": initial}
        yield {
            "name": setting.name,
            "unit": counted.unit or None if counted else None,
            "category": "Client Connection Defaults" if setting.check else "Preset Options",
            "short_desc": setting.description,
            "context": "user" if setting.check else "internal",
            "vartype": "bool"
            if value in ("on", "off")
            else "real"
            if isinstance(setting.check, checks.Real)
            else "integer"
            if counted or value.isdigit()
            else "string",
            "source": "default" if value == initial else "session",
        } | {column: str(counted.count(key, text)) if counted else text for column, text in row.items()}


def _shown(parsed: Parsed) -> str:
    """A definition may hold a password or a key."""
    text = parsed.text.strip()
    is_plain = parsed.kind in _PLAIN_KINDS and not _CREATE.search(text, 0, _LONGEST_QUERY)
    return text if is_plain else without_strings(text)


def session_state(session: Session) -> str:
    if not session.resting:
        return "active"
    return "idle" + " in transaction" * session.block.explicit + " (aborted)" * session.block.failed


def _wait(session: Session) -> tuple[str | None, str | None]:
    if session.resting:
        return "Client", "ClientRead"
    if session.channel.congested:
        return "Client", "ClientWrite"
    transaction = session.block.transaction
    return ("Lock", "transactionid") if transaction and transaction.owner.awaited else (None, None)


def _activity(viewer: Session) -> Iterator[Row]:
    access, role = viewer.catalog.access, viewer.role
    for session in list(viewer.shared.sessions.values()):
        login, latest = session.login, session.latest
        row: dict[str, object] = {
            "datname": login.database,
            "pid": login.process_id,
            "usesysid": login.role,
            "usename": login.user,
            "application_name": session.settings.get("application_name"),
            "query": "<insufficient privilege>",
        }
        if access.acts_as(role, login.role):
            row |= {
                "client_addr": session.channel.peer[0],
                "client_port": session.channel.peer[1],
                "backend_start": session.start_time,
                "xact_start": session.block.transaction and session.block.start_time,
                "query_start": session.statement_time,
                "state_change": max(session.statement_time, int(session.ready_at * SECOND) + UNIX_EPOCH),
                "state": session_state(session),
                **dict(zip(("wait_event_type", "wait_event"), _wait(session), strict=True)),
                "query": _shown(latest.parsed)[:_LONGEST_QUERY] if latest else "",
                "backend_type": "client backend",
            }
        yield row


def _prepared_statements(session: Session) -> Iterator[Row]:
    types = Types(session.namespace)
    for name, prepared in list(session.statements.items()):
        if name and prepared:
            yield {
                "name": decode_text(name),
                "statement": _shown(prepared.parsed),
                "parameter_types": Array.of(
                    ObjectName(oid, types.name(oid) or str(oid)) for oid in prepared.param_oids or ()
                ),
            }


def _cursors(session: Session) -> Iterator[Row]:
    for name, portal in list(session.portals.by_name.items()):
        if name:
            yield {
                "name": decode_text(name),
                "statement": portal.prepared and _shown(portal.prepared.parsed),
                "is_holdable": portal.hold,
                "is_binary": any(portal.formats),
            }


def _time_zones(session: Session) -> Iterator[Row]:
    now = session.transaction_time
    for name in database_names().values():
        zone = find_zone(name)
        offset = zone.offset_at(now)
        yield {
            "name": name,
            "abbrev": zone.abbreviation(now),
            "utc_offset": Interval(0, 0, offset),
            "is_dst": offset > min(zone.offset_at(now + days * DAY) for days in (-180, -90, 90, 180)),
        }


def _table_statistics(session: Session) -> Iterator[Row]:
    catalog = session.catalog
    for id, relation in catalog.listed.items():
        if relation.indexes:
            yield {
                "relid": id,
                "schemaname": catalog.schemas[relation.schema].name,
                "relname": relation.name,
                "n_live_tup": sum(trace.weight for trace in stored(session, [relation.indexes[0].id])),
            }


def _dump(session: Session) -> Iterator[Row]:
    from server.dump.script import rows

    return rows(session)


LIVE_ROWS: dict[str, Callable[[Session], Iterable[Row]]] = {
    "pg_catalog.pg_database": _databases,
    "pg_catalog.pg_settings": _settings,
    "pg_catalog.pg_stat_activity": _activity,
    "pg_catalog.pg_prepared_statements": _prepared_statements,
    "pg_catalog.pg_cursors": _cursors,
    "pg_catalog.pg_timezone_names": _time_zones,
    "pg_catalog.pg_stat_user_tables": _table_statistics,
    "tidewell.dump": _dump,
    "tidewell.errors": view_reports.errors,
    "tidewell.watermarks": view_reports.watermarks,
    "tidewell.operators": view_reports.operators,
    "tidewell.models": lambda session: models(session.catalog, session.shared.database),
    "tidewell.jobs": lambda session: connectors.jobs(session.shared.database),
    "tidewell.sources": lambda session: connectors.sources(session.shared.database),
    "tidewell.subscriptions": lambda session: connectors.subscriptions(session.shared.database, session.role),
    "tidewell.tables": lambda session: relation_reports.tables(session.shared.database, session.role),
    "tidewell.views": lambda session: relation_reports.views(session.shared.database, session.role),
    "tidewell.dependencies": lambda session: relation_reports.dependencies(
        session.shared.database, session.role
    ),
}
