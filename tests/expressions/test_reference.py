from pathlib import Path

from ivm.expr.reference import reference


def test_the_reference_is_current():
    written = (Path(__file__).parents[2] / "docs" / "functions.md").read_text()
    assert written == reference(), "run: python -m ivm.expr.reference > docs/functions.md"
