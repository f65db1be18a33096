"""Event-time syntax and Flink's spellings, from scripts.sql.

There a script is a title and one statement a line. Indented below a statement are its rows, in any order, or
`! SQLSTATE words of the message`, or `NOTICE words`. `¦` marks where an error must point, and `<<<` precedes
the input of a COPY.
"""

import re
from datetime import datetime
from pathlib import Path

import psycopg
import pytest

from tests.sql.corpus import assert_none, error_of
from tests.support.compare import outcome

SCRIPTS = dict(
    script.removeprefix("-- ").split("\n", 1)
    for script in (Path(__file__).parent / "scripts.sql").read_text().split("\n\n")
)


def answer(connection, statement):
    """As lines, and with the position of an error."""
    notices = []
    connection.add_notice_handler(listen := lambda each: notices.append(f"NOTICE {each.message_primary}"))
    statement, _, data = statement.partition(" <<< ")
    try:
        if data:
            with connection.cursor().copy(statement) as copy:
                copy.write(data.encode().decode("unicode_escape"))
            return [], None
        cursor = connection.execute(statement)
    except psycopg.DatabaseError as error:
        return [f"! {error.sqlstate} {error.diag.message_primary}"], error.diag.statement_position
    finally:
        connection.remove_notice_handler(listen)
    while cursor.nextset():
        pass
    result = cursor.pgresult
    rows = (
        [result.get_value(row, at) or b"" for at in range(result.nfields)] for row in range(result.ntuples)
    )
    return notices + [b"|".join(row).decode() for row in rows], None


def problem(connection, statement, expected):
    got, position = answer(connection, statement.replace("¦", ""))
    if "¦" in statement and position != str(statement.index("¦") + 1):
        return f"{got} points at {position and statement.replace('¦', '')[int(position) - 1 :]!r}"
    if len(got) == 1 and expected and (start := re.match(r"! \w+ |NOTICE ", expected[0])):
        agrees = got[0].startswith(start[0]) and expected[0][start.end() :] in got[0]
    else:
        agrees = sorted(got) == sorted(expected)
    return None if agrees else f"got {got}, want {expected}"


@pytest.mark.both_profiles
@pytest.mark.parametrize("title", SCRIPTS)
def test_script(title, tidewell):
    steps = [step.split("\n  ") for step in re.split(r"\n(?! )", SCRIPTS[title].strip())]
    assert_none((statement, problem(tidewell, statement, expected)) for statement, *expected in steps)


def test_no_damaged_statement_is_an_internal_error(tidewell):
    """Each word in turn is left out."""
    tidewell.execute("CREATE TABLE t (k int PRIMARY KEY, ts timestamp)")
    statements = [
        "CREATE TABLE u ( a ARRAY < ROW < b MAP < INT , INT > > > COMMENT 'c' , d AS TRY_CAST ( 1 AS INT ) ,"
        " WATERMARK FOR ts AS ts ) COMMENT 'e' WITH ( 'x' = 'y' ) LIKE t ( EXCLUDING OPTIONS )",
        "SELECT /*+ STATE_TTL ( 'a' = '1d' ) */ MAP [ 1 , 2 ] FROM TABLE ( SESSION ( DATA => TABLE t"
        " PARTITION BY ( k ) , TIMECOL => DESCRIPTOR ( ts ) , GAP => INTERVAL '1' DAYS ( 3 ) ) ) a"
        " JOIN t FOR SYSTEM_TIME AS OF a . ts AS b ON a.k = b.k GROUP BY TUMBLE ( a.ts , '1 s' )",
    ]
    for words in map(str.split, statements):
        for place in range(len(words)):
            for damaged in (words[:place] + words[place + 1 :], words[: place + 1]):
                error = error_of(tidewell, " ".join(damaged))
                assert error is None or not error[0].startswith("XX"), damaged


def test_deep_nesting_is_refused(tidewell):
    for before, core, after in [
        ("TRY_CAST(", "1", " AS INT)"),
        ("MAP[1, ", "1", "]"),
        ("JSON_VALUE(", "'1'", ", '$' DEFAULT 1 ON ERROR)"),
    ]:
        assert error_of(tidewell, f"SELECT {before * 5000}{core}{after * 5000}")[0] == "54001"
    assert error_of(tidewell, f"SELECT NULL::{'ARRAY<' * 5000}INT{'> ' * 5000}")[0] == "54001"


def test_parameters_of_advance_watermark(tidewell):
    tidewell.execute("CREATE TABLE t (ts TIMESTAMP, WATERMARK FOR ts AS ts)")
    tidewell.execute("CALL tidewell.advance_watermark('t', %s)", ["2027-01-01"])
    tidewell.execute("CREATE MATERIALIZED VIEW v AS SELECT CURRENT_WATERMARK(ts) FROM t")
    advance = "CALL tidewell.advance_watermark(%s, %s)"
    for time in ("2028-01-01", datetime(2029, 1, 1)):
        tidewell.execute(advance, ["t", time])
        tidewell.execute("INSERT INTO t VALUES ('2020-01-01')")
    assert sorted(outcome(tidewell, "TABLE v").rows) == [("2028-01-01 00:00:00",), ("2029-01-01 00:00:00",)]
    assert [outcome(tidewell, advance, [name, "infinity"]).sqlstate for name in ("v", "x")] == [
        "42809",
        "42P01",
    ]
    tidewell.execute("CREATE ROLE guest; SET ROLE guest")
    assert outcome(tidewell, advance, ["t", "infinity"]).sqlstate == "42501"


def test_parameters_of_functions(tidewell):
    query = "SELECT TIMESTAMPADD(DAY, %s, %s), TRY_CAST(%s AS INT), IF(%s, `n`, NULL) FROM (VALUES (7)) t (n)"
    rows = outcome(tidewell, query, [1, "2024-01-01", "x", True]).rows
    assert rows == (("2024-01-02 00:00:00", None, "7"),)
