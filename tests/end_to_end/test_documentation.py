"""The SQL in README.md and docs/ runs. A page's `sql` blocks go through psql in order, on a new server, and a
`text` block that directly follows one is what psql prints for it. Write SQL that never ends, or is only an
outline, in a block marked `pgsql`.
"""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.postgres import programs

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```sql\n(.*?)^```\n(?:\s*^```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]) if EXAMPLE.search(page.read_text())
]
END_OF_BLOCK = "-- end of block --"


def comparable(output):
    """Without trailing spaces and blank lines, and with one stand-in for every tw_time."""
    return [re.sub(r"\b\d{16}\b", "TIME", line.rstrip()) for line in output.splitlines() if line.strip()]


def test_readme_has_an_example():
    assert ROOT / "README.md" in PAGES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, tidewell_server):
    examples = EXAMPLE.findall(page.read_text())
    session = subprocess.run(
        [programs() / "psql", "--no-psqlrc", "--quiet", tidewell_server.dsn],
        input="".join(f"{sql}\n\\echo {END_OF_BLOCK}\n" for sql, _ in examples),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        env={"PGCLIENTENCODING": "UTF8"},
        timeout=60,
    )
    *outputs, rest = session.stdout.split(END_OF_BLOCK)
    assert (session.returncode, rest.strip()) == (0, "")
    for (sql, shown), printed in zip(examples, outputs, strict=True):
        if shown:
            assert comparable(printed) == comparable(shown), sql
        else:
            assert "ERROR:" not in printed, sql
