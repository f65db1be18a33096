"""Calls a scalar, vectorized or table-returning function for each row of a batch.

Each handler takes the arguments' columns, and returns the result's with the errors of the rows that failed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice, starmap
from typing import Any, TypeAlias

import pyarrow as pa

from ivm.batches.zset import Vector, as_array, concat
from ivm.errors import SqlError, SqlState
from ivm.python.arrow import from_arrow, to_arrow
from ivm.python.columns import Failures, from_python, to_python
from ivm.python.host import Stopped
from ivm.python.values import fields_of, writer
from ivm.types import SqlType, definition, parts
from ivm.types.array_columns import stored_list
from server.python.child.main import progress
from server.python.child.tracebacks import explained

Function: TypeAlias = Callable[..., Any]
Types: TypeAlias = Sequence[SqlType]
Outcome: TypeAlias = tuple[Vector, Failures]

MOST_ROWS = 1 << 22  # From one call.


def _each_row(
    function: Function, name: str, types: Types, args: Sequence[Vector], count: int, failures: Failures
) -> list[Any]:
    """The loop is `map`'s, so that a row costs no more than its call. It goes on after one that raises."""
    columns = [to_python(vector, type, failures) for vector, type in zip(args, types, strict=True)]
    calls: Iterable[Any] = map(function, *columns) if columns else starmap(function, [()] * count)
    if unreadable := set(failures):
        calls = map(
            lambda index, *row: None if index in unreadable else function(*row), range(count), *columns
        )
    results: list[Any] = []
    with progress(results.__len__):
        while len(results) < count:
            try:
                results.extend(calls)
                if len(results) < count:
                    raise StopIteration  # The function did, and `extend` took that for the end.
            except BaseException as error:
                failures[len(results)] = explained(error, name)
                results.append(None)
    return results


def scalar(
    function: Function, name: str, types: Types, result: SqlType, args: Sequence[Vector], count: int
) -> Outcome:
    failures: Failures = {}
    values = from_python(_each_row(function, name, types, args, count, failures), result, failures)
    return values, named(failures, name)


def named(failures: Failures, name: str) -> Failures:
    return {index: explained(error, name) for index, error in failures.items()}


def table(
    function: Function, name: str, types: Types, result: SqlType, args: Sequence[Vector], count: int
) -> Outcome:
    """Each call's rows are one array. A call that fails gives none of them."""
    element = definition(result).element
    assert element is not None
    write = _row_writer(element)

    def rows(*values: Any) -> bytes:
        given = function(*values)
        if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable | None):
            message = (
                f"a function that returns a set has to yield its rows, not return a {type(given).__name__}"
            )
            raise SqlError(SqlState.DATATYPE_MISMATCH, message)
        items = list(map(write, islice(() if given is None else given, MOST_ROWS + 1)))
        if len(items) > MOST_ROWS:
            raise SqlError(SqlState.PROGRAM_LIMIT_EXCEEDED, f"one call returned more than {MOST_ROWS} rows")
        return stored_list(items)

    failures: Failures = {}
    values = _each_row(rows, name, types, args, count, failures)
    return as_array(values, definition(result).kind), named(failures, name)


def _row_writer(type: SqlType) -> Function:
    """A row of one column may be the bare value, or a tuple of it."""
    if type.fields is None:
        return _only_column(type)
    if len(type.fields) == 1:
        only = _only_column(type.fields[0].type)
        return lambda row: parts.encode([only(row)])
    names, writers = [each.name for each in type.fields], [writer(each.type) for each in type.fields]
    return lambda row: parts.encode(
        [
            None if value is None else write(value)
            for write, value in zip(writers, fields_of(row, names), strict=True)
        ]
    )


def _only_column(wanted: SqlType) -> Function:
    write = writer(wanted)

    def only(row: Any) -> Any:
        value = row[0] if isinstance(row, tuple) and len(row) == 1 and wanted.fields is None else row
        return None if value is None else write(value)

    return only


def vectorized(
    function: Function, name: str, types: Types, result: SqlType, args: Sequence[Vector], count: int
) -> Outcome:
    """If it raises, each half of the rows is tried by itself, until those at fault are found."""
    failures: Failures = {}
    pieces: list[Vector] = []
    pending, calls = [(0, count)], 0
    with progress(lambda: calls):
        while pending:
            (start, stop), calls = pending.pop(), calls + 1
            own: Failures = {}
            try:
                arrays = [
                    to_arrow(vector[start:stop], type) for vector, type in zip(args, types, strict=True)
                ]
                pieces.append(_column(function(*arrays), name, stop - start, result, own))
            except Stopped:
                raise
            except BaseException as error:
                if stop - start > 1:
                    pending += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
                    continue
                own = {0: explained(error, name)}
                pieces.append([None])
            failures.update((start + index, error) for index, error in own.items())
    values = pieces[0] if len(pieces) == 1 else concat(pieces, definition(result).kind)
    return values, named(failures, name)


def _column(given: Any, name: str, count: int, result: SqlType, failures: Failures) -> Vector:
    is_column = hasattr(given, "__len__") and not isinstance(given, str | bytes | Mapping | pa.Scalar)
    if not is_column or len(given) != count:
        found = f"an array of length {len(given)}" if is_column else f"a {type(given).__name__}"
        message = f'vectorized function "{name}" has to return an array of length {count}, not {found}'
        raise Stopped(SqlState.EXTERNAL_ROUTINE_EXCEPTION, message)
    if isinstance(given, list | tuple):
        return from_python(list(given), result, failures)
    if not isinstance(given, pa.Array | pa.ChunkedArray):
        given = pa.array(given)
    return from_arrow(
        given.combine_chunks() if isinstance(given, pa.ChunkedArray) else given, result, failures
    )
