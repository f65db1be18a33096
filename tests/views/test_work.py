"""The work of a window or a recursion follows the change. It is counted in the rows that a step pays for."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from ivm.batches.layout import index_layout
from ivm.batches.zset import ZSet, as_list
from ivm.catalog import Attribute, Catalog, Index, IndexKey, Relation, RelationKind
from ivm.environment import Environment, Locale
from ivm.errors import SqlError
from ivm.operators.circuit import Circuit
from ivm.operators.recursion.loop import Limits
from ivm.operators.step import Allowance, Inputs, Pace, Step, TooMuchWork, raise_first
from ivm.plan.optimize import optimize
from ivm.sql.commands import bind
from ivm.sql.parsing.parser import parse
from ivm.types import INT8
from storage.workspace import Workspace

INDEX = Index(20001, None, (IndexKey(0), IndexKey(1)))
TABLE = Relation(20000, "t", RelationKind.TABLE, (Attribute("a", INT8), Attribute("b", INT8)), (INDEX,))
ERRORS = 20002
ROWS = 20_000


class View:
    """Over the table t (a, b)."""

    def __init__(self, sql):
        catalog = Catalog().edited({TABLE.id: TABLE})
        query = bind(parse(sql)[0], catalog, Locale()).statement.query
        self._circuit = Circuit(optimize(query, catalog, maintained=True), catalog, maintained=True)
        self._traces = None

    def change(self, insert=(), delete=(), pace=None):
        """Returns the change to the view, or raises its error."""
        layout, state = index_layout(TABLE, INDEX), Workspace(self._traces or {})
        columns = [pa.array(values, pa.int64()) for values in zip(*insert, *delete, strict=True)]
        rows = layout.encode(ZSet(columns, layout.kinds, np.repeat([1, -1], [len(insert), len(delete)])))
        state.add(INDEX.id, rows)
        inputs = Inputs(state, self._traces, {INDEX.id: [rows.consolidate()]})
        step, output = Step(inputs, state, pace or Pace(), Environment(Locale())), Counter()
        for batch in self._circuit.changes(step):
            values = zip(*map(as_list, batch.columns, batch.kinds), strict=True)
            for row, weight in zip(values, batch.weights.tolist(), strict=True):
                output[row] += weight
        for errors in step.errors or ():
            state.add(ERRORS, errors)
        self._traces = {**state.base, **state.changed}
        raise_first([state[ERRORS].rows()])
        return {row: weight for row, weight in output.items() if weight}


def window_view(call):
    view = View(f"SELECT a, b, {call} FROM t")
    view.change(insert=[(a, a % 10) for a in range(ROWS)])
    return view


@pytest.mark.parametrize(
    ("call", "changed_rows"),
    [
        ("lag(b) OVER (ORDER BY a)", 2),
        ("lead(b, 20) OVER (ORDER BY a DESC)", 2),
        ("sum(b) OVER (ORDER BY a ROWS BETWEEN 5 PRECEDING AND 4 FOLLOWING)", 10),
        ("sum(b) OVER (ORDER BY a RANGE 29 PRECEDING)", 30),
        ("sum(b) OVER (ORDER BY a / 20 GROUPS 1 PRECEDING)", 40),
        ("rank() OVER (ORDER BY a)", 1),
        ("max(b) OVER (ORDER BY a)", 1),
        ("first_value(b) OVER (ORDER BY a)", 1),
    ],
)
def test_an_update_in_a_large_partition_reads_only_its_neighbours(call, changed_rows):
    change = window_view(call).change(insert=[(5000, 3)], delete=[(5000, 0)], pace=Allowance(600))
    assert sorted(change.values()) == [-1] * changed_rows + [1] * changed_rows


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("sum(b)", str(ROWS // 10 * 45 + 7)),
        ("row_number()", ROWS + 1),
        ("dense_rank()", ROWS + 1),
        ("min(b)", 0),
    ],
)
def test_an_append_starts_from_the_last_row(call, result):
    change = window_view(f"{call} OVER (ORDER BY a)").change(insert=[(ROWS, 7)], pace=Allowance(100))
    assert change == {(ROWS, 7, result): 1}


def test_a_change_to_a_whole_partition_can_be_stopped():
    view = window_view("count(*) OVER (ORDER BY a)")
    with pytest.raises(TooMuchWork):
        view.change(insert=[(-1, 0)], pace=Allowance(1000))
    assert len(view.change(insert=[(-1, 0)])) == 2 * ROWS + 1


DESCENDANTS = "WITH RECURSIVE r(n) AS (SELECT 1::bigint {} SELECT b FROM r JOIN t ON a = n) SELECT * FROM r"


@pytest.mark.parametrize("union", ["UNION", "UNION ALL"])
def test_cutting_a_twig_reads_only_the_twig(union):
    view = View(DESCENDANTS.format(union))
    assert len(view.change(insert=[(n // 2, n) for n in range(2, ROWS)])) == ROWS - 1
    change = view.change(delete=[(3000, 6000)], pace=Allowance(100))
    assert change == {(6000,): -1, (12000,): -1, (12001,): -1}


@pytest.mark.parametrize(("limit", "message"), [("view_rounds", "after 300 rounds"), ("size", "more rows")])
def test_an_endless_recursion_is_an_error_until_its_cycle_is_cut(limit, message, monkeypatch):
    monkeypatch.setattr(Limits, limit, 300)
    view = View(DESCENDANTS.format("UNION ALL"))
    assert view.change(insert=[(1, 2), (2, 3)]) == {(1,): 1, (2,): 1, (3,): 1}
    for link in [(3, 1), (3, 4), (8, 9)]:
        with pytest.raises(SqlError, match=message):
            view.change(insert=[link])
    assert view.change(delete=[(3, 1)]) == {(4,): 1}
    assert view.change(insert=[(4, 8)]) == {(8,): 1, (9,): 1}


def test_a_union_resumes_when_a_shortcut_brings_it_within_the_limit(monkeypatch):
    monkeypatch.setattr(Limits, "view_rounds", 20)
    view = View(DESCENDANTS.format("UNION"))
    with pytest.raises(SqlError, match="after 20 rounds"):
        view.change(insert=[(n, n + 1) for n in range(1, 30)])
    assert view.change(insert=[(1, 15)]) == {(n,): 1 for n in range(1, 31)}


def test_a_walk_round_a_cycle_is_stopped_sooner_than_a_counter(monkeypatch):
    monkeypatch.setattr(Limits, "walk_rounds", 10)
    walk = """WITH RECURSIVE r(n, depth) AS (
        SELECT 1::bigint, 0 UNION ALL SELECT b, depth + 1 FROM r JOIN t ON a = n {}) SELECT count(*) FROM r"""
    cycle = [(1, 2), (2, 1)]
    with pytest.raises(SqlError, match="after 12 rounds"):
        View(walk.format("")).change(insert=cycle)
    assert View(walk.format("WHERE depth < 99")).change(insert=cycle) == {(100,): 1}
    assert View(walk.format("")).change(insert=[(n, n + 1) for n in range(1, 100)]) == {(100,): 1}


def test_a_new_average_costs_the_rows_that_it_passes():
    view = View("SELECT a FROM t WHERE b > (SELECT avg(b) FROM t)")
    view.change(insert=[(a, a) for a in range(ROWS)])
    change = view.change(insert=[(-1, 5 * ROWS // 2)], pace=Allowance(50))
    assert change == {(-1,): 1, (ROWS // 2,): -1, (ROWS // 2 + 1,): -1}
