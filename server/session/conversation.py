"""The flow of the simple and the extended query protocol: what each message does, and what is answered."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import time
from typing import Any

from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql.bound.control import Fetch
from ivm.types import INTERVAL
from server.network.channel import Channel, Disconnected
from server.network.reports import as_sql_error, report
from server.network.results import EXHAUSTED, RowReader, row_encoder, send_rows
from server.security.privileges import conceal
from server.session.block import in_failed_block
from server.session.dispatch import start
from server.session.portals import Portal
from server.session.prepared import Plan, Prepared
from server.session.session import Session, clock
from server.settings.definitions import REPORTED
from server.settings.values import Values
from server.statements.execution import Interrupt
from server.statements.queries import ReadyRows
from server.transactions.transaction import StalePlan
from wire import backend, frontend
from wire.errors import FramingError, WireError
from wire.kernel.frames import decode_bind
from wire.text import decode_text

logger = logging.getLogger(__name__)

_PLANNED_STATEMENTS = 100  # A longer script keeps no plans, which take far more memory than its text.
_ENCODERS_A_PLAN = 4
_INLINE_BIND_BYTES = 32 << 10  # Longer parameters are read off the event loop.
_COUNTED_TAGS = frozenset(("SELECT", "SUBSCRIBE", "FETCH"))
_COPY_REMAINS = (frontend.COPY_DATA, frontend.COPY_DONE, frontend.COPY_FAIL)  # Of one that has failed.
_NO_REQUEST = frozenset((*_COPY_REMAINS, frontend.FLUSH))
_DESCRIBE_UNNAMED, _EXECUTE_UNNAMED = (frontend.DESCRIBE, b"P\0"), (frontend.EXECUTE, bytes(5))
_ENDS_IN_READY = frozenset((frontend.QUERY, frontend.SYNC, frontend.FUNCTION_CALL))


class Conversation:
    def __init__(self, channel: Channel, session: Session) -> None:
        self._channel = channel
        self._send = channel.send
        self._messages = channel.reader.ready
        self._session = session
        self._block = session.block
        self._portals = session.portals
        self._mailbox = session.mailbox
        self._cache = session.shared.statements
        self._reported: Values | None = None
        self._told: dict[str, str] = {}  # The settings as the client knows them.
        self._idle_timer: asyncio.TimerHandle | None = None
        self._handlers: dict[int, Callable[[bytes], Awaitable[None] | None]] = {
            frontend.QUERY: self._query,
            frontend.PARSE: self._parse,
            frontend.BIND: self._bind,
            frontend.DESCRIBE: self._describe,
            frontend.EXECUTE: self._execute,
            frontend.CLOSE: self._close,
            frontend.SYNC: self._sync,
            frontend.FLUSH: lambda _: channel.flush(),
            frontend.FUNCTION_CALL: self._function_call,
            **dict.fromkeys(_COPY_REMAINS, lambda _: None),
        }

    async def run(self) -> None:
        """Returns when the client says goodbye. Raises what must end the connection."""
        channel, session, handlers, messages = self._channel, self._session, self._handlers, self._messages
        skips_to_sync = False
        self._report_settings()
        self._send(backend.backend_key_data(session.login.process_id, session.login.secret))
        self._ready()
        while True:
            if channel.step():
                await channel.give_way()
            if not messages:
                await channel.receive()
            kind, body = messages.popleft()
            if session.resting and kind not in _NO_REQUEST:
                self.end_rest()
            if (handler := handlers.get(kind)) is None:
                if kind == frontend.TERMINATE:
                    return
                raise frontend.unknown_message(kind)
            if skips_to_sync:
                if kind != frontend.SYNC:
                    continue
                skips_to_sync = False
            if session.interrupt.error is not None:  # It was meant for a statement that has ended.
                session.interrupt = Interrupt()
            try:
                if (pending := handler(body)) is not None:
                    await pending
            except (Disconnected, FramingError):
                raise
            except Exception as error:
                self._fail(error)
                skips_to_sync = kind not in _ENDS_IN_READY
            if kind in _ENDS_IN_READY:
                self._ready()

    def end_rest(self) -> None:
        self._session.resting = self._mailbox.idle = False
        if self._idle_timer is not None:
            self._idle_timer.cancel()
            self._idle_timer = None

    def _fail(self, error: Exception) -> None:
        if self._channel.ended:
            raise Disconnected
        self._block.fail()
        error = as_sql_error(error)
        self._session.shared.database.statistics.errors[error.state] += 1
        logger.debug("a statement failed", extra={"pid": self._session.backend_pid, "sqlstate": error.state})
        self._send(report("ERROR", error))
        self._channel.flush()

    def _ready(self) -> None:
        block, values = self._block, self._session.settings.values
        if values is not self._reported:
            self._report_settings()
        if block.explicit:
            self._send(backend.READY_IN_FAILED_TRANSACTION if block.failed else backend.READY_IN_TRANSACTION)
        else:
            self._mailbox.idle = True
            if self._mailbox.undelivered:
                self._mailbox.deliver()
            self._send(backend.READY_IDLE)
        block.in_script, self._session.resting = False, True
        self._session.ready_at = time()
        self._channel.flush_answer()
        if seconds := values.idle_in_transaction_timeout if block.explicit else values.idle_timeout:
            farewell = _idle_too_long(block.explicit)
            self._idle_timer = asyncio.get_running_loop().call_later(seconds, self._channel.hang_up, farewell)

    def _report_settings(self) -> None:
        self._reported = self._session.settings.values
        for name in REPORTED:
            if (value := self._session.get_setting(name)) != self._told.get(name):
                self._told[name] = value
                self._send(backend.parameter_status(name, value))

    # The simple protocol

    async def _query(self, body: bytes) -> None:
        session, block = self._session, self._block
        session.statement_time = clock()
        session.statements.pop(b"", None)
        if self._portals.by_name:
            self._portals.close(b"")
        text = frontend.decode_string(body)
        script = self._cache.find(text, None)
        completion = None
        if script is None and (lifted := await self._lifted(text)) is not None:
            completion = await self._run_simple(*lifted)
        if completion is None:
            completion = await self._run_script(script or await self._cache.add(text, None))
        if not block.explicit:
            session.interrupt.check()
            await block.commit()
        self._send(completion)

    async def _lifted(self, text: bytes) -> tuple[Prepared, Plan, list[Any]] | None:
        """Any error is left for the text itself to raise, with its own words and position."""
        session = self._session
        try:
            if (lifted := await self._cache.lifted(text)) is None:
                return None
            prepared, values = lifted
            plan = session.current_plan(prepared) or await session.replan(prepared)
            if INTERVAL in plan.param_types:  # Its text means what its destination's modifier says.
                return None
            return prepared, plan, plan.decode_params(b"", values, b"")
        except (SqlError, WireError):
            return None

    async def _run_script(self, script: list[Prepared]) -> bytes:
        session, channel = self._session, self._channel
        self._block.in_script = len(script) > 1
        completion = backend.EMPTY_QUERY
        for place, prepared in enumerate(script):
            if place:
                self._send(completion)
                if channel.step():
                    await channel.give_way(session.interrupt)
                session.interrupt.check()
            plan = session.current_plan(prepared) or await session.replan(prepared)
            while (answer := await self._run_simple(prepared, plan, [])) is None:
                plan = await session.replan(prepared, overtaken=True)
            if len(script) > _PLANNED_STATEMENTS:
                prepared.forget_plans(plan.catalog)
            completion = answer
        return completion

    async def _run_simple(self, prepared: Prepared, plan: Plan, params: list[Any]) -> bytes | None:
        formats = b""
        if type(plan.statement) is Fetch:
            formats = self._portals.get(plan.statement.name.encode(), "cursor").formats
        portal = self._new_portal(prepared, plan, params, formats)
        try:
            return await self._run(portal, plan, None, not self._block.in_script, describe=True)
        finally:
            portal.close()

    # The extended protocol

    async def _parse(self, body: bytes) -> None:
        session = self._session
        session.statement_time = clock()  # Planning reads it, for a literal such as 'now'.
        name, text, param_oids = frontend.decode_parse(body)
        if not name:
            session.statements.pop(name, None)
        script = self._cache.find(text, param_oids) or await self._cache.add(text, param_oids)
        if len(script) > 1:
            raise SqlError(SqlState.SYNTAX_ERROR, "cannot insert multiple commands into a prepared statement")
        prepared = None
        if script:
            prepared = script[0].for_client(
                session.current_plan(script[0]) or await session.replan(script[0])
            )
        session.keep_statement(name, prepared)
        self._send(backend.PARSE_COMPLETE)

    async def _bind(self, body: bytes) -> None:
        session = self._session
        session.statement_time = clock()
        name, statement_name, param_formats, data, result_formats = decode_bind(body)
        prepared = session.statement(statement_name)
        plan = (session.current_plan(prepared) or await session.replan(prepared)) if prepared else None
        required = len(plan.param_types) if plan else 0
        if len(data) != required:
            supplied = f"bind message supplies {len(data)} parameters"
            message = (
                f'{supplied}, but prepared statement "{decode_text(statement_name)}" requires {required}'
            )
            raise SqlError(SqlState.PROTOCOL_VIOLATION, message)
        if plan is None and self._block.failed:
            raise in_failed_block()
        if name in self._portals.by_name:
            self._portals.claim(name)
        if plan is None:
            portal = Portal(None, (), None, None)
        else:
            if is_small := len(body) <= _INLINE_BIND_BYTES:
                params = plan.decode_params(param_formats, data, name)
            else:
                params = await asyncio.to_thread(plan.decode_params, param_formats, data, name)
            portal = self._new_portal(prepared, plan, params, result_formats)
        self._portals.by_name[name] = portal
        self._send(backend.BIND_COMPLETE)
        # Drivers send these with the Bind. Taking them here spares finding and checking the portal again.
        messages = self._messages
        if name or plan is None or len(messages) < 2 or self._block.failed:
            return
        if messages[0] == _DESCRIBE_UNNAMED:
            messages.popleft()
            self._send(backend.NO_DATA if portal.encoder is None else portal.encoder.description)
        if messages[0] == _EXECUTE_UNNAMED and is_small:
            messages.popleft()
            is_last = bool(messages) and messages[0][0] == frontend.SYNC
            self._send(await self._run(portal, plan, None, is_last) or await self._run_afresh(portal, None))

    def _new_portal(
        self, prepared: Prepared | None, plan: Plan, params: list[object], formats: bytes
    ) -> Portal:
        if (encoder := plan.encoders.get(formats)) is not None or (plan.direct and plan.columns is None):
            return Portal(prepared, params, plan.columns, encoder)
        columns = plan.columns if plan.direct else self._session.columns(plan)
        encoder = None if columns is None else row_encoder(columns, formats, plan.locale, plan.origins)
        if plan.direct and encoder is not None and len(plan.encoders) < _ENCODERS_A_PLAN:
            plan.encoders[formats] = encoder
        return Portal(prepared, params, columns, encoder)

    def _describe(self, body: bytes) -> Awaitable[None] | None:
        is_portal, name = frontend.decode_target(body, "DESCRIBE")
        if not is_portal:
            return self._describe_statement(self._session.statement(name))
        encoder = self._portals.get(name, "portal").encoder
        if encoder is not None and self._block.failed:
            raise in_failed_block()
        self._send(backend.NO_DATA if encoder is None else encoder.description)
        return None

    async def _describe_statement(self, prepared: Prepared | None) -> None:
        session, plan = self._session, prepared.plan if prepared else None
        if prepared and plan and session.columns(plan) is not None:
            plan = session.current_plan(prepared) or await session.replan(prepared)
        self._send(backend.parameter_description([each.oid for each in plan.param_types] if plan else []))
        if plan is None or (columns := session.columns(plan)) is None:
            self._send(backend.NO_DATA)
        else:
            self._send(row_encoder(columns, b"", plan.locale, plan.origins).description)

    async def _execute(self, body: bytes) -> None:
        session = self._session
        name, limit = frontend.decode_execute(body)
        portal = self._portals.get(name, "portal")
        session.statement_time = clock()
        if portal.tag is None:
            answer = backend.EMPTY_QUERY if portal.prepared is None else None
        elif self._block.failed:
            raise in_failed_block()
        elif portal.rows is None:
            message = f'portal "{decode_text(name)}" cannot be run'
            raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        else:
            answer = await self._run(portal, None, limit)
        if answer is None:
            assert portal.prepared is not None
            plan = session.current_plan(portal.prepared) or await session.replan(portal.prepared)
            answer = await self._run(portal, plan, limit) or await self._run_afresh(portal, limit)
        self._send(answer)

    async def _run_afresh(self, portal: Portal, limit: int | None) -> bytes:
        """After its plan has gone stale."""
        assert portal.prepared is not None
        while True:
            plan = await self._session.replan(portal.prepared, overtaken=True)
            if (answer := await self._run(portal, plan, limit)) is not None:
                return answer

    def _close(self, body: bytes) -> None:
        is_portal, name = frontend.decode_target(body, "CLOSE")
        if is_portal:
            self._portals.close(name)
        else:
            self._session.statements.pop(name, None)
        self._send(backend.CLOSE_COMPLETE)

    def _sync(self, body: bytes) -> Awaitable[None] | None:
        return None if self._block.explicit else self._block.end_implicit()

    def _function_call(self, body: bytes) -> None:
        raise unsupported("the FunctionCall message")

    # Both

    async def _run(
        self,
        portal: Portal,
        plan: Plan | None,
        limit: int | None,
        is_last: bool = False,
        describe: bool = False,
    ) -> bytes | None:
        """Starts the portal if given its plan, and sends rows.

        Returns the message to follow them, or None if the plan went stale before it had done anything.
        """
        session, timer = self._session, None
        session.latest = portal.prepared
        if seconds := session.settings.values.statement_timeout:
            timer = asyncio.get_running_loop().call_later(seconds, session.cancel, "statement timeout")
        try:
            batch = None
            if plan is not None:
                outcome = await start(session, plan, portal.params, portal.columns, is_last)
                portal.tag, rows = outcome.tag, outcome.rows
                if rows is None:
                    return backend.command_complete(outcome.tag)
                if limit is None and type(rows) is ReadyRows and (batch := rows.all_at_once()) is not None:
                    portal.rows = EXHAUSTED
                else:
                    portal.rows = RowReader(rows)
            tag = portal.tag
            assert tag is not None
            if portal.rows is None or portal.encoder is None:
                return backend.command_complete(tag)
            if describe:
                self._send(portal.encoder.description)
            if batch is not None:
                self._send(portal.encoder.encode(batch, count := len(batch.weights)))
            else:
                count = await send_rows(self._channel, portal.rows, portal.encoder, session.interrupt, limit)
            if count == limit:
                return backend.PORTAL_SUSPENDED
            return backend.command_complete(f"{tag} {count}" if tag in _COUNTED_TAGS else tag)
        except StalePlan:
            return None
        except SqlError as error:
            if plan is not None and plan.compiled is not None:
                conceal(error, plan.catalog, session.settings.values.role, plan.compiled.statement)
            raise
        finally:
            if timer is not None:
                timer.cancel()


def _idle_too_long(in_transaction: bool) -> SqlError:
    if in_transaction:
        message = "terminating connection due to idle-in-transaction timeout"
        return SqlError(SqlState.IDLE_IN_TRANSACTION_SESSION_TIMEOUT, message)
    return SqlError(SqlState.IDLE_SESSION_TIMEOUT, "terminating connection due to idle-session timeout")
