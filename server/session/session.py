"""All that one client has on the server. It is also the `SessionFacts` that SQL functions see."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ivm.catalog import Catalog
from ivm.catalog.access import SUPERUSER
from ivm.catalog.namespace import Namespace, SearchPath, temporary_schema_name
from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from ivm.operators.step import Pace
from ivm.plan.nodes import Columns
from ivm.sql.bound.control import Execute, Fetch, TransactionMode
from ivm.sql.bound.rows import Subscribe
from ivm.system.rows import Row
from server.connectors.preview import Preview
from server.connectors.tables import Linked
from server.database import Database
from server.network.channel import Channel
from server.network.reports import report
from server.security.privileges import Guard, denied
from server.security.tokens import Grant, parsed_filter, relation_named
from server.session.block import Block, in_failed_block
from server.session.ending import drop_temporary_schemas
from server.session.feeds import GuardedFeed
from server.session.introspection import LIVE_ROWS, stored
from server.session.notifications import Mailbox, checked_notification
from server.session.portals import Portals
from server.session.prepared import Plan, Prepared, StatementCache
from server.session.sequences import SessionSequences
from server.settings.checks import schema_names
from server.settings.definitions import NO_ROLE
from server.settings.values import Settings, Values
from server.statements.execution import Interrupt, Invocation, Outcome
from storage.trace import Trace
from storage.workspace import Spill
from wire.text import decode_text

_MICROSECONDS_BEFORE_2000 = 946_684_800_000_000
_SLEEP_SLICE_SECONDS = 0.02


def clock() -> int:
    """The present, as a timestamptz."""
    return time.time_ns() // 1000 - _MICROSECONDS_BEFORE_2000


@dataclass(frozen=True, slots=True)
class Shared:
    """What all of a server's sessions have in common."""

    database: Database
    start_time: int = field(default_factory=clock)
    statements: StatementCache = field(default_factory=StatementCache)
    listeners: dict[str, set[Mailbox]] = field(default_factory=dict)  # By channel.
    sessions: dict[int, Session] = field(default_factory=dict)  # By process id.


@dataclass(frozen=True, slots=True)
class Login:
    user: str
    role: int
    database: str
    process_id: int
    secret: bytes  # For cancelling.


