"""What Flink's functions are built from. They are declared in `ivm.expr.functions.flink_*`."""

from ivm.expr.registry import Family

family = Family("From Flink", yields=True)
internal = Family("From Flink", internal=True)
