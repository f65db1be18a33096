"""What would take too long or too much memory is refused, and the connection lives on."""

from tests.support.compare import outcome

REFUSED = {
    "(repeat('[', 1001) || repeat(']', 1001))::json": "54001",
    "repeat('{\"a\":', 100000)::jsonb": "54001",
    "array_fill(0, ARRAY[100000, 100000])": "54000",
    "'a' ~ (repeat('(', 101) || repeat(')', 101))": "2201B",
    "'a' ~ repeat('a', 100001)": "2201B",
    "'a' ~ '((a{255}){255}){255}'": "2201B",
    "'a' ~ '((a{255}){255}){255}(?=a)'": "2201B",
    r"repeat('a', 300) ~ '^(a*)(a*)(a*)(a*)\1\2\3\4b'": "54000",
    "'a' LIKE repeat('_', 1001)": "54000",
    "to_char(1, repeat('9', 100001))": "54000",
    "(repeat('(', 65) || '$' || repeat(')', 65))::jsonpath": "54001",
    "('$' || repeat('.a', 1000))::jsonpath": "54001",
    "'a' ~ '(?b)a'": "0A000",
    "jsonb_path_query('\"2020-01-01\"', '$.datetime()')": "0A000",
    "ARRAY[ROW(1), ROW(true)]": "0A000",
}


def test_refusals(tidewell):
    assert {text: outcome(tidewell, f"SELECT {text}").sqlstate for text in REFUSED} == REFUSED


def test_the_deepest_json_can_be_used(tidewell):
    query = """SELECT j = j, j @> j, jsonb_strip_nulls(j) = j, jsonb_pretty(j)::jsonb = j, j - 'a' = j
               FROM (SELECT (repeat('[', 1000) || repeat(']', 1000))::jsonb) s (j)"""
    assert tidewell.execute(query).fetchone() == (True,) * 5
