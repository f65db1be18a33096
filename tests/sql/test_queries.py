"""Each query in queries/ gives PostgreSQL's answer, run once and kept as a materialized view."""

import re
from dataclasses import replace

from tests.sql.corpus import assert_none, files_in, run_file, statements
from tests.support.compare import difference, outcome


def is_ordered(query):
    outermost, count = query, 1
    while count:
        outermost, count = re.subn(r"\([^()]*\)", "", outermost)
    return "ORDER BY" in outermost


@files_in("queries")
def test_select(path, tidewell, postgres):
    for name in ("schema.sql", "data.sql"):
        run_file(name, tidewell, postgres)
    assert_none(
        (query, difference(outcome(tidewell, query), outcome(postgres, query), ordered=is_ordered(query)))
        for query in statements(path)
    )


@files_in("queries")
def test_materialized_view(path, tidewell, postgres):
    run_file("schema.sql", tidewell, postgres)
    views, refusals = {}, []
    for number, query in enumerate(statements(path)):
        width = len(outcome(postgres, f"SELECT * FROM ({query}) q LIMIT 0").names)
        columns = ", ".join(f"c{place}" for place in range(width))
        created = outcome(tidewell, f"CREATE MATERIALIZED VIEW v{number} ({columns}) AS {query}")
        refusals.append((query, created.message))
        if created.sqlstate is None:
            views[f"v{number}"] = query

    def compare(view, query):
        got, want = outcome(tidewell, f"TABLE {view}"), outcome(postgres, query)
        return query, difference(replace(got, names=want.names), want)

    problems = []
    for name in ("data.sql", "changes.sql"):
        run_file(name, tidewell, postgres)
        problems += [compare(view, query) for view, query in views.items()]
    assert_none(refusals + problems)
