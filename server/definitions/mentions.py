"""Where the catalog mentions a table's column, and how those mentions follow when it moves or goes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from ivm.catalog import Catalog, Index, IndexKey, Relation
from ivm.expr.nodes import Column, Const, Expr, columns_in
from ivm.plan.nodes import Plan, Project, Query, Scan
from ivm.plan.tree import expressions, nodes, transform
from server.definitions.draft import Draft
from server.definitions.wording import follow_columns


def mentions(expr: Expr | None, position: int) -> bool:
    return expr is not None and any(column.id == position for column in columns_in(expr))


def index_mentions(index: Index, position: int) -> bool:
    listed = (*(key.position for key in index.keys), *index.included)
    return position in listed or any(mentions(expr, position) for expr in (*index.exprs, index.predicate))


def views_reading(catalog: Catalog, table: int, position: int) -> Iterator[Relation]:
    for view in catalog.relations.values():
        queries = view.query, view.maintenance and view.maintenance.query
        if any(query and _reads(query, table, position) for query in queries):
            yield view


def _reads(query: Query, table: int, position: int) -> bool:
    """A bound query scans every column, and its projections pass on some that nothing uses."""
    scans = (node for node in nodes(query.plan) if isinstance(node, Scan) and node.relation == table)
    scanned = {scan.columns[scan.positions.index(position)] for scan in scans if position in scan.positions}
    if not scanned:
        return False
    used = {*query.columns, *(key.column for key in query.order)}
    for node in nodes(query.plan):
        if isinstance(node, Project):
            used |= columns_in(
                *(expr for expr, column in zip(node.exprs, node.columns, strict=True) if expr != column)
            )
        else:
            used |= columns_in(*expressions(node))
    return not scanned.isdisjoint(used)


def with_indexes(relation: Relation, change: Callable[[Index], Index]) -> Relation:
    computed = tuple(map(change, relation.computed_indexes))
    return replace(relation, indexes=tuple(map(change, relation.indexes)), computed_indexes=computed)


def with_expressions(table: Relation, change: Callable[[Expr], Expr]) -> Relation:
    """Changes each that is over its row."""

    def changed_index(index: Index) -> Index:
        return replace(
            index,
            exprs=tuple(map(change, index.exprs)),
            predicate=index.predicate and change(index.predicate),
        )

    attributes = (
        replace(each, default=change(each.default)) if each.generated and each.default else each
        for each in table.attributes
    )
    checks = (replace(each, condition=change(each.condition)) for each in table.checks)
    watermarks = tuple(replace(each, expr=each.expr and change(each.expr)) for each in table.watermarks)
    table = replace(table, attributes=tuple(attributes), checks=tuple(checks), watermarks=watermarks)
    return with_indexes(table, changed_index)


def with_positions(index: Index, moved: Callable[[int], int]) -> Index:
    keys = (
        key if key.position < 0 else IndexKey(moved(key.position), key.descending, key.nulls_first)
        for key in index.keys
    )
    return replace(index, keys=tuple(keys), included=tuple(map(moved, index.included)))


def close_gap(draft: Draft, table: int, position: int) -> None:
    """Moves the later columns down, in all entries but the table itself."""

    def moved(positions: tuple[int, ...], of: int = table) -> tuple[int, ...]:
        return tuple(at - (at > position and of == table) for at in positions)

    for key in draft.catalog.foreign_keys.values():
        if table in key.needs():
            columns, cleared = moved(key.columns, key.table), moved(key.cleared, key.table)
            parent_columns = moved(key.parent_columns, key.parent)
            draft.put(replace(key, columns=columns, cleared=cleared, parent_columns=parent_columns))
    for sequence in draft.catalog.sequences.values():
        if sequence.table == table and sequence.column is not None and sequence.column > position:
            draft.put(replace(sequence, column=sequence.column - 1))
    _change_scans(draft, table, lambda scan: _unread(scan, position, moved))
    follow_columns(draft, table, lambda at: -1 if at == position else moved((at,))[0])


def stop_scanning(draft: Draft, table: int, position: int) -> list[int]:
    """Views get nulls in its place. Gives the materialized ones that did read it."""
    return _change_scans(draft, table, lambda scan: _unread(scan, position, lambda positions: positions))


def move_columns(draft: Draft, view: Relation, places: Mapping[int, int]) -> None:
    """In all that scan it. `places` are the new positions of the columns that stay."""
    follow_columns(draft, view.id, lambda at: places.get(at, -1))
    for position in range(len(view.attributes)):
        if position not in places:
            stop_scanning(draft, view.id, position)
    _change_scans(
        draft, view.id, lambda scan: replace(scan, positions=tuple(places[at] for at in scan.positions))
    )


def _unread(scan: Scan, position: int, moved: Callable[[tuple[int, ...]], tuple[int, ...]]) -> Plan:
    kept: dict[int, Column] = {
        at: column for at, column in zip(scan.positions, scan.columns, strict=True) if at != position
    }
    if len(kept) == len(scan.columns):
        return replace(scan, positions=moved(scan.positions))
    exprs = (column if column in kept.values() else Const(column.type, None) for column in scan.columns)
    return Project(Scan(scan.relation, tuple(kept.values()), moved(tuple(kept))), scan.columns, tuple(exprs))


def _change_scans(draft: Draft, table: int, change: Callable[[Scan], Plan]) -> list[int]:
    def rule(node: Plan) -> Plan:
        return change(node) if isinstance(node, Scan) and node.relation == table else node

    def changed(query: Query) -> Query:
        return replace(query, plan=transform(query.plan, rule))

    changed_views = []
    for view in draft.catalog.relations.values() if table in draft.original.entries else ():
        maintenance = view.maintenance and replace(view.maintenance, query=changed(view.maintenance.query))
        if (new := replace(view, query=view.query and changed(view.query), maintenance=maintenance)) != view:
            draft.put(new)
            if maintenance != view.maintenance:
                changed_views.append(view.id)
    return changed_views
