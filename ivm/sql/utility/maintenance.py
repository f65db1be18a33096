"""LOCK TABLE, SET CONSTRAINTS, VACUUM and ANALYZE."""

from __future__ import annotations

from ivm.catalog import RelationKind
from ivm.errors import SqlError, SqlState
from ivm.sql.binder import Binder
from ivm.sql.bound.control import LockTables, SetConstraints, Vacuum
from ivm.sql.dml.assignments import attribute_position
from ivm.sql.names import find_relation, find_schema
from ivm.sql.options import check_names
from ivm.sql.parsing.tree import Node, bodies, strings
from ivm.sql.scope import Scope

_ROW_EXCLUSIVE = 3  # What a write takes. The modes up to the next do not conflict with it.
_ANALYZE_OPTIONS = ("verbose", "skip_locked")
_VACUUM_OPTIONS = (
    *_ANALYZE_OPTIONS,
    *("analyze", "full", "freeze", "disable_page_skipping", "index_cleanup", "process_toast"),
    *("truncate", "parallel"),
)


def lock_tables(body: Node, scope: Scope) -> LockTables:
    """A view stands for the tables that it reads."""
    relations = scope.binder.catalog.relations
    named = [find_relation(scope.binder, each, positioned=False) for each in bodies(body["relations"])]
    for each in named:
        if each.kind is RelationKind.MATERIALIZED_VIEW:
            detail = "This operation is not supported for materialized views."
            raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'cannot lock relation "{each.name}"', detail=detail)
    ids = dict.fromkeys(id for each in named for id in (each.id, *each.depends_on) if id in relations)
    return LockTables(tuple(ids), body["mode"] > _ROW_EXCLUSIVE + 1, "nowait" in body)


def set_constraints(body: Node, scope: Scope) -> SetConstraints:
    if "constraints" not in body:
        return SetConstraints(None, "deferred" in body)
    ids = (
        id
        for each in bodies(body["constraints"])
        for id in _deferrable(each, "deferred" in body, scope.binder)
    )
    return SetConstraints(tuple(ids), "deferred" in body)


def _deferrable(range_var: Node, deferring: bool, binder: Binder) -> list[int]:
    name, catalog = range_var["relname"], binder.catalog
    named = [find_schema(binder, range_var["schemaname"]).id] if "schemaname" in range_var else None
    for schema in named or binder.path.searched:
        tables = [each for each in catalog.relations.values() if each.schema == schema]
        if found := [each for table in tables if (each := catalog.constraint(table, name))]:
            ids = [each.id for each in found if (key := catalog.foreign_keys.get(each.id)) and key.deferrable]
            if deferring and len(ids) < len(found):
                raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'constraint "{name}" is not deferrable')
            return ids
    raise SqlError(SqlState.UNDEFINED_OBJECT, f'constraint "{name}" does not exist')


def vacuum(body: Node, scope: Scope) -> Vacuum:
    tag = "VACUUM" if "is_vacuumcmd" in body else "ANALYZE"
    options = [option["defname"] for option in bodies(body.get("options"))]
    check_names(options, _VACUUM_OPTIONS if tag == "VACUUM" else _ANALYZE_OPTIONS, tag)
    for each in bodies(body.get("rels")):
        relation = find_relation(scope.binder, each["relation"], positioned=False)
        for name in strings(each.get("va_cols")):
            attribute_position(relation, name)
    return Vacuum(tag)
