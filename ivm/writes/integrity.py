"""What foreign keys make of a statement's writes: actions that follow them, and checks that may wait."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from ivm.batches.zset import ZSet
from ivm.catalog import Action, Catalog, ForeignKey
from ivm.changes import Doubt
from ivm.environment import Locale
from ivm.expr.evaluate import Evaluator
from ivm.expr.nodes import Column, Const, Expr
from ivm.expr.resolve import CastContext, Resolver
from ivm.writes.claims import Mode
from ivm.writes.edit import Edit
from ivm.writes.references import Reference, Side, complete
from ivm.writes.table import Table

ACTIVE = (Action.CASCADE, Action.SET_NULL, Action.SET_DEFAULT)


def tables_involved(catalog: Catalog, table: int, *, removes: bool) -> tuple[int, ...]:
    """The table, and all that a write to it may read or change for the sake of foreign keys."""
    keys, written = catalog.foreign_keys.values(), [table]
    children: list[int] = []
    for id in written if removes else ():
        for key in (each for each in keys if each.parent == id):
            children.append(key.table)
            if key.table not in written and (key.on_delete in ACTIVE or key.on_update in ACTIVE):
                written.append(key.table)
    return tuple(dict.fromkeys([*written, *children, *(key.parent for key in keys if key.table in written)]))


@lru_cache(maxsize=256)
def _reference(catalog: Catalog, id: int) -> Reference:
    key = catalog.foreign_keys[id]
    return Reference(key, catalog.relations[key.table], catalog.relations[key.parent])


class Links:
    """The foreign keys from and to one table; for an UPDATE, those on the columns that it may change."""

    def __init__(self, catalog: Catalog, table: int, changing: Collection[int] | None = None) -> None:
        def touched(columns: tuple[int, ...]) -> bool:
            return changing is None or any(at in changing for at in columns)

        keys = catalog.foreign_keys.items()
        self._from = [
            _reference(catalog, id) for id, key in keys if key.table == table and touched(key.columns)
        ]
        self._to = [
            _reference(catalog, id) for id, key in keys if key.parent == table and touched(key.parent_columns)
        ]
        self.exist = bool(self._from or self._to)

    def note(self, edit: Edit, old: ZSet | None, new: ZSet | None) -> None:
        """Takes the stored rows that were deleted or inserted, or both, row beside row."""
        if old is not None:
            for reference in self._to:
                _note_departures(reference, edit, old, new)
        if new is not None:
            for reference in self._from:
                values = reference.values_of(edit, new)
                if old is not None:
                    values = values.take(
                        reference.referring.differing(reference.values_of(edit, old), values)
                    )
                _require_parents(reference, edit, values)


def _require_parents(reference: Reference, edit: Edit, values: ZSet) -> None:
    key, side = reference.key, reference.referring
    if (values := reference.binding(values)) and (missing := reference.claim_parents(edit, values, side)):
        if key.table != key.parent and not edit.defers(key) and not edit.has_several_parts:
            raise reference.violation(missing, 0, side, edit.environment.locale)
        edit.new_doubts.append(Doubt(key.id, missing, departed=False))


def _note_departures(reference: Reference, edit: Edit, old: ZSet, new: ZSet | None) -> None:
    key, side = reference.key, reference.referred
    values = old.select(key.parent_columns)
    if new is not None:
        successors = new.select(key.parent_columns)
        values = values.extend(successors.columns, successors.kinds).take(side.differing(values, successors))
    if values := complete(values, reference.width):
        edit.lock(key.parent_index, Mode.REMOVE, side.layout.encode_keys(values).keys())
        edit.departures.setdefault((key.id, new is not None), []).append(values)


def take_actions(edit: Edit) -> None:
    """In rounds, since what one does to the children may take keys from theirs."""
    while edit.departures:
        departures, edit.departures = edit.departures, {}
        for (id, updated), batches in sorted(departures.items()):
            reference, values = _reference(edit.catalog, id), ZSet.concat(batches)
            action = reference.key.on_update if updated else reference.key.on_delete
            if action in ACTIVE:
                _reaction(edit.catalog, id, updated).apply(edit, values)
            if action is Action.RESTRICT:
                _refuse_children(reference, edit, values, reference.referred)
            elif action in (Action.NO_ACTION, Action.SET_DEFAULT):  # The default may be the key that went.
                edit.new_doubts.append(Doubt(id, values.select(range(reference.width)), departed=True))


def conclude(edit: Edit) -> None:
    """At the end of a statement."""
    take_actions(edit)
    edit.new_doubts = list(resolve(edit, edit.new_doubts))


def resolve(edit: Edit, doubts: Iterable[Doubt], *, deferred_too: bool = False) -> Iterator[Doubt]:
    """Raises if a value that is due has children and no parent. Gives back those that are not due."""
    due: dict[tuple[int, bool], list[ZSet]] = {}
    for doubt in doubts:
        if (key := edit.catalog.foreign_keys.get(doubt.key)) is None:
            continue
        if edit.defers(key) and not deferred_too:
            yield doubt
        else:
            due.setdefault((doubt.key, doubt.departed), []).append(doubt.values)
    for (id, departed), batches in due.items():
        reference = _reference(edit.catalog, id)
        side = reference.referred if departed else reference.referring
        if missing := reference.claim_parents(edit, ZSet.concat(batches), side):
            _refuse_children(reference, edit, missing, side)


def _refuse_children(reference: Reference, edit: Edit, values: ZSet, side: Side) -> None:
    for children, places in reference.children(edit, values, side):
        first = _writable(edit.catalog, reference.child.id)[0].first
        edit.yield_to_rivals(first.id, Mode.UPDATE, first.layout.encode_keys(children).keys())
        raise reference.violation(values, int(places.min()), side, edit.environment.locale)


@lru_cache(maxsize=256)
def _writable(catalog: Catalog, table: int) -> tuple[Table, Links]:
    return Table(catalog.relations[table]), Links(catalog, table)


class _Reaction:
    """CASCADE, SET NULL or SET DEFAULT, on delete or on update."""

    def __init__(self, catalog: Catalog, id: int, updated: bool) -> None:
        self._reference = reference = _reference(catalog, id)
        self._table, self._links = _writable(catalog, reference.child.id)
        key, row = reference.key, reference.child.row
        self._deletes = key.on_delete is Action.CASCADE and not updated
        # A departed key's values, and those that took their place.
        types = reference.referred.types * (1 + updated)
        given = [Column(type, len(row) + place, "") for place, type in enumerate(types)]
        values = {} if self._deletes else self._new_values(key, updated, given[reference.width :])
        self._new = Evaluator([values.get(column.id, column) for column in row], [*row, *given])

    def _new_values(self, key: ForeignKey, updated: bool, successors: list[Column]) -> dict[int, Expr]:
        attributes, action = self._reference.child.attributes, key.on_update if updated else key.on_delete
        if action is Action.CASCADE:
            coerce = Resolver(Locale(), []).coerce
            return {
                at: coerce(value, attributes[at].type, CastContext.ASSIGNMENT) or value
                for at, value in zip(key.columns, successors, strict=True)
            }
        return {
            at: (attributes[at].default if action is Action.SET_DEFAULT else None)
            or Const(attributes[at].type, None)
            for at in (key.columns if updated else key.cleared or key.columns)
        }

    def apply(self, edit: Edit, values: ZSet) -> None:
        table, changed = self._table, []
        for old, places in self._reference.children(edit, values, self._reference.referred):
            table.delete(edit, old)
            if self._deletes:
                self._links.note(edit, old, None)
                continue
            keys = values.take(places)
            columns = self._new(old.select(range(table.width)).extend(keys.columns, keys.kinds), edit)
            new = ZSet([*columns, *old.columns[table.width :]], old.kinds, old.weights)
            changed.append((old, table.regenerated(edit, new)))
        for old, new in changed:  # A unique key is free if any row gives it up, even a later one.
            table.insert(edit, new)
            self._links.note(edit, old, new)


_reaction = lru_cache(maxsize=256)(_Reaction)
