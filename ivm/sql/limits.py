"""How large a statement may be. Anything beyond is refused before it costs much time, memory or stack."""

from ivm.errors import SqlError, SqlState

MAX_STATEMENT_CHARACTERS = 64 * 2**20
MAX_NESTING = 1000  # Levels of expression.
QUERY_NESTING_COST = 10  # A level of subquery counts as this many.
MAX_QUERY_BLOCKS = 2000  # SELECTs and VALUES lists in a statement.
MAX_WITH_QUERIES = 500
MAX_JOINED_RELATIONS = 200  # In one FROM clause.
MAX_EXPANSION = 200_000  # Nodes that inlined views, BETWEEN, IN and their kin may copy.
CHARACTERS_IN_A_NODE = 4  # What the body of an inlined function counts for.
MAX_GROUPING_SETS = 4096
MAX_CUBE_ELEMENTS = 12
MAX_TABLE_COLUMNS = 1600
MAX_RESULT_COLUMNS = 1664
MAX_JOIN_COLUMNS = 32767
MAX_KEY_COLUMNS = 32
MAX_FUNCTION_ARGUMENTS = 100
MAX_NAME_BYTES = 63  # The parser cuts longer ones.
MAX_PARAMETERS = 65535


def too_complex(detail: str) -> SqlError:
    return SqlError(SqlState.STATEMENT_TOO_COMPLEX, "statement is too complex", detail=detail)


def too_deep() -> SqlError:
    return SqlError(
        SqlState.STATEMENT_TOO_COMPLEX,
        "stack depth limit exceeded",
        detail=f"Expressions may nest {MAX_NESTING} deep, and queries {MAX_NESTING // QUERY_NESTING_COST}.",
    )
