"""Sequences as one session uses them: its rights to them, and the values that it last drew."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ivm.catalog import SequenceGenerator
from ivm.catalog.access import Privilege
from ivm.errors import SqlError, SqlState
from server.security.privileges import Guard, denied

if TYPE_CHECKING:
    from server.session.session import Session


class SessionSequences:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._shared = session.shared.database.sequences
        self._current: dict[int, int] = {}
        self._latest: int | None = None  # The sequence of the last nextval().

    def discard(self) -> None:
        self._current, self._latest = {}, None

    def state(self, sequence: SequenceGenerator) -> tuple[int, bool]:
        return self._shared.state(sequence)

    def draw(self, id: int, most: int, *, privileged: bool = False) -> range:
        sequence = self._find(id, *(() if privileged else (Privilege.USAGE, Privilege.UPDATE)))
        self._prepare_to_change(sequence, "nextval()")
        values = self._shared.take(sequence, most)
        self._current[id], self._latest = values[-1], id
        return values

    def current(self, id: int | None) -> int:
        if id is None and ((id := self._latest) is None or id not in self._session.catalog.sequences):
            message = "lastval is not yet defined in this session"
            raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        sequence = self._find(id, Privilege.USAGE, Privilege.SELECT)
        if id not in self._current:
            message = f'currval of sequence "{sequence.name}" is not yet defined in this session'
            raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        return self._current[id]

    def set(self, id: int, value: int, called: bool) -> None:
        sequence = self._find(id, Privilege.UPDATE)
        self._prepare_to_change(sequence, "setval()")
        if not sequence.minimum <= value <= sequence.maximum:
            bounds = f'sequence "{sequence.name}" ({sequence.minimum}..{sequence.maximum})'
            message = f"setval: value {value} is out of bounds for {bounds}"
            raise SqlError(SqlState.NUMERIC_VALUE_OUT_OF_RANGE, message)
        self._shared.set(sequence, value, called)
        if called:
            self._current[id] = value

    def _find(self, id: int, *enough: Privilege) -> SequenceGenerator:
        """Any one of the privileges will do."""
        catalog = self._session.catalog
        if (sequence := catalog.sequences.get(id)) is None:
            if id in catalog.relations:
                raise SqlError(
                    SqlState.WRONG_OBJECT_TYPE, f'"{catalog.relations[id].name}" is not a sequence'
                )
            raise SqlError(SqlState.UNDEFINED_TABLE, f"there is no sequence with OID {id}")
        if enough and catalog.access.roles:
            guard = Guard(catalog, self._session.settings.values.role)
            if not any(guard.has(id, privilege) for privilege in enough):
                raise denied(f"permission denied for sequence {sequence.name}")
        return sequence

    def _prepare_to_change(self, sequence: SequenceGenerator, function: str) -> None:
        if (transaction := self._session.block.transaction) is not None:
            if transaction.read_only and not transaction.catalog.is_temporary(sequence):
                transaction.check_writable(function)
            transaction.has_counted = True
