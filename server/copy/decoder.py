"""COPY's raw fields to typed batches, with errors that name the line and column at fault."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ivm.batches.zset import Sizes, Vector, ZSet, as_array
from ivm.environment import Environment
from ivm.errors import SqlError, SqlState
from ivm.expr.analysis import calls_users_code
from ivm.expr.evaluate import evaluate_constant
from ivm.expr.nodes import Column, Const, columns_in, rewrite
from ivm.sql.bound.rows import CopyFrom
from ivm.types import TypeDefinition, definition
from ivm.writes.indexes import RowError
from server.copy.dialect import dialect_of
from server.network.reports import as_sql_error
from wire.copy_input import CopyFault, CopyInput, Rows, field_values
from wire.errors import WireError
from wire.text import decode_text

_SHOWN_BYTES = 100
_DATA_EXCEPTION_CLASS = "22"


@dataclass(frozen=True, slots=True)
class Decoded:
    """The rows before the first bad one, and its error. They go first, as one may break a constraint."""

    batch: ZSet | None = None
    rows: Rows | None = None
    error: SqlError | None = None


class CopyDecoder:
    """Used by one thread at a time."""

    def __init__(self, statement: CopyFrom, table: str, environment: Environment) -> None:
        self._statement = statement
        self._table = table
        self._environment = environment
        self._binary = statement.options.format == "binary"
        self._forms = [definition(column.type) for column in statement.columns]
        names = [column.name for column in statement.columns]
        self._input = CopyInput(names, dialect_of(statement.options), statement.options.header)

    def decode(self, pieces: Sequence[bytes], final: bool) -> Decoded:
        if (codec := self._statement.options.codec) is not None:
            # A byte that the encoding lacks is kept, and then fails as bad UTF-8 in its own line and column.
            pieces = [
                each.decode(codec, "surrogateescape").encode(errors="surrogateescape") for each in pieces
            ]
        try:
            rows = self._input.feed(pieces, final)
        except CopyFault as fault:
            return Decoded(error=self._fault_error(fault))
        if rows is None:
            return Decoded()
        count, error = rows.split.count, self._fault_error(rows.fault) if rows.fault else None
        vectors = []
        for form, fields in zip(self._forms, rows.split.columns, strict=True):
            vector = self._whole_column(form, fields, count) if count > Sizes.small else None
            if vector is None:
                vector, failure = self._value_by_value(form, field_values(fields, count))
                if failure is not None:
                    count = len(vector)
                    error = self._bad_field(rows.fields(count), rows.line(count)) or failure
            vectors.append(vector)
        kinds = [form.kind for form in self._forms]
        if count < rows.split.count:
            vectors = [vector[:count] for vector in vectors]
        batch = ZSet.of(vectors, kinds, count)
        return Decoded(batch if count else None, rows, error)

    def _whole_column(
        self, form: TypeDefinition, fields: tuple[bytes, bytes, bytes], count: int
    ) -> Vector | None:
        layout = pa.large_binary() if self._binary else pa.large_string()
        array = pa.Array.from_buffers(layout, count, [pa.py_buffer(buffer) for buffer in fields])
        if self._binary:
            return form.receive_column(array)
        content = fields[2]
        if 0 in content:
            return None
        if not content.isascii():
            try:
                array.validate(full=True)
            except pa.ArrowInvalid:
                return None
        return form.parse_column(array, self._environment.locale)

    def _value_by_value(
        self, form: TypeDefinition, fields: list[bytes | None]
    ) -> tuple[Vector, SqlError | None]:
        values: list[Any] = []
        failure = None
        try:
            for field in fields:
                value = None if field is None else self._value(form, field)
                values.append(value if value is None or form.pack is None else form.pack(value))
        except (SqlError, WireError) as error:
            failure = as_sql_error(error)
        return (values if len(values) <= Sizes.small else as_array(values, form.kind)), failure

    def _value(self, form: TypeDefinition, field: bytes) -> Any:
        return (
            form.receive(field) if self._binary else form.parse(decode_text(field), self._environment.locale)
        )

    # Saying where

    def locate(self, error: RowError, rows: Rows) -> SqlError:
        """For a row that was read well, and refused by the table."""
        if error.state.startswith(_DATA_EXCEPTION_CLASS) and (
            in_field := self._bad_field(rows.fields(error.row), rows.line(error.row))
        ):
            return in_field
        shows_line = not self._binary and error.constraint is None
        error.context = self._context(
            rows.line(error.row), None, rows.text(error.row) if shows_line else None
        )
        return error

    def _bad_field(self, fields: Sequence[bytes | None], line: int) -> SqlError | None:
        """The error of the leftmost that cannot be read, or does not pass its attribute's type modifier."""
        for column, form, field in zip(self._statement.columns, self._forms, fields, strict=False):
            try:
                self._fit(column, Const.of(None if field is None else self._value(form, field), column.type))
            except (SqlError, WireError) as failure:
                error = as_sql_error(failure)
                is_text = not self._binary and error.state is not SqlState.CHARACTER_NOT_IN_REPERTOIRE
                error.context = self._context(line, column.name, field if is_text else None)
                return error
        return None

    def _fit(self, column: Column, value: Const) -> None:
        for expr in self._statement.row:
            if columns_in(expr) == {column} and not calls_users_code(expr):
                evaluate_constant(
                    rewrite(expr, lambda node: value if node == column else node), (), self._environment
                )

    def _fault_error(self, fault: CopyFault) -> SqlError:
        error = as_sql_error(fault)
        if fault.line is None:
            return error
        error.context = self._context(fault.line, fault.column, fault.text)
        return self._bad_field(fault.fields, fault.line) or error

    def _context(self, line: int, column: str | None, text: bytes | None) -> str:
        context = f"COPY {self._table}, line {line}" + ("" if column is None else f", column {column}")
        if text is None:
            return context
        shown = text[:_SHOWN_BYTES].decode(errors="ignore") + ("..." if len(text) > _SHOWN_BYTES else "")
        return f'{context}: "{shown}"'
