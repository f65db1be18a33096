"""What random expressions are made of. In a template, {int} stands for any expression of that type, and {T}
for one of whichever type was drawn for T.

Every query must have one right answer, so no template may fail, and equal values must be identical: numerics
keep two places, floats are multiples of a power of two, and intervals have no days or months.
"""

LITERALS = {
    "int": ["0", "1", "2", "3", "4", "(-1)"],
    "bigint": ["0::bigint", "1::bigint", "2::bigint", "5000000000"],
    "numeric": ["0.00", "1.00", "2.50", "(-0.75)", "19.99"],
    "float8": ["0::float8", "1::float8", "0.25::float8", "(-2.5)::float8", "1024::float8"],
    "text": ["text ''", "text 'a'", "text 'ab'", "text 'B'", "text 'é'", "text 'a longer piece of text'"],
    "boolean": ["true", "false"],
    "date": ["date '2024-02-28'", "date '2024-03-01'", "date '1999-12-31'"],
    "timestamp": [
        "timestamp '2024-02-28 23:30'",
        "timestamp '2024-03-01'",
        "timestamp '1987-06-05 04:03:02.1'",
    ],
    "interval": ["interval '0'", "interval '90 minutes'", "interval '-30 hours'"],
}
TYPES = list(LITERALS)
ORDERED_TYPES = [name for name in TYPES if name != "boolean"]  # Those that min and max take.

OF_ANY_TYPE = [
    "coalesce({T}, {T})",
    "nullif({T}, {T})",
    "CASE WHEN {boolean} THEN {T} ELSE {T} END",
    "CASE {int} WHEN 1 THEN {T} WHEN 2 THEN {T} END",
    "greatest({T}, {T})",
]

SCALARS = {
    "int": [
        "({int} + {int})",
        "({int} - {int})",
        "({int} * {int} % 5)",
        "({int} / nullif({int}, 0))",
        "abs({int})",
        "length({text})",
        "({bigint} % 3)::int",
        "({boolean})::int",
    ],
    "bigint": ["({bigint} + {int})", "({bigint} / 2)", "({int})::bigint", "({numeric})::bigint"],
    "numeric": [
        "({numeric} + {numeric})",
        "({numeric} * {int})",
        "round({numeric} / 3, 2)",
        "({int} * 0.25)",
    ],
    "float8": ["({float8} + {float8})", "({float8} - {int})", "abs({float8})", "({int})::float8"],
    "text": ["({text} || {text})", "upper({text})", "substr({text}, 1, 2)", "({int})::text"],
    "boolean": [
        "({T} = {T})",
        "({T} <> {T})",
        "({T} < {T})",
        "({T} >= {T})",
        "({int} <= {numeric})",
        "({T} IS NULL)",
        "({T} IS NOT NULL)",
        "({T} IS DISTINCT FROM {T})",
        "({T} BETWEEN {T} AND {T})",
        "({T} IN ({T}, {T}))",
        "({int} NOT IN (0, 3))",
        "({text} LIKE 'a%')",
        "(({int}, {T}) < ({int}, {T}))",
        "({int} = ANY (ARRAY[{int}, 2]))",
        "CASE WHEN {same_int} <> 0 THEN 6 / {same_int} > 1 END",
        "({boolean} AND {boolean})",
        "({boolean} OR {boolean})",
        "(NOT {boolean})",
    ],
    "date": ["({date} + {int})", "({timestamp})::date"],
    "timestamp": ["({timestamp} + {interval})", "date_trunc('day', {timestamp})", "({date})::timestamp"],
    "interval": ["({interval} + {interval})", "(- {interval})"],
}

# (Type, template). A type of T is whichever was drawn.
WINDOW_AGGREGATES = [
    ("bigint", "count(*)"),
    ("bigint", "count({T})"),
    ("bigint", "sum({int})"),
    ("numeric", "sum({numeric})"),
    ("float8", "sum({float8})"),
    ("interval", "sum({interval})"),
    ("T", "min({T})"),
    ("T", "max({T})"),
]
BASIC_AGGREGATES = [
    *WINDOW_AGGREGATES,
    ("bigint", "count(DISTINCT {T})"),
    ("bigint", "sum(DISTINCT {int})"),
    ("bigint", "count(*) FILTER (WHERE {boolean})"),
    ("numeric", "sum(DISTINCT {numeric}) FILTER (WHERE {boolean})"),
    ("T", "max({T}) FILTER (WHERE {boolean})"),
    ("numeric", "round(avg({int}), 2)"),
    ("numeric", "round(avg({numeric}), 2)"),
    ("numeric", "round(sum({bigint}), 2)"),
    ("text", "avg({bigint})::text"),
    ("text", "avg({float8})::text"),
]
MORE_AGGREGATES = [
    ("boolean", "bool_and({boolean})"),
    ("boolean", "bool_or({boolean})"),
    ("text", "stddev_samp({int})::text"),
    ("text", "var_pop({numeric})::text"),
    ("text", "string_agg({same_text}, ',' ORDER BY {same_text})"),
    ("text", "string_agg(DISTINCT {same_text}, '' ORDER BY {same_text} DESC)"),
    ("text", "array_agg({same_T} ORDER BY {same_T} DESC NULLS LAST)::text"),
    ("text", "jsonb_agg({same_int} ORDER BY {same_int})::text"),
    ("T", "percentile_disc(0.5) WITHIN GROUP (ORDER BY {T})"),
    ("float8", "percentile_cont(0.25) WITHIN GROUP (ORDER BY {float8})"),
    ("int", "bit_or({int})"),
    ("bigint", "bit_xor({bigint})"),
    ("boolean", "(var_samp({float8}) > 0.123)"),
    ("bigint", "regr_count({float8}, {int})"),
    ("bigint", "rank(2) WITHIN GROUP (ORDER BY {int} DESC)"),
    ("text", "jsonb_object_agg(coalesce({same_int}, 9), {same_int} + 1)::text"),
    ("T", "mode() WITHIN GROUP (ORDER BY {T})"),
]

# Window functions whose value is the same for rows that tie, and those that need every tie broken.
OVER_PEERS = [
    *WINDOW_AGGREGATES,
    ("bigint", "rank()"),
    ("bigint", "dense_rank()"),
]
OVER_ROWS = [
    *OVER_PEERS,
    ("bigint", "row_number()"),
    ("int", "ntile(3)"),
    ("T", "lag({T})"),
    ("T", "lead({T}, 2, {T})"),
    ("T", "first_value({T})"),
    ("T", "last_value({T})"),
    ("T", "nth_value({T}, 2)"),
]
FRAME_STARTS = ["UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW"]
FRAME_ENDS = ["CURRENT ROW", "1 FOLLOWING", "3 FOLLOWING", "UNBOUNDED FOLLOWING"]
