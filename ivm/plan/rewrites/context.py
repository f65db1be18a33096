"""What the passes over one query share."""

from functools import cached_property

from ivm.catalog import Catalog, Index
from ivm.environment import Locale
from ivm.expr.nodes import Column
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Plan, Query, RecursiveInput
from ivm.plan.properties import Analysis
from ivm.plan.tree import PerNode, children

_FIRST_ID = 1 << 32  # Beyond any that the binder reaches, so the plan need not be searched for the highest.


class _ReadsPreviousRound(PerNode[bool]):
    def derive(self, plan: Plan) -> bool:
        return isinstance(plan, RecursiveInput) or any(map(self, children(plan)))


class Context:
    locale = Locale()  # These three are a materialized view's.
    ttl: int | None = None
    final = False  # EMIT ON WINDOW CLOSE

    def __init__(self, query: Query, catalog: Catalog, maintained: bool, use_indexes: bool) -> None:
        self.catalog = catalog
        self.maintained = maintained
        self.use_indexes = use_indexes
        self.wanted: set[Column] = {*query.columns, *(key.column for key in query.order)}

    @cached_property
    def ids(self) -> ColumnIds:
        return ColumnIds(_FIRST_ID)

    @cached_property
    def facts(self) -> Analysis:
        return Analysis(self.catalog, self.maintained)

    @cached_property
    def reads_previous_round(self) -> PerNode[bool]:
        return _ReadsPreviousRound()

    def indexes(self, relation: int) -> list[Index]:
        """One that was dropped stays, with no name, only for the views that already use it."""
        first, *others = self.catalog.relations[relation].indexes
        return [first, *(index for index in others if index.name is not None)]
