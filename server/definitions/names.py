"""The one namespace of tables, views and indexes."""

from collections.abc import Collection, Sequence
from itertools import count

from ivm.errors import SqlError, SqlState
from server.definitions.draft import Draft

_MAX_NAME_BYTES = 63


def is_taken(draft: Draft, name: str) -> bool:
    return name in draft.catalog.by_name or name in draft.catalog.indexes_by_name


def already_exists(name: str) -> SqlError:
    return SqlError(SqlState.DUPLICATE_TABLE, f'relation "{name}" already exists')


def claim(draft: Draft, name: str, if_not_exists: bool = False) -> bool:
    """False if the statement is to do nothing."""
    if not is_taken(draft, name):
        return True
    if not if_not_exists:
        raise already_exists(name)
    draft.notice(f'relation "{name}" already exists, skipping', SqlState.DUPLICATE_TABLE)
    return False


def free_name(
    draft: Draft, table: str, columns: Sequence[str], label: str, avoid: Collection[str] = ()
) -> str:
    """Such as orders_id_key: the one that PostgreSQL would choose."""
    names = (_joined(table, "_".join(columns), f"{label}{number or ''}") for number in count())
    return next(name for name in names if name not in avoid and not is_taken(draft, name))


def _joined(first: str, second: str, label: str) -> str:
    parts = [first.encode(), second.encode()]
    room = _MAX_NAME_BYTES - len(label) - 1 - bool(second)
    while sum(map(len, parts)) > room:
        longer = 0 if len(parts[0]) > len(parts[1]) else 1
        parts[longer] = parts[longer][:-1]
    return "_".join([*(part.decode(errors="ignore") for part in parts if part), label])
