"""SQL text to statements that are ready to run, and the cache that spares doing so twice."""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

from ivm.catalog import FIRST_ID, Catalog, UserType
from ivm.catalog.namespace import Namespace, SearchPath
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import Column
from ivm.plan.nodes import Columns
from ivm.sql import Parsed, bind, parse
from ivm.sql.bound.control import Control, Declare, Listen, Show
from ivm.sql.bound.definitions import Definition
from ivm.sql.bound.rows import CopyFrom, CopyTo
from ivm.sql.bound.statements import Statement
from ivm.sql.parsing import lifting
from ivm.sql.query.origins import Origin
from ivm.system.directories import definition_within
from ivm.types import TEXT, UNKNOWN, SqlType, TypeDefinition, array_of, type_with_oid
from ivm.types.integers import Integer
from server.network.reports import as_sql_error
from server.network.results import RowEncoder, binary_flags
from server.settings.definitions import find_setting
from server.statements.compile import Compiled, compile_statement
from wire.errors import WireError
from wire.kernel.frames import plain_numbers
from wire.text import decode_text

INLINE_TEXT_BYTES = 2048  # Longer SQL is parsed and bound off the event loop.
CACHED_TEXT_BYTES = 16 << 10
CACHE_ENTRIES = 512
CACHED_VARIANTS = 16
CACHE_BYTES = 256 << 10  # Of SQL. Its trees and plans take some hundred times as much.


@dataclass(frozen=True, slots=True)
class Plan:
    """A statement bound and compiled for one catalog, search path and locale."""

    catalog: Catalog
    path: SearchPath
    locale: Locale
    statement: Statement
    compiled: Compiled | None  # For COPY TO, DECLARE and LISTEN, of the statement within.
    columns: Columns | None  # Of the result. Those of a FETCH depend on the session, and are not here.
    param_types: tuple[SqlType, ...]
    param_forms: tuple[TypeDefinition, ...]
    param_bounds: tuple[int, ...]  # Digits for a number below its parameter's bound stand for that number.
    uses_clock: bool  # A literal such as 'now' was read as the time of binding.
    reads: tuple[int, ...]
    locks: tuple[int, ...]
    origins: tuple[Origin, ...]
    direct: bool  # The transaction runs it, with no part for the session.
    cleared: set[int] = field(default_factory=set)  # The roles that have been found to have the right to it.
    encoders: dict[bytes, RowEncoder] = field(default_factory=dict)  # By a client's format codes.

    def decode_params(self, packed_formats: bytes, data: list[bytes | None], portal: bytes) -> list[Any]:
        flags = binary_flags(
            packed_formats, len(data), "bind message has {} parameter formats but {} parameters"
        )
        values: list[Any] = plain_numbers(data, self.param_bounds)
        if None not in values and True not in flags:
            return values
        try:
            for at, value in enumerate(data):
                if value is not None and flags[at]:
                    values[at] = self.param_forms[at].receive(value)
                elif value is not None and values[at] is None:
                    values[at] = self.param_forms[at].parse(decode_text(value), self.locale)
        except (SqlError, WireError) as error:
            raise _in_parameter(as_sql_error(error), portal, at + 1, flags[at]) from None
        return values


def _in_parameter(error: SqlError, portal: bytes, number: int, binary: bool) -> SqlError:
    is_text = not binary and error.state is not SqlState.CHARACTER_NOT_IN_REPERTOIRE
    where = f'portal "{decode_text(portal)}"' if portal else "unnamed portal"
    error.context = f"{where} parameter ${number}" + (" = '...'" if is_text else "")
    if error.message == "incorrect binary data format":
        error.message += f" in bind parameter {number}"
    return error


@dataclass(slots=True, eq=False, weakref_slot=True)
class Prepared:
    """One parsed statement, and its latest plan."""

    parsed: Parsed
    param_oids: Sequence[int] | None  # 0 is to be inferred. None if it may have no parameters.
    large: bool = False
    plan: Plan | None = None
    described: bool = False  # A client relies on the plan's types, so a new plan must have the same.
    # Other sessions' plans for the same catalog, so that those with different settings do not take turns.
    _variants: dict[tuple[SearchPath, Locale], Plan] = field(default_factory=dict)

    def current_plan(self, namespace: Namespace, locale: Locale) -> Plan | None:
        plan = self.plan
        if plan is None or plan.catalog is not namespace.catalog or (plan.uses_clock and not self.described):
            return None
        if (plan.locale is locale or plan.locale == locale) and plan.path == namespace.path:
            return plan
        return self._variants.get((namespace.path, locale))

    async def replan(self, namespace: Namespace, locale: Locale, clock: int, *, at_once: bool) -> Plan:
        if self.large and not at_once:
            plan = await asyncio.to_thread(self._make_plan, namespace, locale, clock)
        else:
            plan = self._make_plan(namespace, locale, clock)
        if self.described and self.plan is not None and _shape(plan.columns) != _shape(self.plan.columns):
            raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, "cached plan must not change result type")
        if (
            self.plan is None
            or self.plan.catalog is not plan.catalog
            or len(self._variants) >= CACHED_VARIANTS
        ):
            self._variants = {}
        elif not self.plan.uses_clock:
            self._variants[self.plan.path, self.plan.locale] = self.plan
        self.plan = plan
        return plan

    def forget_plans(self, catalog: Catalog) -> None:
        if self.plan is not None and self.plan.catalog is catalog and not self.described:
            self.plan, self._variants = None, {}

    def for_client(self, plan: Plan) -> Prepared:
        return Prepared(
            self.parsed, [each.oid for each in plan.param_types], self.large, plan, described=True
        )

    def _make_plan(self, namespace: Namespace, locale: Locale, clock: int) -> Plan:
        catalog = namespace.catalog
        given = [_param_type(oid, catalog) for oid in self.param_oids or ()]
        bound = bind(
            self.parsed,
            catalog,
            locale,
            given,
            allow_params=self.param_oids is not None,
            clock=clock,
            path=namespace.path,
        )
        statement, compiled, columns = bound.statement, None, None
        if isinstance(statement, CopyTo | Declare | Listen):
            compiled = compile_statement(statement.source, catalog) if statement.source else None
        elif isinstance(statement, Show):
            columns = _show_columns(statement.name)
        elif not isinstance(statement, Control):
            compiled = compile_statement(statement, catalog)
            columns = compiled.columns
        types, direct = bound.param_types, not isinstance(statement, Control | Definition | CopyFrom | CopyTo)
        forms = tuple(definition_within(namespace, type) for type in types)
        return Plan(
            catalog,
            namespace.path,
            locale,
            statement,
            compiled,
            columns,
            types,
            forms,
            tuple(form.greatest + 1 if isinstance(form, Integer) else 0 for form in forms),
            bound.uses_clock,
            bound.reads,
            bound.locks,
            bound.origins,
            direct,
        )


