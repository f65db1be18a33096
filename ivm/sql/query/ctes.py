"""WITH clauses, recursive or not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from ivm.catalog import Attribute, Index, IndexKey, Relation, RelationKind
from ivm.errors import SqlState, unsupported
from ivm.expr.nodes import Column
from ivm.plan.nodes import Filter, Project, Query, Recursive, RecursiveInput, Scan, Shared, SortKey
from ivm.sql import limits
from ivm.sql.binder import Binder, Reference
from ivm.sql.bound.rows import WithWrite
from ivm.sql.parsing.tree import Node, bodies, error_at, relation_references, strings
from ivm.sql.query.recursion import check_recursive_form
from ivm.sql.query.selection import Selection
from ivm.sql.query.set_operations import branch_plan, match_columns
from ivm.sql.query.traversal import bind_traversal
from ivm.sql.scope import Scope, named_columns
from ivm.types import describe

_FIRST_RESULT_ID = 1 << 40  # Past any entry's.


@dataclass(slots=True)
class WithQuery:
    query: Query
    names: Sequence[str]
    references: Sequence[Reference] = ()  # To outer queries. Each use makes them again.
    shared: bool = False
    stored: bool = False  # It is the rows that a write has returned,
    silent: bool = False  # or would be, if that had RETURNING.
    working: bool = False  # It is the previous round of a recursive query,
    hidden: Sequence[
        tuple[str, Column]
    ] = ()  # and has these columns of SEARCH and CYCLE, which `*` leaves out.

    def use(self, binder: Binder) -> Query:
        binder.references += self.references
        if self.stored:
            return binder.copy(self.query)
        if not self.shared:
            return self.query
        plan = self.query.plan
        binder.expand(len(plan.columns))
        copies = {column: binder.ids.like(column) for column in plan.columns}
        return Query(
            Project(Shared(plan), tuple(copies.values()), tuple(copies)),
            tuple(copies[column] for column in self.query.columns),
            tuple(SortKey(copies[key.column], key.descending, key.nulls_first) for key in self.query.order),
        )


def bind_with(statement: Node, scope: Scope) -> Scope:
    """The scope, with the queries of the statement's WITH clause if it has one."""
    if "withClause" not in statement:
        return scope
    binder, clause = scope.binder, statement["withClause"]
    definitions = _definitions(clause)
    uses = Counter(reference["relname"] for reference in relation_references(statement, shadowing=False))
    recursive = "recursive" in clause
    for name in _dependency_order(definitions) if recursive else definitions:
        definition, first = definitions[name], len(binder.references)
        body = definition["ctequery"].get("SelectStmt")
        if body is None:
            entry = _write(definition, statement, uses[name] > 0, scope)
            scope = replace(scope, with_queries={**scope.with_queries, name: entry})
            continue
        if recursive and any(each["relname"] == name for each in relation_references(body)):
            query = _recursive(definition, body, scope)
            uses[name] -= 1
        elif definition.keys() & {"search_clause", "cycle_clause"}:
            raise error_at(definition.get("location"), SqlState.SYNTAX_ERROR, "WITH query is not recursive")
        else:
            query = scope.query(body).finish(binder)
        outer = [each for each in binder.references[first:] if each.scope.level.depth < scope.level.depth]
        del binder.references[first:]
        distinct = list({each.column: each for each in outer}.values())
        names = _names(definition, [column.name for column in query.columns])
        entry = WithQuery(query, names, distinct, shared=uses[name] > 1)
        scope = replace(scope, with_queries={**scope.with_queries, name: entry})
    return scope


def _write(definition: Node, statement: Node, is_read: bool, scope: Scope) -> WithQuery:
    binder, name, location = scope.binder, definition["ctename"], definition.get("location")
    if binder.invocations:
        raise unsupported("a data-modifying statement in a function", position=location)
    if statement is not binder.may_write:
        message = "WITH clause containing a data-modifying statement must be at the top level"
        raise error_at(location, SqlState.FEATURE_NOT_SUPPORTED, message)
    write = binder.grammar.write(definition["ctequery"], scope)
    columns = tuple(map(binder.ids.like, write.returning.columns if write.returning else ()))
    id, result = _FIRST_RESULT_ID + len(binder.writes), None
    if is_read and write.returning:
        attributes = tuple(Attribute(column.name, column.type) for column in columns)
        index = Index(id, None, (IndexKey(len(columns)),), unique=True)
        result = Relation(id, name, RelationKind.TABLE, attributes, (index,), numbered=True)
        binder.catalog = binder.catalog.edited({id: result})
    binder.writes.append(WithWrite(write, result))
    query = Query(Scan(id, columns, tuple(range(len(columns)))), columns)
    names = _names(definition, [column.name for column in columns])
    return WithQuery(query, names, stored=True, silent=write.returning is None)


