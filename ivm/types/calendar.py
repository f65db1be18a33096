"""The proleptic Gregorian calendar, counted from 2000-01-01. Year 0 is 1 BC.

The conversions are plain arithmetic, so they take Python integers and int64 numpy arrays alike.
"""

from typing import Any

from ivm.errors import SqlError, SqlState

SECOND = 1_000_000  # In microseconds, as the next three.
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

UNIX_EPOCH_DAYS = -10_957
UNIX_EPOCH = UNIX_EPOCH_DAYS * DAY
JULIAN_DAY_OF_EPOCH = 2_451_545

DATE_INFINITY, DATE_MINUS_INFINITY = (1 << 31) - 1, -(1 << 31)
INFINITY, MINUS_INFINITY = (1 << 63) - 1, -(1 << 63)
FIRST_DATE, LAST_DATE = -JULIAN_DAY_OF_EPOCH, 2_145_031_948  # 4714-11-24 BC and 5874897-12-31
FIRST_TIMESTAMP, LAST_TIMESTAMP = FIRST_DATE * DAY, 106_751_983 * DAY - 1  # To the end of 294276.

MONTH_NAMES = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
DAY_NAMES = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")

DAYS_IN_400_YEARS = 146_097
_MARCH_OF_YEAR_ZERO = -730_425  # Years are counted from March here, which puts the leap day last.


def days_from_civil(year: Any, month: Any, day: Any) -> Any:
    """The month may lie outside 1 to 12."""
    carry, month = divmod(month - 3, 12)
    year = year + carry
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * month + 2) // 5 + day - 1 + _MARCH_OF_YEAR_ZERO


def civil_from_days(days: Any) -> tuple[Any, Any, Any]:
    century, rest = divmod(4 * (days - _MARCH_OF_YEAR_ZERO) + 3, DAYS_IN_400_YEARS)
    year, rest = divmod(rest | 3, 1461)
    month, rest = divmod(5 * (rest // 4) + 2, 153)
    next_year = month >= 10
    return 100 * century + year + next_year, month + 3 - 12 * next_year, rest // 5 + 1


def days_in_month(year: Any, month: Any) -> Any:
    return days_from_civil(year, month + 1, 1) - days_from_civil(year, month, 1)


def add_months(days: Any, months: Any) -> Any:
    """A day that the new month lacks becomes its last."""
    year, month, day = civil_from_days(days)
    excess = day - days_in_month(year, month + months)
    return days_from_civil(year, month + months, day - excess * (excess > 0))


def weekday(days: Any) -> Any:
    """Sunday is 0."""
    return (days + 6) % 7


def monday_of(days: Any) -> Any:
    return days - (days + 5) % 7


def iso_week(days: Any) -> tuple[Any, Any]:
    """The ISO 8601 year and week: those of the week's Thursday."""
    thursday = monday_of(days) + 3
    year = civil_from_days(thursday)[0]
    return year, (thursday - days_from_civil(year, 1, 1)) // 7 + 1


def split_time(microseconds: Any) -> tuple[Any, Any, Any]:
    """Hours, minutes and the microseconds left, of a time that is not negative."""
    return microseconds // HOUR, microseconds // MINUTE % 60, microseconds % MINUTE


def clock_text(microseconds: int) -> str:
    seconds, fraction = divmod(microseconds, SECOND)
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:06}".rstrip("0") if fraction else text


def round_to_precision(microseconds: Any, precision: int) -> Any:
    """Halves go away from zero."""
    step = 10 ** (6 - precision)
    return (abs(microseconds) + step // 2) // step * step * (1 - 2 * (microseconds < 0))


def field_overflow(message: str, hint: str | None = None) -> SqlError:
    return SqlError(SqlState.DATETIME_FIELD_OVERFLOW, message, hint=hint)


def is_finite(timestamp: int) -> bool:
    return MINUS_INFINITY < timestamp < INFINITY


def checked_timestamp(timestamp: int) -> int:
    if FIRST_TIMESTAMP <= timestamp <= LAST_TIMESTAMP:
        return timestamp
    raise field_overflow("timestamp out of range")


def checked_date(days: int) -> int:
    if FIRST_DATE <= days <= LAST_DATE:
        return days
    raise field_overflow("date out of range")
