"""psql's backslash commands print what they print for PostgreSQL."""

import re

import pytest

from tests.clients.pair import output_of
from tests.support.postgres import programs

SAME = r"""
\d
\dt
\dt "Back office".*
\dv
\dm
\di
\ds
\d customers
\d+ customers
\d orders
\d+ orders
\d "Back office".order
\d names
\d sales
\d tickets
\d orders_id_seq
\d customers_folded
\d+ orders_customer_id_placed_price_idx
\df
\df+ taxed
\sf taxed
\sf in_mood(mood)
\dT
\dT+ mood
\dn "Back office"
\dn+ "Back office"
\du an*
\du+ postgres
\dp
\ddp
\dd
\l tidewell
\dx none
\dD
\dE
\dy
\dRp
\dX
\dP
\drds
SELECT id, name, 1.5 AS x FROM customers \gdesc
\copy (SELECT * FROM sales ORDER BY 1) TO STDOUT CSV HEADER
""".strip().splitlines()


def psql(dsn, *commands, input=None):
    script = "\n".join([*commands, input or ""])
    return output_of(programs() / "psql", "-X", "-v", "ON_ERROR_STOP=1", dsn, input=script)


@pytest.mark.parametrize("command", SAME)
def test_same_output(pair, command):
    assert psql(pair.tidewell, command) == psql(pair.postgres, command)


@pytest.mark.parametrize("command", [r"\d+", r"\dt+", r"\dm+", r"\di+"])
def test_same_but_for_sizes(pair, command):
    got, want = (re.sub(r"\d+ (bytes|kB)", "size", psql(dsn, r"\a", command)) for dsn in pair)
    assert got == want


@pytest.mark.parametrize("view", ["names", "sales"])
def test_a_view_shows_its_query_as_written(pair, view):
    got, want = (psql(dsn, rf"\d+ {view}").partition("View definition:\n") for dsn in pair)
    assert got[:2] == want[:2]
    assert got[2].startswith(
        " SELECT id, name FROM customers;" if view == "names" else " SELECT region, count(*)"
    )


def test_lists_of_schemas_and_databases(pair):
    assert psql(pair.tidewell, r"\a", r"\t", r"\dn").splitlines()[2:] == [
        "Back office|postgres",
        "public|postgres",
        "tidewell|postgres",
    ]
    assert re.search(
        r"^tidewell\|postgres\|UTF8\|C\|.*\d+ (bytes|kB)\|pg_default",
        psql(pair.tidewell, r"\a", r"\l+"),
        re.M,
    )


def test_copy_from_a_file(pair, tmp_path):
    (tmp_path / "rows.csv").write_text('name,region\n"Cy, Jr.",us\n')
    script = (
        "BEGIN;",
        rf"\copy customers (name, region) FROM '{tmp_path}/rows.csv' CSV HEADER",
        "TABLE names;",
    )
    got, want = (psql(dsn, *script) for dsn in pair)
    assert got == want and "Cy, Jr." in got
