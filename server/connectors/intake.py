"""From a source's rows to its table's: casts, computed columns and constraints, a bad row costing itself."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from ivm.batches.zset import Ints, Mask, ZSet, as_array, is_true, present
from ivm.catalog import Catalog, Relation
from ivm.environment import Environment, Locale, SessionFacts
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.evaluate import Evaluator
from ivm.expr.nodes import Column, Const, Expr, columns_in
from ivm.expr.overloads import plain
from ivm.expr.resolve import CastContext, Resolver
from ivm.plan.nodes import Scan
from ivm.plan.tree import nodes
from ivm.types import SqlType, describe
from ivm.types.calendar import UNIX_EPOCH
from ivm.writes.edit import Edit
from ivm.writes.indexes import row_texts
from ivm.writes.replay import Replay
from ivm.writes.table import breach_of
from server.connectors.base import Rejected, Rows
from server.connectors.tables import Linked

MAX_DIFF = 1000


class _Clock:
    """All that expressions have of a session where no client is: the time, for PROCTIME()."""

    @staticmethod
    def clock() -> int:
        return time.time_ns() // 1000 + UNIX_EPOCH

    statement_time = transaction_time = property(lambda self: self.clock())

    def __getattr__(self, name: str) -> Any:
        raise unsupported("a function that needs a session, in a source or job,")


def unattended(locale: Locale) -> Environment:
    return Environment(locale, cast(SessionFacts, _Clock()))


def converted(expr: Expr, type: SqlType, locale: Locale, column: str) -> Expr:
    result = Resolver(locale, []).coerce(expr, type, CastContext.ASSIGNMENT)
    if result is None:
        message = f'column "{column}" cannot be converted from {describe(expr.type)} to {describe(type)}'
        raise SqlError(SqlState.DATATYPE_MISMATCH, message)
    return result


class Accepted(NamedTuple):
    batch: ZSet  # Of the table's attributes.
    partitions: Ints | None
    unchanged: dict[int, Mask]
    former_keys: ZSet | None


class Intake:
    """Also the bindings that its expressions are evaluated under."""

    params: Sequence[Any] = ()

    def __init__(self, linked: Linked, catalog: Catalog) -> None:
        self.linked = linked
        self.relation = relation = linked.relation
        self.environment = unattended(linked.locale)
        self.replay = Replay(catalog, relation.id)
        unread = _unread(relation, catalog)
        self.table = table = linked.table(unread=unread)
        self._types = [each.type for each in table.fields + table.metadata]
        given = [Column(_unfitted(type), at, "given") for at, type in enumerate(self._types)]
        sources = dict(zip(linked.fields, given, strict=False))
        sources.update(zip(linked.metadata(writing=False), given[len(table.fields) :], strict=True))
        casts = [
            converted(sources[at], each.type, linked.locale, each.name)
            if at in sources and at not in unread
            else Const(each.type, None)
            for at, each in enumerate(relation.attributes)
        ]
        computed = [
            each.default if each.generated and each.default else column
            for each, column in zip(relation.attributes, relation.row, strict=True)
        ]
        self._casts, self._computed = Evaluator(casts, given), Evaluator(computed, relation.row)
        self._checks = [(check.name, breach_of(check.condition, relation)) for check in relation.checks]

    def expect_delay(self) -> None:
        pass

    def accept(self, rows: Rows) -> tuple[Accepted, list[Rejected]]:
        given, failures = rows.batch, dict[int, str]()
        unchanged = {self.linked.fields[at]: mask for at, mask in (rows.unchanged or {}).items()}
        on_error = partial(_note, failures)
        weights = self._diffs(given, failures) if self.linked.has_diff else given.weights
        batch = ZSet(self._casts(given, self, on_error), self._casts.kinds, weights)
        computing = dict[int, str]()
        batch = ZSet(self._computed(batch, self, partial(_note, computing)), batch.kinds, weights)
        failures.update((row, problem) for row, problem in computing.items() if weights[row] > 0)
        self._check(batch, unchanged, failures)
        accepted = Accepted(batch, rows.partitions, unchanged, rows.former_keys)
        if not failures and not self.linked.has_diff:
            return accepted, []
        copies = np.abs(weights)
        copies[list(failures)] = 0
        kept = np.repeat(np.arange(len(batch)), copies)
        accepted = Accepted(
            batch.with_weights(np.sign(weights)).take(kept),
            None if rows.partitions is None else rows.partitions[kept],
            {at: mask[kept] for at, mask in unchanged.items()},
            rows.former_keys and rows.former_keys.take(kept),
        )
        return accepted, [self._rejected(rows, row, failures[row]) for row in sorted(failures)]

    def _diffs(self, given: ZSet, failures: dict[int, str]) -> Ints:
        at = len(self.linked.fields)
        diffs: Ints = as_array(given.columns[at], given.kinds[at]).fill_null(0).to_numpy()
        for row in ((diffs == 0) | (diffs > MAX_DIFF) | (diffs < -MAX_DIFF)).nonzero()[0].tolist():
            failures[row] = f"tw_diff must be from -{MAX_DIFF} to {MAX_DIFF}, and not zero"
        return diffs

    def _check(self, batch: ZSet, unchanged: dict[int, Mask], failures: dict[int, str]) -> None:
        def refuse(mask: Mask, problem: str) -> None:
            for row in mask.nonzero()[0].tolist():
                failures.setdefault(row, problem)

        inserts, name = batch.weights > 0, self.relation.name
        for at, attribute in enumerate(self.relation.attributes):
            if attribute.not_null and (given := present(batch.columns[at])) is not None:
                missing = ~given if at in self.linked.key else ~given & inserts
                problem = f'null value in column "{attribute.name}" of relation "{name}"'
                refuse(
                    missing & ~unchanged[at] if at in unchanged else missing,
                    f"{problem} violates not-null constraint",
                )
        for check, breach in self._checks:
            broken = is_true(breach(batch, self, partial(_note, failures))[0])
            refuse(broken & inserts, f'new row for relation "{name}" violates check constraint "{check}"')
        if self.relation.append_only:
            refuse(~inserts, f'cannot delete from append-only table "{name}"')

    def _rejected(self, rows: Rows, row: int, problem: str) -> Rejected:
        if rows.origin is not None:
            return Rejected(problem, *rows.origin(row), rows.table)
        texts = row_texts(rows.batch.columns, self._types, row, self.linked.locale)
        return Rejected(problem, "", f"({', '.join(texts)})".encode(), rows.table)

    def write(self, edit: Edit, accepted: Accepted) -> None:
        batch = accepted.batch
        if batch and accepted.unchanged:
            batch = self.replay.restored(edit, batch, accepted.unchanged, accepted.former_keys)
            batch = self.replay.table.regenerated(edit, batch)
        self.replay.apply(
            edit, self.replay.moved(batch, former) if (former := accepted.former_keys) else batch
        )


def _unread(table: Relation, catalog: Catalog) -> set[int]:
    """The attributes that nothing will ever look at. Only a job's own copy of a stream can have any."""
    job = catalog.jobs.get(table.owner or 0)
    maintenance = job and catalog.relations[job.relation].maintenance
    if not maintenance or table.retention != 0:
        return set()
    scans = (node for node in nodes(maintenance.query.plan) if isinstance(node, Scan))
    read = {at for scan in scans if scan.relation == table.id for at in scan.positions}
    read |= {each.column for each in table.watermarks}
    read |= {at for at, each in enumerate(table.attributes) if each.not_null or each.generated}
    exprs = [each.default for each in table.attributes if each.generated]
    exprs += [each.expr for each in table.watermarks] + [each.condition for each in table.checks]
    read |= {column.id for expr in exprs if expr is not None for column in columns_in(expr)}
    return set(range(len(table.attributes))) - read


def _note(failures: dict[int, str], row: int, error: SqlError) -> None:
    failures.setdefault(row, error.message)


def _unfitted(type: SqlType) -> SqlType:
    return plain(type) if type.typmod >= 0 else type
