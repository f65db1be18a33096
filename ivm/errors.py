"""Errors as clients see them: a SQLSTATE and the fields of PostgreSQL's ErrorResponse."""

from enum import StrEnum


class SqlState(StrEnum):
    """Named as in PostgreSQL's table of error codes."""

    SUCCESSFUL_COMPLETION = "00000"
    WARNING = "01000"
    PRIVILEGE_NOT_REVOKED = "01006"
    PRIVILEGE_NOT_GRANTED = "01007"
    CONNECTION_EXCEPTION = "08000"
    PROTOCOL_VIOLATION = "08P01"
    FEATURE_NOT_SUPPORTED = "0A000"
    INVALID_GRANT_OPERATION = "0LP01"
    CARDINALITY_VIOLATION = "21000"
    DATA_EXCEPTION = "22000"
    STRING_DATA_RIGHT_TRUNCATION = "22001"
    NUMERIC_VALUE_OUT_OF_RANGE = "22003"
    NULL_VALUE_NOT_ALLOWED = "22004"
    SEQUENCE_GENERATOR_LIMIT_EXCEEDED = "2200H"
    INVALID_DATETIME_FORMAT = "22007"
    DATETIME_FIELD_OVERFLOW = "22008"
    INVALID_TIME_ZONE_DISPLACEMENT_VALUE = "22009"
    INVALID_USE_OF_ESCAPE_CHARACTER = "2200C"
    SUBSTRING_ERROR = "22011"
    DIVISION_BY_ZERO = "22012"
    INVALID_PRECEDING_OR_FOLLOWING_SIZE = "22013"
    INVALID_ARGUMENT_FOR_NTILE = "22014"
    INTERVAL_FIELD_OVERFLOW = "22015"
    INVALID_ARGUMENT_FOR_NTH_VALUE = "22016"
    INVALID_REGULAR_EXPRESSION = "2201B"
    INVALID_ARGUMENT_FOR_LOGARITHM = "2201E"
    INVALID_ARGUMENT_FOR_POWER_FUNCTION = "2201F"
    INVALID_ARGUMENT_FOR_WIDTH_BUCKET_FUNCTION = "2201G"
    INVALID_ROW_COUNT_IN_LIMIT_CLAUSE = "2201W"
    INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE = "2201X"
    CHARACTER_NOT_IN_REPERTOIRE = "22021"
    INVALID_PARAMETER_VALUE = "22023"
    INVALID_ESCAPE_SEQUENCE = "22025"
    ARRAY_SUBSCRIPT_ERROR = "2202E"
    INVALID_SQL_JSON_SUBSCRIPT = "22033"
    NO_SQL_JSON_ITEM = "22035"
    NON_NUMERIC_SQL_JSON_ITEM = "22036"
    SINGLETON_SQL_JSON_ITEM_REQUIRED = "22038"
    SQL_JSON_ARRAY_NOT_FOUND = "22039"
    SQL_JSON_MEMBER_NOT_FOUND = "2203A"
    SQL_JSON_NUMBER_NOT_FOUND = "2203B"
    SQL_JSON_OBJECT_NOT_FOUND = "2203C"
    INVALID_TEXT_REPRESENTATION = "22P02"
    INVALID_BINARY_REPRESENTATION = "22P03"
    BAD_COPY_FILE_FORMAT = "22P04"
    UNTRANSLATABLE_CHARACTER = "22P05"
    NOT_NULL_VIOLATION = "23502"
    FOREIGN_KEY_VIOLATION = "23503"
    UNIQUE_VIOLATION = "23505"
    CHECK_VIOLATION = "23514"
    ACTIVE_SQL_TRANSACTION = "25001"
    READ_ONLY_SQL_TRANSACTION = "25006"
    NO_ACTIVE_SQL_TRANSACTION = "25P01"
    IN_FAILED_SQL_TRANSACTION = "25P02"
    IDLE_IN_TRANSACTION_SESSION_TIMEOUT = "25P03"
    INVALID_SQL_STATEMENT_NAME = "26000"
    INVALID_AUTHORIZATION_SPECIFICATION = "28000"
    INVALID_PASSWORD = "28P01"
    DEPENDENT_OBJECTS_STILL_EXIST = "2BP01"
    INVALID_CURSOR_NAME = "34000"
    EXTERNAL_ROUTINE_EXCEPTION = "38000"
    INVALID_SAVEPOINT_SPECIFICATION = "3B001"
    INVALID_CATALOG_NAME = "3D000"
    INVALID_SCHEMA_NAME = "3F000"
    SERIALIZATION_FAILURE = "40001"
    DEADLOCK_DETECTED = "40P01"
    INSUFFICIENT_PRIVILEGE = "42501"
    SYNTAX_ERROR = "42601"
    INVALID_NAME = "42602"
    INVALID_COLUMN_DEFINITION = "42611"
    NAME_TOO_LONG = "42622"
    DUPLICATE_COLUMN = "42701"
    AMBIGUOUS_COLUMN = "42702"
    UNDEFINED_COLUMN = "42703"
    UNDEFINED_OBJECT = "42704"
    DUPLICATE_OBJECT = "42710"
    DUPLICATE_ALIAS = "42712"
    DUPLICATE_FUNCTION = "42723"
    AMBIGUOUS_FUNCTION = "42725"
    GROUPING_ERROR = "42803"
    DATATYPE_MISMATCH = "42804"
    WRONG_OBJECT_TYPE = "42809"
    CANNOT_COERCE = "42846"
    GENERATED_ALWAYS = "428C9"
    INVALID_FOREIGN_KEY = "42830"
    UNDEFINED_FUNCTION = "42883"
    RESERVED_NAME = "42939"
    UNDEFINED_TABLE = "42P01"
    UNDEFINED_PARAMETER = "42P02"
    DUPLICATE_CURSOR = "42P03"
    DUPLICATE_PREPARED_STATEMENT = "42P05"
    DUPLICATE_SCHEMA = "42P06"
    DUPLICATE_TABLE = "42P07"
    AMBIGUOUS_PARAMETER = "42P08"
    AMBIGUOUS_ALIAS = "42P09"
    INVALID_COLUMN_REFERENCE = "42P10"
    INVALID_FUNCTION_DEFINITION = "42P13"
    INVALID_TABLE_DEFINITION = "42P16"
    INVALID_OBJECT_DEFINITION = "42P17"
    INDETERMINATE_DATATYPE = "42P18"
    INVALID_RECURSION = "42P19"
    WINDOWING_ERROR = "42P20"
    DISK_FULL = "53100"
    OUT_OF_MEMORY = "53200"
    TOO_MANY_CONNECTIONS = "53300"
    PROGRAM_LIMIT_EXCEEDED = "54000"
    STATEMENT_TOO_COMPLEX = "54001"
    TOO_MANY_COLUMNS = "54011"
    TOO_MANY_ARGUMENTS = "54023"
    OBJECT_NOT_IN_PREREQUISITE_STATE = "55000"
    OBJECT_IN_USE = "55006"
    CANT_CHANGE_RUNTIME_PARAM = "55P02"
    LOCK_NOT_AVAILABLE = "55P03"
    QUERY_CANCELED = "57014"
    ADMIN_SHUTDOWN = "57P01"
    IDLE_SESSION_TIMEOUT = "57P05"
    IO_ERROR = "58030"
    INTERNAL_ERROR = "XX000"


