"""date, time, timestamp and timestamptz."""

import numpy as np

from ivm.types.base import TypeDefinition
from ivm.types.fixed import FixedWidth
from storage.kinds import Kind


class Date(FixedWidth):
    name, sql_name, oid, array_oid, category, kind = "date", "date", 1082, 1182, "D", Kind.INT32


class Time(FixedWidth):
    name, sql_name, oid, array_oid, category, kind = (
        "time",
        "time without time zone",
        1083,
        1183,
        "D",
        Kind.INT64,
    )


class Timestamp(Time):
    name, sql_name, oid, array_oid = "timestamp", "timestamp without time zone", 1114, 1115


class TimestampTz(Time):
    name, sql_name, oid, array_oid, preferred = "timestamptz", "timestamp with time zone", 1184, 1185, True


DEFINITIONS: tuple[TypeDefinition, ...] = (
    Date("i", np.int32),
    Time("q", np.int64),
    Timestamp("q", np.int64),
    TimestampTz("q", np.int64),
)
