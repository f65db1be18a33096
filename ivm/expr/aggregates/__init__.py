"""SQL's aggregates, each as an expression over the few Folds that the operators maintain."""

from ivm.expr.aggregates.definitions import is_aggregate
from ivm.expr.aggregates.grouping import Grouping

__all__ = ["Grouping", "is_aggregate"]
