"""Errors and notices, from any exception to the message that a client gets."""

import logging

from ivm.errors import SqlError, SqlState
from server.operations.memory import out_of_memory
from server.workers import storage_error
from storage.errors import StoreError
from wire import backend
from wire.errors import WireError

logger = logging.getLogger(__name__)


def as_sql_error(error: Exception) -> SqlError:
    match error:
        case SqlError():
            return error
        case WireError():
            return SqlError(SqlState(error.state), error.message, hint=error.hint)
        case StoreError():
            return storage_error(error)
        case RecursionError():
            return SqlError(SqlState.STATEMENT_TOO_COMPLEX, "stack depth limit exceeded")
        case MemoryError():
            return out_of_memory(error)
    logger.error("internal error", exc_info=error)
    return SqlError(SqlState.INTERNAL_ERROR, f"internal error: {type(error).__name__}: {error}")


def report(severity: str, error: SqlError) -> bytes:
    fields = {
        "S": severity,
        "V": severity,
        "C": error.state.value,
        "M": error.message,
        "D": error.detail,
        "H": error.hint,
        "P": None if error.position is None else str(error.position),
        "W": error.context,
        "s": None if error.table is None else "public",
        "t": error.table,
        "c": error.column,
        "n": error.constraint,
    }
    is_error = severity in ("ERROR", "FATAL")
    return backend.error_response(fields) if is_error else backend.notice_response(fields)
