"""interval."""

from typing import NamedTuple

from ivm.types.base import TypeDefinition
from storage.kinds import Kind


class Interval(NamedTuple):
    months: int
    days: int
    microseconds: int


class IntervalType(TypeDefinition):
    name, sql_name, oid, array_oid = "interval", "interval", 1186, 1187
    size, category, preferred, kind = 16, "T", True, Kind.INTERVAL


DEFINITIONS: tuple[TypeDefinition, ...] = (IntervalType(),)
