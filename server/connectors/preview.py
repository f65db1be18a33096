"""What a source holds now, read into private traces. Nothing is stored, here or on the other side."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

from ivm.catalog import Catalog
from ivm.changes import NO_CHANGES
from ivm.errors import SqlError, SqlState
from ivm.operators.step import Pace
from ivm.writes.edit import Edit
from server.connectors.base import Rejected, Rows, Truncated
from server.connectors.intake import Intake
from server.connectors.tables import Linked, explained
from storage.trace import Trace
from storage.workspace import Spill, Workspace

_POLL_SECONDS = 0.05


class Preview:
    def __init__(self, linked: Linked, catalog: Catalog, take_row_numbers: Callable[[int], int]) -> None:
        linked.check_readable()
        self._linked = linked
        self._catalog = catalog
        self._take_row_numbers = take_row_numbers
        self._skipped = 0
        self._first_skipped: Rejected | None = None

    def read(self, pace: Pace, spill: Spill | None, most: int | None = None) -> dict[int, Trace]:
        """It may stop once it has `most` rows that nothing can take back."""
        linked, table = self._linked, self._linked.relation
        intake = Intake(linked, self._catalog)
        edit = Edit(
            {},
            NO_CHANGES,
            Workspace({}, spill, self._catalog.passing),
            Workspace({}, spill),
            pace,
            self._catalog,
            intake.environment,
            (),
            self._take_row_numbers,
            lambda *_: None,
        )
        try:
            self._fill(intake, edit, most if table.append_only else None)
        except Exception as error:
            raise explained(error, linked.options) from None
        return {index.id: edit.added[index.id] for index in table.all_indexes}

    def _fill(self, intake: Intake, edit: Edit, most: int | None) -> None:
        with closing(self._linked.connector.open_source([self._linked.table()], [None], True)) as source:
            caught_up, count, whole = source.catch_up(), 0, True
            while not source.finished and (most is None or count < most):
                edit.pace.spend(0)
                if (delivery := source.read(_POLL_SECONDS)) is not None:
                    whole = delivery.whole
                for part in delivery.parts if delivery else ():
                    rejected = [part] if isinstance(part, Rejected) else []
                    if isinstance(part, Rows):
                        accepted, rejected = intake.accept(part)
                        intake.write(edit, accepted)
                        count += len(accepted.batch)
                    elif isinstance(part, Truncated):
                        edit.added.changed.clear()
                    self._skipped += len(rejected)
                    self._first_skipped = self._first_skipped or next(iter(rejected), None)
                if whole and caught_up():
                    return

    @property
    def warning(self) -> SqlError | None:
        if (first := self._first_skipped) is None:
            return None
        messages = "1 message" if self._skipped == 1 else f"{self._skipped} messages"
        message = f'{messages} of "{self._linked.relation.name}" could not be decoded'
        detail = ": ".join(filter(None, (first.place, first.problem))).replace("\0", "\\0")
        return SqlError(SqlState.WARNING, message, detail=f"The first: {detail}")
