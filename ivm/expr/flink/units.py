"""The units of TIMESTAMPADD and TIMESTAMPDIFF."""

from ivm.types.calendar import DAY, HOUR, MINUTE, SECOND

MILLISECOND = 1000
MICROSECONDS_IN = {
    "microsecond": 1,
    "millisecond": MILLISECOND,
    "second": SECOND,
    "minute": MINUTE,
    "hour": HOUR,
    "day": DAY,
    "week": 7 * DAY,
}
MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
UNITS = (*MICROSECONDS_IN, *MONTHS_IN)