def _param_type(oid: int, catalog: Catalog) -> SqlType | None:
    if oid in (0, UNKNOWN.oid):
        return None
    if oid >= FIRST_ID:
        for enum in (entry.type for entry in catalog.of_type(UserType).values()):
            for each in (enum, array_of(enum)):
                if each.oid == oid:
                    return each
    return type_with_oid(oid)


def _shape(columns: Columns | None) -> list[tuple[str, SqlType]] | None:
    return None if columns is None else [(column.name, column.type) for column in columns]


def _show_columns(name: str | None) -> Columns:
    names = ("name", "setting", "description") if name is None else (find_setting(name).name,)
    return tuple(Column(TEXT, place, each) for place, each in enumerate(names))


class StatementCache:
    """The statements of recent SQL texts, shared by all sessions. No OIDs at all means a simple query."""

    def __init__(self) -> None:
        self._scripts: OrderedDict[tuple[bytes, tuple[int, ...] | None], list[Prepared]] = OrderedDict()
        self._size = 0
        self._liftable: dict[tuple[bytes, ...], list[int]] = {}  # By the text around the literals.
        self._planned: dict[Catalog, WeakSet[Prepared]] = {}

    def note_plan(self, prepared: Prepared, catalog: Catalog) -> None:
        """Only the latest catalogs keep their plans, since each plan keeps a whole catalog in memory."""
        self._planned.setdefault(catalog, WeakSet()).add(prepared)
        if len(self._planned) > CACHED_VARIANTS:
            oldest = next(iter(self._planned))
            for each in self._planned.pop(oldest):
                each.forget_plans(oldest)

    def find(self, text: bytes, param_oids: tuple[int, ...] | None) -> list[Prepared] | None:
        key = text, param_oids
        if (script := self._scripts.get(key)) is not None:
            self._scripts.move_to_end(key)
        return script

    async def add(self, text: bytes, param_oids: tuple[int, ...] | None) -> list[Prepared]:
        key = text, param_oids
        if len(text) > INLINE_TEXT_BYTES:
            script = await asyncio.to_thread(_parse_script, text, param_oids)
        else:
            script = _parse_script(text, param_oids)
        if _size_of(*key) <= CACHED_TEXT_BYTES and key not in self._scripts:
            self._scripts[key] = script
            self._size += _size_of(*key)
            while len(self._scripts) > CACHE_ENTRIES or self._size > CACHE_BYTES:
                self._size -= _size_of(*self._scripts.popitem(last=False)[0])
            if param_oids is None and len(script) == 1:
                self._learn(script[0].parsed, lifting.split_literals(text))
        return script

    def _learn(self, parsed: Parsed, pieces: list[bytes]) -> None:
        if places := lifting.liftable(parsed, pieces):
            self._liftable[tuple(pieces[::2])] = places
            if len(self._liftable) > CACHE_ENTRIES:
                del self._liftable[next(iter(self._liftable))]

    async def lifted(self, text: bytes) -> tuple[Prepared, list[bytes | None]] | None:
        """A simple query like an earlier one but for its literals, as a statement and its parameters."""
        if len(text) > CACHED_TEXT_BYTES:
            return None
        pieces = lifting.split_literals(text)
        if (places := self._liftable.get(tuple(pieces[::2]))) is None:
            return None
        template, oids, values = lifting.lift(pieces, places)
        prepared, *others = self.find(template, oids) or await self.add(template, oids)
        if prepared.plan is None and not lifting.is_lifted(prepared.parsed, len(values)):
            return None
        return None if others else (prepared, values)


def _size_of(text: bytes, param_oids: tuple[int, ...] | None) -> int:
    return len(text) + len(param_oids or ())


def _parse_script(text: bytes, param_oids: tuple[int, ...] | None) -> list[Prepared]:
    return [
        Prepared(parsed, param_oids, (parsed.length or len(text) - parsed.location) > INLINE_TEXT_BYTES)
        for parsed in parse(decode_text(text))
    ]
