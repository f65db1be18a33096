"""SUBSCRIBE, ACKNOWLEDGE and named subscriptions. `ivm.sql.parsing.dialect` has made a query of each."""

from __future__ import annotations

from ivm.catalog import RelationKind, Subscription
from ivm.errors import SqlError, SqlState
from ivm.expr.nodes import Expr
from ivm.options import duration
from ivm.plan.nodes import Query, Scan
from ivm.sql.bound.definitions import CreateSubscription, Drop, Target
from ivm.sql.bound.rows import DEFAULT_MAX_LAG, Acknowledge, Subscribe
from ivm.sql.names import find_relation
from ivm.sql.options import boolean_option, check_names
from ivm.sql.parsing.dialect import Extension
from ivm.sql.parsing.tree import Node, bodies
from ivm.sql.scope import Clause, Scope
from ivm.types import INT8, definition, describe

_BARE_SELECT = {"targetList", "limitOption", "op"}


def _times(select: Node, clauses: list[str], scope: Scope) -> list[Expr]:
    targets = bodies(select.get("targetList"))
    if (
        select.keys() - _BARE_SELECT
        or len(targets) != len(clauses)
        or any("name" in each for each in targets)
    ):
        raise SqlError(SqlState.SYNTAX_ERROR, f"{clauses[-1]} takes one time, as tw_time gives it")
    return [
        scope.binder.require(
            scope.at(Clause(clause, subqueries=False, computes=False)).expr(each["val"]), INT8, clause
        )
        for clause, each in zip(clauses, targets, strict=True)
    ]


def _named(name: str | None, scope: Scope) -> Subscription | None:
    found = scope.binder.catalog.named.get(("subscription", name))
    return found if isinstance(found, Subscription) else None


def _max_lag(extension: Extension) -> int:
    lag = duration(extension.options, "max_lag")
    return DEFAULT_MAX_LAG if lag is None else lag


def subscribe(body: Node, extension: Extension, scope: Scope) -> Subscribe:
    binder, options = scope.binder, extension.options
    times: dict[str, Expr] = {}
    if extension.times:
        times = dict(zip(extension.times, _times(body["rarg"], extension.times, scope), strict=True))
        body = body["larg"]
    named = _named(extension.subscription, scope)
    check_names(options, ("snapshot", "progress", *(() if named else ("max_lag",))), "SUBSCRIBE")
    if named is None:
        query = scope.query(body).finish(binder)
    else:
        relation = binder.catalog.relations[named.relation]
        columns = tuple(binder.ids.new(each.name, each.type) for each in relation.attributes)
        query = Query(Scan(relation.id, columns, tuple(range(len(columns)))), columns)
        binder.relations[relation.id] = None
    return Subscribe(
        query,
        boolean_option("snapshot", options.get("snapshot", "true")),
        boolean_option("progress", options.get("progress", "false")),
        extension.upsert,
        None if extension.key is None else tuple(_key_place(name, query) for name in extension.key),
        times.get("AFTER"),
        times.get("UP TO"),
        _max_lag(extension),
        named.id if named else None,
        (*binder.relations, *([named.id] if named else [])),
    )


def _key_place(name: str, query: Query) -> int:
    places = [place for place, column in enumerate(query.columns) if column.name == name]
    if not places:
        raise SqlError(SqlState.UNDEFINED_COLUMN, f'column "{name}" named in key does not exist')
    if len(places) > 1:
        raise SqlError(SqlState.AMBIGUOUS_COLUMN, f'column reference "{name}" is ambiguous')
    if not definition(type := query.columns[places[0]].type).sortable:
        message = f"could not identify an equality operator for type {describe(type)}"
        raise SqlError(SqlState.UNDEFINED_FUNCTION, message)
    return places[0]


def _missing(name: str | None) -> str:
    return f'subscription "{name}" does not exist'


def acknowledge(body: Node, extension: Extension, scope: Scope) -> Acknowledge:
    if (named := _named(extension.subscription, scope)) is None:
        raise SqlError(SqlState.UNDEFINED_OBJECT, _missing(extension.subscription))
    return Acknowledge(named.id, *_times(body, ["UP TO"], scope))


def create_subscription(body: Node, extension: Extension, scope: Scope) -> CreateSubscription:
    assert extension.subscription is not None
    check_names(extension.options, ("max_lag",), "CREATE SUBSCRIPTION")
    relation = find_relation(scope.binder, body["fromClause"][0]["RangeVar"])
    if relation.changelog is None:
        message = f'"{relation.name}" is not a {RelationKind.TABLE} or {RelationKind.MATERIALIZED_VIEW}'
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, message)
    scope.binder.relations[relation.id] = None
    return CreateSubscription(
        extension.subscription, relation.id, _max_lag(extension), extension.if_not_exists
    )


def drop_subscription(body: Node, scope: Scope) -> Drop:
    if (named := _named(body["subname"], scope)) is not None:
        return Drop("subscription", (Target(named.id),))
    if "missing_ok" not in body:
        raise SqlError(SqlState.UNDEFINED_OBJECT, _missing(body["subname"]))
    return Drop("subscription", (), (_missing(body["subname"]),))
