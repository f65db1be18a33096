"""A system relation or a sequence in FROM: a view's query, or a call that gives its rows."""

from __future__ import annotations

from functools import cache

from ivm.catalog import Catalog, Relation, SequenceGenerator
from ivm.environment import Locale
from ivm.expr.nodes import Call, Const, Expr
from ivm.expr.resolve import CastContext
from ivm.plan.ids import instantiate
from ivm.plan.nodes import Expand, Project, Query
from ivm.sql.binder import Binder, Grammar
from ivm.sql.parsing.parser import parse
from ivm.sql.query.selection import ONE_ROW
from ivm.sql.scope import Level, Scope
from ivm.system import relations
from ivm.system.objects import SEQUENCE_ATTRIBUTES
from ivm.system.relations import READ_SEQUENCE
from ivm.types import OID, RECORD, TEXT


@cache
def _bound(relation: Relation, grammar: Grammar) -> Query:
    """Once for the life of the server: it reads nothing of any user's."""
    binder = Binder(grammar, Catalog(), Locale(), [])
    columns = tuple(binder.ids.new(each.name, each.type) for each in relation.attributes)
    if relation.sql is None:
        call = Call(RECORD, relations.READ, (Const(TEXT, relations.full_name(relation)),))
        return Query(Expand(ONE_ROW, (call,), (columns,)), columns)
    query = Scope(binder, Level(0)).query(parse(relation.sql)[0].body).finish(binder)
    outputs, exprs = {column.name: column for column in query.columns}, list[Expr]()
    for each in relation.attributes:
        given = outputs.pop(each.name, each.default)
        expr = given and binder.coerce(given, each.type, CastContext.ASSIGNMENT)
        assert expr is not None, each.name
        exprs.append(expr)
    assert not outputs, outputs
    keys = tuple(key.column for key in query.order)
    return Query(Project(query.plan, columns + keys, (*exprs, *keys)), columns, query.order)


def read_system_relation(binder: Binder, relation: Relation) -> Query:
    binder.expand(len(relation.attributes))
    return instantiate(_bound(relation, binder.grammar), binder.ids)


def read_sequence(binder: Binder, sequence: SequenceGenerator) -> Query:
    binder.dependencies[sequence.id] = None
    columns = tuple(binder.ids.new(each.name, each.type) for each in SEQUENCE_ATTRIBUTES)
    call = Call(RECORD, READ_SEQUENCE, (Const(OID, sequence.id),))
    return Query(Expand(ONE_ROW, (call,), (columns,)), columns)