def _definitions(clause: Node) -> dict[str, Node]:
    if len(clause["ctes"]) > limits.MAX_WITH_QUERIES:
        raise limits.too_complex(f"WITH may name at most {limits.MAX_WITH_QUERIES} queries.")
    definitions = {}
    for each in bodies(clause["ctes"]):
        name, location = each["ctename"], each.get("location")
        if name in definitions:
            raise error_at(
                location, SqlState.DUPLICATE_ALIAS, f'WITH query name "{name}" specified more than once'
            )
        definitions[name] = each
    return definitions


def _dependency_order(definitions: dict[str, Node]) -> list[str]:
    """Under RECURSIVE a query may read one that is written after it."""
    needs = {
        name: [
            other["relname"]
            for other in relation_references(each["ctequery"])
            if other["relname"] in definitions and other["relname"] != name
        ]
        for name, each in definitions.items()
    }
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as cycle:
        location = min(definitions[name]["location"] for name in cycle.args[1])
        message = "mutual recursion between WITH items is not implemented"
        raise error_at(location, SqlState.FEATURE_NOT_SUPPORTED, message) from None


def _names(definition: Node, columns: Sequence[str]) -> list[str]:
    given = strings(definition.get("aliascolnames"))
    if len(given) > len(columns):
        message = (
            f'WITH query "{definition["ctename"]}" has {len(columns)} columns available'
            f" but {len(given)} columns specified"
        )
        raise error_at(definition.get("location"), SqlState.INVALID_COLUMN_REFERENCE, message)
    return given + list(columns[len(given) :])


def _recursive(definition: Node, body: Node, outer: Scope) -> Query:
    binder, name = outer.binder, definition["ctename"]
    check_recursive_form(name, body, definition.get("location"))
    scope = bind_with(body, outer.nested(body))
    start = scope.query(body["larg"])
    base = Selection(
        start.plan, [output._replace(expr=binder.typed(output.expr)) for output in start.outputs]
    )
    width, names = len(base.outputs), _names(definition, [output.name for output in base.outputs])
    traversal = bind_traversal(definition, names, scope)
    added = traversal.columns(base.exprs)
    columns = tuple(binder.ids.new(label, expr.type) for label, expr in (*base.outputs, *added))
    previous = RecursiveInput(binder.ids.number(), tuple(map(binder.ids.like, columns)))
    own, carried = previous.columns[:width], previous.columns[width:]
    working = Filter(previous, traversal.continues(carried)) if traversal.cycle else previous
    entry = WithQuery(Query(working, own), names, working=True, hidden=named_columns(carried))
    step = replace(scope, with_queries={**scope.with_queries, name: entry}).query(body["rarg"])
    match_columns(binder, base, step, "UNION", "all" in body)
    for place, (column, expr) in enumerate(zip(own, base.exprs, strict=True)):
        if column.type != expr.type:
            raise error_at(
                binder.locate(start.exprs[place]),
                SqlState.DATATYPE_MISMATCH,
                f'recursive query "{name}" column {place + 1} has type {describe(column.type)}'
                f" in non-recursive term but type {describe(expr.type)} overall",
                hint="Cast the output of the non-recursive term to the correct type.",
            )
    if not set(carried) <= set(step.plan.columns):
        raise unsupported("SEARCH or CYCLE, unless the recursive term's own FROM names the query,")
    base.outputs += added
    step.outputs += traversal.columns(step.exprs, carried)
    plan = Recursive(
        previous.id, branch_plan(binder, base), branch_plan(binder, step), columns, "all" not in body
    )
    return Query(plan, columns)
