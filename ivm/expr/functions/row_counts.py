"""Checks on counts of rows, for the plans of subqueries."""

from ivm.errors import SqlError, SqlState
from ivm.expr.registry import Family

family = Family("Counts of rows", internal=True)


def _at_most_one(count: int) -> bool:
    if count > 1:
        message = "more than one row returned by a subquery used as an expression"
        raise SqlError(SqlState.CARDINALITY_VIOLATION, message)
    return True


def _declare_check(clause: str, state: SqlState) -> str:
    def checked(count: int) -> int:
        if count < 0:
            raise SqlError(state, f"{clause} must not be negative")
        return count

    return family.add(f"valid_{clause.lower()}(int8) -> int8", "The count, unless it is negative.", checked)


SINGLE_ROW = family.add("at_most_one(int8) -> bool", "True, or an error.", _at_most_one)
VALID_LIMIT = _declare_check("LIMIT", SqlState.INVALID_ROW_COUNT_IN_LIMIT_CLAUSE)
VALID_OFFSET = _declare_check("OFFSET", SqlState.INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE)
