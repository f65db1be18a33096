"""The kinds of random query. Each takes the generator and how deep it may still nest."""

from functools import partial

from tests.random_queries import expressions
from tests.random_queries.generator import Column, Query, listed, numbered, select


def project(g, depth):
    item, scope = g.source(depth)
    return select(g.outputs(scope, depth), item + g.where(scope, depth), g.choice(["", "", "DISTINCT "]))


def join(g, depth):
    item, scope = g.source(depth)
    for _ in range(g.choice([1, 1, 2])):
        other, columns = g.source(depth - g.choice([0, 1]))
        kind = g.choice(["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
        condition = g.link(scope, columns, ["="] if kind == "FULL JOIN" or depth else ["=", "=", "=", "<"])
        scope = scope + columns
        if g.chance(0.3):
            condition += f" AND {g.compound('boolean', scope, 1)}"
        item += f" {kind} {other} ON {condition}"
    return select(g.outputs(scope, depth), item + g.where(scope, depth))


def linked_in_where(g, depth):
    """Several tables, in an order that the planner has to find."""
    items, scope, links = [], [], []
    for _ in range(g.random.randint(2, 4)):
        item, columns = g.source(depth - g.choice([0, 1, 1]))
        links += [g.link(scope, columns)] if scope else []
        items.append(item)
        scope = scope + columns
    links += [
        g.link([column], [Column(g.literal(column.type), column.type)]) for column in g.some(scope, 0, 1)
    ]
    g.random.shuffle(items)
    rest = f"{', '.join(items)}{g.where(scope, depth) or ' WHERE true'} AND {' AND '.join(links)}"
    return select(g.outputs(scope, depth), rest)


def merged_columns(g, depth):
    types = [g.choice(["int", "text"]), "int"]
    left, right = (f"({shaped_like(g, types, depth).sql}) {g.name('q')}" for _ in range(2))
    kind, alias = g.choice(["", "LEFT ", "RIGHT ", "FULL "]), g.name("j")
    if g.chance(0.5):
        return select(numbered(types), f"({left} NATURAL {kind}JOIN {right}) {alias}")
    return select(numbered(types[:1]), f"({left} {kind}JOIN {right} USING (c0)) {alias}")


def expanded(g, depth):
    item, scope = g.source(depth)
    type = g.choice(scope).type
    calls = [
        Column(f"generate_series(1, {g.expression('int', scope + g.outer)} % 3)", "int"),
        Column(f"unnest(ARRAY[{g.expression(type, scope)}, {g.literal(type)}])", type),
    ]
    return select(g.some(scope, 1, 2) + g.some(calls, 1, 2), item + g.where(scope, depth))


def aggregate(g, depth, functions=expressions.BASIC_AGGREGATES):
    item, scope = g.source(depth)
    keys = g.some(scope, 0, 2)
    if g.chance(0.2):
        keys.append(Column(g.compound("int", scope, 1), "int"))
    calls = [g.call(functions, scope) for _ in range(g.random.randint(1, 3))]
    rest = item + g.where(scope, depth)
    if keys:
        rest += " GROUP BY " + ", ".join(str(position + 1) for position in range(len(keys)))
    if g.chance(0.25):
        tested = g.call(functions, scope)
        rest += f" HAVING {tested.sql} {g.choice(['<', '>=', '<>'])} {g.literal(tested.type)}"
    return select(keys + calls, rest)


def shaped_like(g, types, depth):
    item, scope = g.source(depth)
    columns = [Column(g.expression(type, scope, g.choice([0, 0, 1])), type) for type in types]
    return select(columns, item + g.where(scope, depth))


def combine(g, depth, operators=("UNION", "UNION ALL")):
    item, scope = g.source(depth)
    left = select(g.some(scope, 1, 2), item + g.where(scope, depth))
    return Query(f"({left.sql}) {g.choice(operators)} ({shaped_like(g, left.types, depth).sql})", left.types)


def limit(g, depth):
    item, scope = g.source(depth)
    columns = g.some(scope, 1, 3)
    keys = list(dict.fromkeys(columns + g.some(scope, 0, 1)))
    rest = f"{item}{g.where(scope, depth)} ORDER BY {g.order(keys)} LIMIT {g.random.randint(1, 5)}"
    return select(columns, rest + g.choice(["", "", " OFFSET 2"]))


def top_per_group(g, depth):
    item, scope = g.source(depth)
    columns = g.some(scope, 2, 4)
    window = f"row_number() OVER (PARTITION BY {columns[0].sql} ORDER BY {g.order(columns)})"
    ranked = select([*columns, Column(window, "bigint")], item)
    item, scope = g.aliased(f"({ranked.sql})", numbered(ranked.types))
    return select(g.some(scope, 2, 5), f"{item} WHERE {scope[-1].sql} {g.choice(['= 1', '<= 2', '< 4'])}")


def shared(g, depth):
    """A WITH query that is read twice."""
    body, name = g.query(depth - 1) if depth else project(g, 0), g.name("w")
    (first, left), (second, right) = (g.aliased(name, numbered(body.types)) for _ in range(2))
    main = select(g.outputs(left + right, 0), f"{first} LEFT JOIN {second} ON {g.link(left, right)}")
    return Query(f"WITH {name} AS ({body.sql}) {main.sql}", main.types)


def with_constants(g, depth):
    item, scope = g.source(depth)
    type = g.choice(scope).type
    if type == "int":
        constants = "SELECT n AS c0 FROM generate_series(0, 3) n"
    else:
        constants = f"SELECT * FROM (VALUES ({g.literal(type)}), ({g.literal(type)})) v (c0)"
    fixed, columns = g.aliased(f"({constants})", numbered([type]))
    return select(columns + g.outputs(scope, depth), f"{fixed} LEFT JOIN {item} ON {g.link(columns, scope)}")


def lateral(g, depth):
    item, scope = g.source(depth)
    inner = g.correlated(scope, lambda: g.query(depth - 1) if depth else aggregate(g, 0))
    other, columns = g.aliased(f"LATERAL ({inner.sql})", numbered(inner.types))
    return select(g.some(scope, 1, 2) + columns, f"{item} {g.choice(['JOIN', 'LEFT JOIN'])} {other} ON true")


def distinct_on(g, depth):
    item, scope = g.source(depth)
    key, *rest = g.some(scope, 2, 4)
    order = g.order([key]) + (f", {g.order(rest)}" if rest else "")
    return select([key, *rest], f"{item} ORDER BY {order}", f"DISTINCT ON ({key.sql}) ")


def with_ties(g, depth):
    item, scope = g.source(depth)
    order = g.order(g.some(scope, 1, 1))
    return select(g.some(scope, 1, 3), f"{item} ORDER BY {order} FETCH FIRST 2 ROWS WITH TIES")


def grouping_sets(g, depth):
    item, scope = g.source(depth)
    keys = g.some(scope, 1, 3)
    names = listed(keys)
    sets = g.choice(
        [f"ROLLUP ({names})", f"CUBE ({names})", f"GROUPING SETS (({names}), {keys[0].sql}, (), ())"]
    )
    calls = [Column(f"grouping({names})", "int"), g.call(expressions.BASIC_AGGREGATES, scope)]
    return select(keys + calls, f"{item} GROUP BY {sets}")


def window(g, depth):
    item, scope = g.source(depth)
    partition = f"PARTITION BY {listed(g.some(scope, 1, 2))} " if g.chance(0.7) else ""
    if g.chance(0.5):
        keys, unit, functions = scope, "ROWS", expressions.OVER_ROWS
    else:
        keys, functions = g.some(scope, 1, 1), expressions.OVER_PEERS
        unit = (
            "RANGE" if keys[0].type in ("int", "bigint", "numeric", "float8") and g.chance(0.7) else "GROUPS"
        )
    frame = f" {unit} BETWEEN {g.choice(expressions.FRAME_STARTS)} AND {g.choice(expressions.FRAME_ENDS)}"
    frame += g.choice(["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"])
    definition = f"{partition}ORDER BY {g.order(keys)}{frame if g.chance(0.7) else ''}"
    calls = [g.call(functions, scope) for _ in range(g.random.randint(1, 3))]
    columns = g.some(scope, 1, 3) + [Column(f"{call.sql} OVER w", call.type) for call in calls]
    return select(columns, f"{item} WINDOW w AS ({definition})")


def recursion(g, depth):
    """Walks a graph that may have cycles: UNION ends it, or else a count of steps."""
    pairs = shaped_like(g, ("int", "int"), depth)
    edges, walk = g.name("e"), g.name("w")
    if g.chance(0.6):
        operator, steps, bound = "UNION", "w.c2", ""
    else:
        operator, steps, bound = g.choice(["UNION", "UNION ALL"]), "w.c2 + 1", " WHERE w.c2 < 2"
    sql = (
        f"WITH RECURSIVE {edges} AS (SELECT DISTINCT * FROM ({pairs.sql}) e), "
        f"{walk} AS (SELECT c0, c1, 0 AS c2 FROM {edges} {operator} "
        f"SELECT w.c0, e.c1, {steps} FROM {walk} w JOIN {edges} e ON e.c0 = w.c1{bound}) SELECT * FROM {walk}"
    )
    return Query(sql, ("int", "int", "int"))


# Subqueries in expressions. Each also takes the type wanted and the columns in reach.


def column_of(g, type, scope, depth):
    draw = partial(shaped_like, g, [type], depth)
    return (g.correlated(scope, draw) if g.chance(0.8) else draw()).sql


def scalar_subquery(g, type, scope, depth):
    rows = column_of(g, type, scope, depth)
    if type == "bigint":
        return f"(SELECT count(c0) FROM ({rows}) s)"
    if g.chance(0.2):
        return f"(SELECT DISTINCT c0 FROM ({rows}) s WHERE c0 = {g.expression(type, scope)})"
    if type == "boolean" or g.chance(0.3):
        return f"({rows} ORDER BY 1 LIMIT 1)"
    return f"(SELECT max(c0) FROM ({rows}) s)"


def predicate_subquery(g, type, scope, depth):
    tested = g.choice(scope)
    rows = column_of(g, tested.type, scope, depth)
    if type == "boolean" and tested.type != "boolean" and g.chance(0.2):
        return f"({tested.sql} {g.choice(['<', '<=', '>', '>='])} (SELECT max(c0) FROM ({rows}) s))"
    prefixes = ["IN", "NOT IN", "< ANY", ">= ALL", "<> ANY"]
    test = (
        g.choice(["EXISTS", "NOT EXISTS", *(f"{tested.sql} {prefix}" for prefix in prefixes)]) + f" ({rows})"
    )
    return f"({test})" if type == "boolean" else f"CASE WHEN {test} THEN {g.expression(type, scope)} END"


def array_subquery(g, type, scope, depth):
    return f"(ARRAY({column_of(g, type, scope, depth)} ORDER BY 1 DESC))[2]"


BASIC = [project, join, join, aggregate, aggregate, combine, limit, top_per_group, shared, with_constants]
BASIC += [linked_in_where, merged_columns, expanded]
SUBQUERIES = [scalar_subquery, scalar_subquery, predicate_subquery, predicate_subquery, array_subquery]
SETS = [
    partial(combine, operators=("INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL")),
    distinct_on,
    with_ties,
]
AGGREGATES = [partial(aggregate, functions=expressions.MORE_AGGREGATES), grouping_sets]

# Name -> the query forms and subquery forms to draw from. A form listed twice comes twice as often.
FAMILIES = {
    "basic": (BASIC, []),
    "subqueries": (BASIC + [project] * 5 + [lateral] * 2, SUBQUERIES),
    "sets": (BASIC + SETS * 3, []),
    "aggregates": (BASIC + AGGREGATES * 4, []),
    "windows": (BASIC + [window] * 8, []),
    "recursion": (BASIC + [recursion] * 5, []),
    "everything": (BASIC + SETS + AGGREGATES + [lateral, window, window, recursion], SUBQUERIES),
}
