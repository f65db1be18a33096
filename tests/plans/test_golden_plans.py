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
    ("expression", "name", "reason"),
    [("random()", "random", "from call to call"), ("now()", "now", "with the session or the time")],
)
def test_view_that_cannot_be_maintained_is_refused(expression, name, reason, tidewell):
    tidewell.execute("CREATE TABLE t (id int)")
    with pytest.raises(tidewell.NotSupportedError) as refusal:
        tidewell.execute(f"CREATE MATERIALIZED VIEW v AS SELECT (SELECT {expression} FROM t) FROM t")
    assert f"{name}()" in refusal.value.diag.message_primary
    assert reason in refusal.value.diag.message_detail
    assert "Store the value in a table" in refusal.value.diag.message_hint
