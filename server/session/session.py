"""All that one client has on the server. It is also the `SessionFacts` that SQL functions see."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from ivm.catalog import Catalog
from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from ivm.plan.nodes import Columns
from ivm.sql.statements import Fetch, TransactionMode
from server.database import Database
from server.execution import Interrupt, Invocation
from server.reports import report
from server.session.block import Block, in_failed_block
from server.session.portals import Portals
from server.session.prepared import Plan, Prepared
from server.settings.values import Settings
from wire.text import decode_text

_MICROSECONDS_BEFORE_2000 = 946_684_800_000_000
_SLEEP_SLICE_SECONDS = 0.02


class Session:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        user: str,
        database_name: str,
        backend_pid: int,
        send: Callable[[bytes], None],
    ) -> None:
        self.user = user
        self.database = database_name
        self.backend_pid = backend_pid
        self.statement_time = self.clock()
        self.settings = settings
        self.statements: dict[bytes, Prepared | None] = {}  # None is an empty query.
        self.portals = Portals()
        self.block = Block(database, settings, self.portals, self.warn)
        self.interrupt = Interrupt()  # Replaced once it has fired, since workers may still be looking at it.
        self._database = database
        self._send = send
        self._environment = Environment(settings.values.locale, self)

    def cancel(self, cause: str) -> None:
        self.interrupt.fire(SqlError(SqlState.QUERY_CANCELED, f"canceling statement due to {cause}"))

    def close(self) -> None:
        self.portals.close_all()
        self.block.rollback()

    def notify(self, severity: str, notice: SqlError) -> None:
        if self.settings.wants(severity):
            self._send(report(severity, notice))

    def warn(self, warning: SqlError) -> None:
        self.notify("WARNING", warning)

    # Statements

    @property
    def catalog(self) -> Catalog:
        return (self.block.transaction or self._database).catalog

    def statement(self, name: bytes) -> Prepared | None:
        try:
            return self.statements[name]
        except KeyError:
            which = f'prepared statement "{decode_text(name)}"' if name else "unnamed prepared statement"
            raise SqlError(SqlState.INVALID_SQL_STATEMENT_NAME, f"{which} does not exist") from None

    def current_plan(self, prepared: Prepared) -> Plan | None:
        """None if it must be planned again. Raises if it may not run now."""
        if self.block.failed and not prepared.parsed.ends_transaction:
            raise in_failed_block()
        return prepared.current_plan(self.catalog, self.settings.values.locale)

    async def replan(self, prepared: Prepared) -> Plan:
        now = self.clock() if self.block.transaction is None else self.block.start_time
        while True:
            plan = await prepared.replan(self.catalog, self.settings.values.locale, now)
            self.interrupt.check()
            if plan.catalog is self.catalog:  # It may have changed while a worker was planning.
                return plan

    def columns(self, plan: Plan) -> Columns | None:
        statement = plan.statement
        if type(statement) is Fetch and not statement.move:
            cursor = self.portals.by_name.get(statement.name.encode())
            return None if cursor is None else cursor.columns
        return plan.columns

    def invocation(self, params: Sequence[Any]) -> Invocation:
        if self._environment.locale is not self.settings.values.locale:
            self._environment = Environment(self.settings.values.locale, self)
        return Invocation(params, self._environment, self.interrupt, self.notify)

    # SessionFacts. Worker threads call these too, while the session waits for them.

    @property
    def transaction_time(self) -> int:
        return self.block.start_time

    def clock(self) -> int:
        return time.time_ns() // 1000 - _MICROSECONDS_BEFORE_2000

    def sleep(self, seconds: float) -> None:
        interrupt, deadline = self.interrupt, time.monotonic() + seconds
        while (remaining := deadline - time.monotonic()) > 0:
            time.sleep(min(remaining, _SLEEP_SLICE_SECONDS))
            interrupt.check()

    def get_setting(self, name: str) -> str:
        match name.lower():
            case "transaction_isolation":
                return self.block.isolation
            case "transaction_read_only":
                return "on" if self.block.read_only else "off"
        return self.settings.get(name)

    def set_setting(self, name: str, value: str | None, local: bool) -> str:
        value = self.settings.checked(name, value)
        match name.lower():
            case "transaction_isolation":
                self.block.set_mode(TransactionMode(isolation=value))
            case "transaction_read_only":
                self.block.set_mode(TransactionMode(read_only=value == "on"))
            case key:
                self.settings.set(key, value, local or key == "transaction_deferrable")
        return value
