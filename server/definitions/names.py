"""Names for new objects: whether they are free, and those that PostgreSQL would choose."""

from collections.abc import Callable, Sequence
from itertools import count

from ivm.catalog import Relation, Schema
from ivm.catalog.namespace import UNMADE_SCHEMA, temporary_schema_name
from ivm.errors import SqlError, SqlState
from ivm.sql.bound.tables import Place
from server.definitions.draft import Draft

_MAX_NAME_BYTES = 63


def settled(draft: Draft, place: Place) -> Place:
    """Makes the session's temporary schema, if this is its first object."""
    if place.schema != UNMADE_SCHEMA:
        return place
    session = draft.environment.session
    assert session is not None
    schema = Schema(draft.new_id(), temporary_schema_name(session.backend_pid), temporary=True)
    draft.put(schema)
    return Place(schema.id, place.name)


def refuse_duplicate(draft: Draft, state: SqlState, what: str, if_not_exists: bool = False) -> None:
    if not if_not_exists:
        raise SqlError(state, f"{what} already exists")
    draft.notice(f"{what} already exists, skipping", state)


def claim(draft: Draft, place: Place, if_not_exists: bool = False, *, has_rows: bool = False) -> bool:
    """For anything among the relations. False if the statement is to do nothing."""
    if ("relation", *place) in draft.catalog.named:
        refuse_duplicate(draft, SqlState.DUPLICATE_TABLE, f'relation "{place.name}"', if_not_exists)
        return False
    if has_rows:
        claim_type(draft, place)
    return True


def claim_type(draft: Draft, place: Place) -> None:
    if ("type", *place) in draft.catalog.named:
        refuse_duplicate(draft, SqlState.DUPLICATE_OBJECT, f'type "{place.name}"')


def claim_constraint(draft: Draft, table: Relation, name: str) -> str:
    if draft.catalog.constraint(table, name) is not None:
        refuse_duplicate(draft, SqlState.DUPLICATE_OBJECT, f'constraint "{name}" for relation "{table.name}"')
    return name


def free_name(draft: Draft, table: Relation, columns: Sequence[str], label: str) -> str:
    """For an index or sequence, such as orders_id_key."""
    named = draft.catalog.named
    return _first_free(table, columns, label, lambda name: ("relation", table.schema, name) in named)


def free_constraint_name(draft: Draft, table: Relation, columns: Sequence[str], label: str) -> str:
    catalog = draft.catalog
    neighbours = {id: each for id, each in catalog.relations.items() if each.schema == table.schema}
    taken = {check.name for each in neighbours.values() for check in each.checks}
    taken.update(key.name for key in catalog.foreign_keys.values() if key.table in neighbours)
    return _first_free(table, columns, label, taken.__contains__)


def _first_free(table: Relation, columns: Sequence[str], label: str, is_taken: Callable[[str], bool]) -> str:
    distinct = (f"{name}{columns[:place].count(name) or ''}" for place, name in enumerate(columns))
    middle = "_".join(distinct)
    names = (_joined(table.name, middle, f"{label}{number or ''}") for number in count())
    return next(name for name in names if not is_taken(name))


def _joined(first: str, second: str, label: str) -> str:
    parts = [first.encode(), second.encode()]
    room = _MAX_NAME_BYTES - len(label) - 1 - bool(second)
    while sum(map(len, parts)) > room:
        longer = 0 if len(parts[0]) > len(parts[1]) else 1
        parts[longer] = parts[longer][:-1]
    return "_".join([*(part.decode(errors="ignore") for part in parts if part), label])
