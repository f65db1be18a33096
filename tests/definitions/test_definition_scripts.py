"""Scripts whose every line must get PostgreSQL's answer, with its details and notices.

There a materialized view runs as a plain one, and /*ours ...*/ is only a comment. A line may also be RESTART
or CRASH, and the rows of a COPY follow it after <, each ended by |.
"""

import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.compare import difference, outcome, recomputed

SCRIPTS = {
    f"{path.stem}: {name}": script
    for path in sorted(Path(__file__).parent.glob("*.toml"))
    for name, script in tomllib.loads(path.read_text()).items()
}


def plain(text):
    return text and re.sub("(?i)materialized ", "", text)


class Client:
    def __init__(self, server):
        self.connection = server.connect()
        self.connection.add_notice_handler(self.note)
        self.remarks = []

    def note(self, notice):
        self.remarks.append((notice.severity, plain(notice.message_primary), plain(notice.message_detail)))

    def run(self, line):
        self.remarks = []
        if copied := re.fullmatch(r"(COPY .* FROM STDIN) <(.*)", line):
            result = outcome(self.connection, copied[1], data=copied[2].replace("|", "\n").replace(",", "\t"))
        else:
            result = outcome(self.connection, line)
        self.remarks.append(plain(result.detail))
        return replace(result, tag=plain(result.tag), message=plain(result.message))


@pytest.fixture
def reference(postgres, postgres_cluster):
    yield postgres_cluster
    schemas = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|public$|information_schema$)'"
    for (name,) in postgres.execute(schemas).fetchall():
        postgres.execute(f'DROP SCHEMA "{name}" CASCADE')
    postgres.execute("CREATE SCHEMA IF NOT EXISTS public")


@pytest.mark.both_profiles
@pytest.mark.parametrize("name", SCRIPTS)
def test_script(name, tidewell_server, reference):
    problems = []
    for number, part in enumerate(re.split(r"(?m)^(RESTART|CRASH)\n", SCRIPTS[name])):
        if number % 2:
            tidewell_server.restart(kill=part == "CRASH")
            continue
        ours, theirs = Client(tidewell_server), Client(reference)
        with ours.connection, theirs.connection:
            for line in filter(None, part.splitlines()):
                got, want = ours.run(re.sub(r"/\*ours (.*?)\*/", r"\1", line)), theirs.run(recomputed(line))
                if "CREATE MATERIALIZED" in line and got.tag and got.tag.startswith("SELECT"):
                    got = replace(got, tag="CREATE VIEW")
                problem = difference(got, want, ordered="ORDER BY" in line.rpartition(")")[2], messages=True)
                if problem or ours.remarks != theirs.remarks:
                    problems.append(f"{line}\n    {problem or f'got {ours.remarks}, want {theirs.remarks}'}")
    assert not problems, "\n".join(problems)
