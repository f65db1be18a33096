"""What FOR UPDATE comes to in a plan. The arguments are a table, a RowLock, and a row's key."""

from typing import Any

import pyarrow as pa

from ivm.environment import Environment, RowLock
from ivm.errors import unsupported
from ivm.expr.evaluate_arrays import physical_values
from ivm.expr.implementation import Implementation, Volatility
from ivm.expr.registry import Family
from ivm.types import SqlType

family = Family("Row locks", internal=True)


def _declare(name: str, volatility: Volatility, *, takes: bool, waits: bool = False) -> str:
    def apply(environment: Environment, table: int, lock: int, keys: list[Any]) -> Any:
        if environment.rows is None:
            raise unsupported("locking rows in this kind of statement")
        if takes:
            return environment.rows.take(table, RowLock(lock), keys, waits=waits)
        return environment.rows.are_free(table, RowLock(lock), keys)

    def build(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
        def row(environment: Environment, table: int, lock: int, *key: Any) -> bool:
            keys = [physical_values([value], type) for value, type in zip(key, args[2:], strict=True)]
            return bool(apply(environment, table, lock, keys)[0])

        def vector(environment: Environment, table: int, lock: int, *keys: Any) -> pa.Array | None:
            whole = all(isinstance(key, pa.Array) for key in keys)
            return pa.array(apply(environment, table, lock, list(keys))) if whole else None

        return Implementation(row, vector, can_raise=takes, volatility=volatility, uses_environment=True)

    return family.add_generic(f"{name}(any...) -> bool", "", build)


IS_FREE = _declare("row_is_free", Volatility.STABLE, takes=False)
LOCK = _declare("lock_row", Volatility.VOLATILE, takes=True, waits=True)
LOCK_AT_ONCE = _declare("lock_row_at_once", Volatility.VOLATILE, takes=True)