class SqlError(Exception):
    """Also carries notices and warnings, which have the same fields."""

    def __init__(
        self,
        state: SqlState,
        message: str,
        *,
        detail: str | None = None,
        hint: str | None = None,
        position: int | None = None,
        context: str | None = None,
        table: str | None = None,
        column: str | None = None,
        constraint: str | None = None,
    ) -> None:
        super().__init__(message)
        self.state = state
        self.message = message
        self.detail = detail
        self.hint = hint
        self.position = position  # In characters of the client's text, starting at 1.
        self.context = context
        self.table = table
        self.column = column
        self.constraint = constraint


def unsupported(construct: str, *, hint: str | None = None, position: int | None = None) -> SqlError:
    return SqlError(
        SqlState.FEATURE_NOT_SUPPORTED, f"{construct} is not supported", hint=hint, position=position
    )


_CONTEXT = "\nCONTEXT: "


def error_text(error: SqlError) -> str:
    """As state holds it: the SQLSTATE, the message, and any context, such as a user's traceback."""
    context = _CONTEXT + error.context if error.context else ""
    return f"{error.state}{error.message}{context}".replace("\0", "")


def error_from(text: str) -> SqlError:
    message, _, context = text[5:].partition(_CONTEXT)
    return SqlError(SqlState(text[:5]), message, context=context or None)
