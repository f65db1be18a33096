"""EXPLAIN's output, checked in. `pytest tests/plans --rewrite-plans` writes the present output in its place.

A file holds statements separated by blank lines. After an EXPLAIN come a line of "----" and the plan.
"""

from pathlib import Path

import pytest

DIVIDER = "\n----\n"


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*.plans")), ids=lambda path: path.stem)
def test_plans_are_as_recorded(path, tidewell, request):
    blocks = []
    for block in path.read_text().strip().split("\n\n"):
        statement, *_ = block.split(DIVIDER)
        cursor = tidewell.execute(statement)
        while cursor.nextset():
            pass
        plan = [line for (line,) in cursor] if cursor.description else []
        blocks.append(statement + DIVIDER + "\n".join(plan) if plan else statement)
    text = "\n\n".join(blocks) + "\n"
    if request.config.getoption("--rewrite-plans"):
        path.write_text(text)
    assert text == path.read_text()


@pytest.mark.parametrize(
    ("call", "reason", "hint"),
    [
        ("random()", "from call to call", "Store the value in a table"),
        ("now()", "with the session or the time", "may compare a column with it"),
    ],
)
def test_view_that_cannot_be_maintained_is_refused(call, reason, hint, tidewell):
    tidewell.execute("CREATE TABLE t (id int)")
    with pytest.raises(tidewell.NotSupportedError) as refusal:
        tidewell.execute(f"CREATE MATERIALIZED VIEW v AS SELECT (SELECT {call} FROM t) FROM t")
    assert call in refusal.value.diag.message_primary
    assert reason in refusal.value.diag.message_detail
    assert hint in refusal.value.diag.message_hint
