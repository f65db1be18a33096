"""FOR SYSTEM_TIME AS OF PROCTIME(), where the right side is a table in another system.

Delta: each left row, in the later tick that brings the right rows under its key.
State: the left rows until then.
Cost:  one question for each distinct key of a batch.
"""

from collections.abc import Iterator
from itertools import count

from ivm.batches.zset import ZSet
from ivm.catalog import Catalog
from ivm.operators.join import Join
from ivm.operators.questions import Asker, Questions
from ivm.operators.recursion.loop import PreviousRound
from ivm.operators.step import Inputs, NewTrace, Operator, Step
from ivm.plan import nodes
from storage.workspace import Workspace

_RELEASED = 0


class LookupJoin(Asker):
    """Its answers are rows of the table, laid out for its first index."""

    def __init__(
        self,
        node: nodes.TemporalJoin,
        inputs: tuple[Operator, Operator],
        catalog: Catalog,
        new_trace: NewTrace,
    ) -> None:
        assert node.lookup is not None
        self.lookup = node.lookup
        self.questions = Questions(node.left.columns, node.lookup.arguments, new_trace)
        self._left = inputs[0]
        self._index = catalog.relations[node.lookup.table].indexes[0].id
        join = nodes.Join(node.kind, node.left, node.right, node.keys, node.condition)
        self._join = Join(
            join, (PreviousRound(_RELEASED), inputs[1]), catalog, count().__next__, maintained=False
        )

    def changes(self, step: Step) -> Iterator[ZSet]:
        for batch, found in self.questions.answered(step):
            inputs = Inputs(Workspace({self._index: found}))
            once = Step(inputs, Workspace({}, step.state.spill), step.pace, step.environment)
            once.rounds = {_RELEASED: [batch]}
            yield from self._join.changes(once)
            for rows in once.errors or ():
                step.errors = step.errors or step.pile()
                step.errors.add(rows)
        for batch in self._left.changes(step):
            self.questions.wait(step, batch)
