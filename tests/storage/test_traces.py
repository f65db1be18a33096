"""Traces against a dict, through adds, merges, spills, commits and reopening."""

from random import Random

import pytest

from storage.kernel.rows import Rows
from storage.store import Store
from storage.trace import EMPTY, Sizes, Trace, merged
from storage.workspace import Workspace
from tests.support.traces import ALL, RowMaker, contents, negated, pairs_of, rows_of, shrink_sizes, summed

TRACE_IDS = (1, 2, 3)


class Simulation:
    def __init__(self, directory, seed):
        self.random = Random(seed)
        self.maker = RowMaker(self.random)
        self.directory = directory
        self.store = Store(directory)
        self.committed = {trace_id: {} for trace_id in TRACE_IDS}
        self.snapshots = []
        self.appended = 0
        self.roll_back()

    def change(self, trace_id, pairs):
        self.workspace.add(trace_id, rows_of(pairs))
        self.models[trace_id] = summed(self.models[trace_id].items(), pairs)

    def add(self, trace_id):
        self.change(trace_id, self.maker.pairs(self.random.choice([1, 1, 5, 80, 600])))

    def append(self, trace_id):
        start, self.appended = self.appended, self.appended + 400
        self.change(trace_id, [(b"z%08d/" % at + bytes(90), 1) for at in range(start, self.appended)])

    def retract(self, trace_id):
        pairs = list(self.models[trace_id].items())
        self.change(trace_id, negated(self.random.sample(pairs, len(pairs) // self.random.choice([1, 2, 9]))))

    def dequeue(self, trace_id):
        self.change(trace_id, negated(list(self.models[trace_id].items())[:150]))
        for _ in range(50):
            self.workspace[trace_id].lookup(Rows.of([(b"", 0, 1)]).consolidate(), limit=1, whole_keys=False)
        self.merge(trace_id)

    def share(self, trace_id):
        other = self.random.choice(TRACE_IDS)
        self.workspace.changed[trace_id] = self.workspace[trace_id].plus(self.workspace[other])
        self.models[trace_id] = summed(self.models[trace_id].items(), self.models[other].items())

    def swap(self, trace_id):
        other, workspace, models = self.random.choice(TRACE_IDS), self.workspace, self.models
        workspace.changed.update({trace_id: workspace[other], other: workspace[trace_id]})
        models[trace_id], models[other] = models[other], models[trace_id]

    def merge(self, trace_id):
        """As in the background: the trace moves on before the merge is swapped in."""
        if inputs := self.workspace[trace_id].large_runs_to_merge():
            output = list(merged(inputs))
            self.store.spill(output)
            self.random.choice([self.add, self.add, self.retract, self.append, self.swap])(trace_id)
            self.workspace.changed[trace_id] = self.workspace[trace_id].replace(inputs, output)

    def snapshot(self, trace_id):
        self.snapshots = [*self.snapshots[-2:], (self.workspace[trace_id], self.models[trace_id])]

    def restore(self, trace_id):
        if self.snapshots:
            self.workspace.changed[trace_id], self.models[trace_id] = self.random.choice(self.snapshots)

    def commit(self, _):
        self.store.commit(self.workspace.changed)
        self.committed = self.models
        self.roll_back()
        self.store.collect_garbage()

    def roll_back(self, _=None):
        self.workspace = Workspace(dict(self.store.traces), self.store.spill, max_runs=6)
        self.models = dict(self.committed)

    def reopen(self, _):
        self.store.close()
        self.store, self.snapshots = Store(self.directory), []
        self.roll_back()
        self.check(*TRACE_IDS)

    def check(self, *trace_ids):
        for trace_id in trace_ids:
            assert contents(self.workspace[trace_id]) == self.models[trace_id]

    def check_snapshots(self, trace_id):
        for trace, model in self.snapshots:
            batches = self.workspace[trace_id].since(trace, max_rows=500, max_bytes=30_000)
            changes = [pair for rows in batches for pair in pairs_of(rows)]
            assert changes == list(summed(self.models[trace_id].items(), negated(model.items())).items())


STEPS = {
    **{"add": 12, "append": 3, "retract": 3, "share": 2, "swap": 1, "merge": 4, "snapshot": 2, "restore": 1},
    **{"commit": 6, "roll_back": 1, "reopen": 2, "check_snapshots": 2, "dequeue": 3},
}


@pytest.mark.parametrize("seed", range(12))
def test_traces_follow_the_model(seed, tmp_path, monkeypatch):
    if seed % 4:
        shrink_sizes(monkeypatch)
    simulation = Simulation(tmp_path, seed)
    for step in simulation.random.choices(list(STEPS), list(STEPS.values()), k=120):
        trace_id = simulation.random.choice(TRACE_IDS)
        getattr(simulation, step)(trace_id)
        simulation.check(trace_id)
    simulation.reopen(None)
    simulation.store.close()


def log_entries(start, count):
    return rows_of((b"%08d/" % at + bytes(90), 1) for at in range(start, start + count))


def test_appends_are_chained_without_rewriting_also_after_reopening(tmp_path, monkeypatch):
    shrink_sizes(monkeypatch)
    store, trace = Store(tmp_path), EMPTY
    for start in range(0, 5000, 500):
        earlier, trace = trace, trace.add(log_entries(start, 500))
        assert set(earlier.segments()) < set(trace.segments())
        store.commit({1: trace})
    store.close()
    store = Store(tmp_path)
    assert len(trace.runs) == len(store.traces[1].runs) == 1
    store.close()


def test_forgetting_keeps_all_from_the_key_on(monkeypatch):
    shrink_sizes(monkeypatch)
    trace, key = EMPTY.add(log_entries(0, 5000)), b"%08d" % 3000
    rest = trace.forget_before(key)
    assert 2000 <= rest.stored_rows < 2000 + Sizes.segment_bytes // 90
    assert pairs_of(next(rest.scan(key, max_rows=ALL, max_bytes=ALL))) == pairs_of(log_entries(3000, 2000))


@pytest.mark.parametrize("cut", [0, 1, 70, 2999, 4999, 5000])
@pytest.mark.parametrize("exactly", [False, True])
def test_dropping_a_range_leaves_the_rest_and_little_else(cut, exactly, monkeypatch):
    shrink_sizes(monkeypatch)
    monkeypatch.setattr(Sizes, "trim_bytes", 0)
    trace, key = EMPTY.add(log_entries(0, 5000)).add(log_entries(0, 100).negated()), b"%08d" % cut
    rest, first = trace.drop_before(key, exactly=exactly), max(cut, 100)
    found = [pair for rows in rest.scan(key, max_rows=ALL, max_bytes=ALL) for pair in pairs_of(rows)]
    assert found == pairs_of(log_entries(first, 5000 - first))
    spare = rest.stored_rows - (5000 - cut) - (first - cut)
    assert 0 <= spare <= (0 if exactly else 2 * Sizes.segment_bytes // 90)


def test_single_rows_leave_few_runs():
    random, workspace = Random(0), Workspace({}, spill=list)
    for _ in range(20_000):
        workspace.add(1, rows_of([(b"%08d/" % random.randrange(10**8) + bytes(40), 1)]))
        assert len(workspace[1].runs) <= 20


def test_retracted_rows_are_merged_away():
    rows = log_entries(0, 5000)
    trace = Trace().add(rows).add(rows.slice(0, 4000).negated())
    inputs = trace.large_runs_to_merge()
    assert trace.replace(inputs, list(merged(inputs))).stored_rows == 1000


@pytest.mark.parametrize("delay", [0, 300])
def test_the_head_of_a_queue_does_not_fill_with_cancelled_rows(monkeypatch, delay):
    """Each merge is swapped in `delay` removals after it began."""
    monkeypatch.setattr(Sizes, "segment_bytes", 200_000)
    trace, due, most_dead = EMPTY.add(log_entries(0, 40_000)), None, 0
    for at in range(5000):
        head = next(trace.scan(max_rows=1, max_bytes=ALL))
        assert pairs_of(head) == pairs_of(log_entries(at, 1))
        trace = trace.add(head.negated())
        if due is None and (inputs := trace.large_runs_to_merge()):
            due, output = at + delay, list(merged(inputs))
        if due == at:
            trace, due = trace.replace(inputs, output), None
        most_dead = max(most_dead, (trace.stored_rows - (40_000 - at)) // 2)
    assert most_dead < 1000
    assert len(trace.runs) < 10