class Session:
    clock = staticmethod(clock)

    def __init__(self, shared: Shared, channel: Channel, login: Login, settings: Settings) -> None:
        self.shared: Shared = shared
        self.channel = channel
        self.login = login
        self.database = login.database
        self.backend_pid = login.process_id
        self.statement_time = self.start_time = clock()
        self.server_start_time = shared.start_time
        self.latest: Prepared | None = None  # The statement that is running, or ran last.
        self.resting = False  # It has said that it is ready, and nothing has come since.
        self.ready_at = 0.0  # When it last said so, in Unix time, which is the cheapest to read.
        self.settings = settings
        self.statements: dict[bytes, Prepared | None] = {}  # None is an empty query.
        self.portals = Portals()
        self.mailbox = Mailbox(shared.listeners, channel, login.process_id)
        self.block = Block(shared.database, settings, self.portals, self.mailbox, self.warn, self.invocation)
        self.sequences = SessionSequences(self)
        self._namespace: tuple[Values, Namespace] | None = None
        self._last_current: tuple[Plan | None, Values | None] = None, None  # Spares the next check.
        self.interrupt = Interrupt()  # Replaced once it has fired, since workers may still be looking at it.
        self._environment = Environment(settings.values.locale, self)

    def start_with(self, given: Iterable[tuple[str, str]]) -> None:
        for name, text in given:
            self.settings.set_default(name, self._checked(name, text))

    def cancel(self, cause: str = "user request") -> None:
        self.interrupt.fire(SqlError(SqlState.QUERY_CANCELED, f"canceling statement due to {cause}"))

    async def close(self) -> None:
        self.portals.close_all()
        self.block.rollback()
        self.mailbox.leave(None)
        if self.namespace.path.temporary:
            await drop_temporary_schemas(self.shared.database, temporary_schema_name(self.backend_pid))

    def notify(self, severity: str, notice: SqlError) -> None:
        if self.settings.wants(severity):
            self.channel.send(report(severity, notice))

    def warn(self, warning: SqlError) -> None:
        self.notify("WARNING", warning)

    # Statements

    @property
    def catalog(self) -> Catalog:
        return (self.block.transaction or self.shared.database).catalog

    @property
    def namespace(self) -> Namespace:
        catalog, values = (self.block.transaction or self.shared.database).catalog, self.settings.values
        known = self._namespace
        if known is None or known[0] is not values or known[1].catalog is not catalog:
            names = schema_names(values.current["search_path"])
            path = SearchPath.resolve(catalog, names, values.role, self.user, self.backend_pid)
            known = self._namespace = values, Namespace(catalog, path)
        return known[1]

    def statement(self, name: bytes) -> Prepared | None:
        try:
            return self.statements[name]
        except KeyError:
            which = f'prepared statement "{decode_text(name)}"' if name else "unnamed prepared statement"
            raise SqlError(SqlState.INVALID_SQL_STATEMENT_NAME, f"{which} does not exist") from None

    def keep_statement(self, name: bytes, prepared: Prepared | None) -> None:
        if name in self.statements:
            message = f'prepared statement "{decode_text(name)}" already exists'
            raise SqlError(SqlState.DUPLICATE_PREPARED_STATEMENT, message)
        self.statements[name] = prepared

    def current_plan(self, prepared: Prepared) -> Plan | None:
        """None if it must be planned again. Raises if it may not run now."""
        block, values = self.block, self.settings.values
        if block.failed and not prepared.parsed.ends_transaction:
            raise in_failed_block()
        plan, under = self._last_current
        if plan is prepared.plan and under is values and plan is not None:
            catalog = (block.transaction or self.shared.database).catalog
            if plan.catalog is catalog and not plan.uses_clock:
                return plan
        plan = prepared.current_plan(self.namespace, values.locale)
        self._last_current = plan, values
        return plan

    async def replan(self, prepared: Prepared, *, overtaken: bool = False) -> Plan:
        """One that a definition has overtaken is planned on the event loop, where no other can."""
        now = self.statement_time if self.block.transaction is None else self.block.start_time
        while True:
            plan = await prepared.replan(self.namespace, self.settings.values.locale, now, at_once=overtaken)
            self.shared.statements.note_plan(prepared, plan.catalog)
            self.interrupt.check()
            if plan.catalog is self.catalog or (plan.compiled and plan.compiled.fits(self.catalog)):
                return plan
            overtaken = True

    def columns(self, plan: Plan) -> Columns | None:
        statement = plan.statement
        if type(statement) is Fetch and not statement.move:
            cursor = self.portals.by_name.get(statement.name.encode())
            return None if cursor is None else cursor.columns
        if type(statement) is Execute:
            prepared = self.statements.get(statement.name.encode())
            return None if prepared is None or prepared.plan is None else prepared.plan.columns
        return plan.columns

    def invocation(self, params: Sequence[Any]) -> Invocation:
        values = self.settings.values
        if self._environment.locale is not values.locale:
            self._environment = Environment(values.locale, self)
        return Invocation(params, self._environment, self.interrupt, self.notify, values.lock_timeout)

    def execute(self, plan: Plan, params: Sequence[Any]) -> Awaitable[Outcome]:
        """Hands what the plan has compiled to the open transaction."""
        transaction, compiled = self.block.transaction, plan.compiled
        assert transaction is not None and compiled is not None
        self.block.has_read = True
        running = transaction.execute(compiled, self.invocation(params))
        if type(compiled.statement) is Subscribe:
            return GuardedFeed.around(running, self.shared.database, self.settings.values.role, plan.reads)
        return running

    # SessionFacts. Worker threads call these too, while the session waits for them.

    @property
    def role(self) -> int:
        return self.settings.values.role

    @property
    def superuser_name(self) -> str | None:
        return self.login.user if self.login.role == SUPERUSER else None

    @property
    def user(self) -> str:
        return self._role_name(self.settings.values.role)

    @property
    def session_user(self) -> str:
        return self._role_name(self.settings.values.session_role)

    def _role_name(self, id: int) -> str:
        role = self.catalog.access.role(id)
        return self.login.user if role is None or id == self.login.role else role.name

    @property
    def transaction_time(self) -> int:
        return self.block.start_time

    def sleep(self, seconds: float) -> None:
        interrupt, deadline = self.interrupt, time.monotonic() + seconds
        while (remaining := deadline - time.monotonic()) > 0:
            time.sleep(min(remaining, _SLEEP_SLICE_SECONDS))
            interrupt.check()

    def send_notification(self, channel: str, payload: str) -> None:
        self.block.actions.append(checked_notification(channel, payload))

    def signal(self, backend_pid: int, terminate: bool) -> bool:
        other, access, role = (
            self.shared.sessions.get(backend_pid),
            self.catalog.access,
            self.settings.values.role,
        )
        if other is None:
            return False
        action, object = ("terminate", "process") if terminate else ("cancel", "query")
        if access.is_superuser(other.login.role) and not access.is_superuser(role):
            raise denied(f"must be a superuser to {action} superuser {object}")
        if not access.acts_as(role, other.login.role):
            raise denied(f"must be a member of the role whose {object} is to {action}")
        self.channel.loop.call_soon_threadsafe(other.channel.terminate if terminate else other.cancel)
        return True

    def feed_token(self, name: str, filter: str, expires: int) -> str:
        relation = relation_named(self.namespace, name)
        Guard(self.catalog, self.role).read([relation.id])
        grant = Grant(relation.id, self.role, parsed_filter(filter, relation), expires)
        return self.shared.database.signer.sign(grant)

    def live_rows(self, relation: str) -> Iterable[Row]:
        return LIVE_ROWS[relation](self)

    def preview(self, table: int, most: int | None, pace: Pace, spill: Spill | None) -> dict[int, Trace]:
        database, catalog = self.shared.database, self.catalog
        linked = Linked(catalog.relations[table], database.connectors.site)
        preview = Preview(linked, catalog, database.take_row_numbers)
        traces = preview.read(pace, spill, most)
        if preview.warning is not None:
            self.channel.loop.call_soon_threadsafe(self.warn, preview.warning)
        return traces

    def stored_bytes(self, traces: Iterable[int]) -> int:
        return sum(trace.size for trace in stored(self, traces))

    def get_setting(self, name: str) -> str:
        match name.lower():
            case "transaction_isolation":
                return self.block.isolation
            case "transaction_read_only":
                return "on" if self.block.read_only else "off"
            case "is_superuser":
                return "on" if self.catalog.access.is_superuser(self.settings.values.role) else "off"
            case "session_authorization":
                return self.session_user
            case "role" if self.settings.get(name) != NO_ROLE:
                return self.user
        return self.settings.get(name)

    def set_setting(self, name: str, value: str | None, local: bool) -> str:
        value = self._checked(name, value)
        match name.lower():
            case "transaction_isolation":
                self.block.set_mode(TransactionMode(isolation=value))
            case "transaction_read_only":
                self.block.set_mode(TransactionMode(read_only=value == "on"))
            case key:
                self.settings.set(key, value, local or key == "transaction_deferrable")
        return self.get_setting(name)

    def _checked(self, name: str, text: str | None) -> str:
        """The two settings that name a role hold its id, since the name may pass to another."""
        key = name.lower()
        if key not in ("role", "session_authorization") or text is None or (key, text) == ("role", NO_ROLE):
            return self.settings.checked(name, text)
        access = self.catalog.access
        role = access.role_named(text) or (access.role(self.login.role) if text == self.login.user else None)
        if role is None:
            raise SqlError(SqlState.INVALID_PARAMETER_VALUE, f'role "{text}" does not exist')
        if key == "role":
            if not access.is_member(self.settings.values.session_role, role.id):
                raise denied(f'permission denied to set role "{text}"')
        elif role.id != self.login.role and not access.is_superuser(self.login.role):
            raise denied(f'permission denied to set session authorization "{text}"')
        return str(role.id)
