"""The definition of a column, and constraints, as CREATE TABLE and ALTER TABLE both write them."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from ivm.catalog import Action, Attribute, Identity, RelationKind
from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql.binder import Binder
from ivm.sql.bound.tables import AddCheck, AddColumn, AddForeignKey, AddKey, Alteration, Place
from ivm.sql.ddl.formulas import Formulas
from ivm.sql.ddl.sequences import identity_options
from ivm.sql.flink.table_syntax import NOT_ENFORCED
from ivm.sql.names import check_collation, find_relation, find_type
from ivm.sql.parsing.tree import Node, bodies, error_at, refuse_fields, strings
from ivm.types import INT2, INT4, INT8, SqlType

_SERIALS = {
    "smallserial": INT2,
    "serial2": INT2,
    "serial": INT4,
    "serial4": INT4,
    "bigserial": INT8,
    "serial8": INT8,
}
KEYS = ("CONSTR_PRIMARY", "CONSTR_UNIQUE")
_DEFERRALS = {
    "CONSTR_ATTR_DEFERRABLE": ("DEFERRABLE", {"deferrable": True}),
    "CONSTR_ATTR_NOT_DEFERRABLE": ("NOT DEFERRABLE", {}),
    "CONSTR_ATTR_DEFERRED": ("INITIALLY DEFERRED", {"deferrable": True, "initdeferred": True}),
    "CONSTR_ATTR_IMMEDIATE": ("INITIALLY IMMEDIATE", {}),
}
_VALUE_SOURCES = {
    "CONSTR_DEFAULT": ("default", "default values"),
    "CONSTR_IDENTITY": ("identity", "identity specifications"),
    "CONSTR_GENERATED": ("generation expression", "generation clauses"),
}
_UNSUPPORTED = {
    "CONSTR_EXCLUSION": "an exclusion constraint",
    "CONSTR_NOTNULL": "NOT NULL as a table constraint",
    "CONSTR_ATTR_NOT_ENFORCED": "NOT ENFORCED",
}
_KEY_FIELDS = {
    "deferrable": "a DEFERRABLE primary key or unique constraint",
    "options": "an index storage parameter",
    "indexspace": "TABLESPACE",
    "without_overlaps": "WITHOUT OVERLAPS",
}
_COLUMN_FIELDS = {"compression": "COMPRESSION", "storage_name": "STORAGE", "fdwoptions": "a column's OPTIONS"}


def column_type(column: Node, binder: Binder) -> tuple[SqlType, tuple[int, ...]]:
    """Also the entries that it names."""
    before, binder.dependencies = binder.dependencies, {}
    type = find_type(binder, column["typeName"])
    needs, binder.dependencies = tuple(binder.dependencies), before | binder.dependencies
    if "collClause" in column:
        check_collation(column["collClause"]["collname"], type, column["collClause"].get("location"))
    return type, needs


def _serial_type(type_name: Node) -> SqlType | None:
    names = strings(type_name["names"])
    type = _SERIALS.get(names[0]) if len(names) == 1 else None
    if type and "arrayBounds" in type_name:
        message = "array of serial is not implemented"
        raise error_at(type_name.get("location"), SqlState.FEATURE_NOT_SUPPORTED, message)
    return type


def column_definition(column: Node, table: str, formulas: Formulas) -> tuple[AddColumn, list[Node]]:
    """Also its keys, checks and foreign keys, as the table constraints that they come to."""
    refuse_fields(column, _COLUMN_FIELDS)
    name, serial = column["colname"], _serial_type(column["typeName"])
    type, needs = (serial, ()) if serial else column_type(column, formulas.binder)
    written = bodies(column.get("constraints"))
    implied: list[Node] = [{"contype": "CONSTR_DEFAULT"}, {"contype": "CONSTR_NOTNULL"}] if serial else []
    not_null, source = _properties(written + implied, f'for column "{name}" of table "{table}"')
    attribute = Attribute(name, type, not_null, type_needs=needs)
    if serial:
        added = AddColumn(attribute, sequence={})
    elif source is None:
        added = AddColumn(attribute)
    elif source["contype"] == "CONSTR_DEFAULT":
        added = AddColumn(attribute, formulas.default(source["raw_expr"], name))
    elif source["contype"] == "CONSTR_IDENTITY":
        options, sequence_name = identity_options(bodies(source.get("options")), formulas.binder)
        attribute = replace(attribute, identity=Identity(source["generated_when"]))
        added = AddColumn(attribute, None, options, sequence_name)
    elif source.get("generated_kind", "s") == "s":
        added = AddColumn(replace(attribute, generated=True), formulas.generation(source["raw_expr"], name))
    else:
        raise unsupported("a virtual generated column", hint="Add STORED.", position=source.get("location"))
    return added, _as_table_constraints(written, name)


def _properties(constraints: Sequence[Node], subject: str) -> tuple[bool, Node | None]:
    """Whether it is NOT NULL, and the clause that gives it values."""
    not_null: bool | None = None
    source: Node | None = None
    for each in constraints:
        kind, location = each["contype"], each.get("location")
        if kind in _VALUE_SOURCES:
            if source is not None:
                both = (words[0] for tag, words in _VALUE_SOURCES.items() if tag in (kind, source["contype"]))
                clash = f"both {' and '.join(both)} specified"
                if kind == source["contype"]:
                    clash = f"multiple {_VALUE_SOURCES[kind][1]}" + " specified" * (kind != "CONSTR_IDENTITY")
                raise error_at(location, SqlState.SYNTAX_ERROR, f"{clash} {subject}")
            source = each
        if kind in ("CONSTR_NULL", "CONSTR_NOTNULL", "CONSTR_IDENTITY"):
            if not_null == (kind == "CONSTR_NULL"):
                message = f"conflicting NULL/NOT NULL declarations {subject}"
                raise error_at(location, SqlState.SYNTAX_ERROR, message)
            not_null = kind != "CONSTR_NULL"
    return bool(not_null), source


def _as_table_constraints(written: Sequence[Node], column: str) -> list[Node]:
    names, constraints, previous = [{"String": {"sval": column}}], list[Node](), None
    for each in written:
        kind = each["contype"]
        if kind in _DEFERRALS:
            words, fields = _DEFERRALS[kind]
            if previous not in (*KEYS, "CONSTR_FOREIGN"):
                raise error_at(each.get("location"), SqlState.SYNTAX_ERROR, f"misplaced {words} clause")
            constraints[-1].update(fields)
            continue
        if (previous, kind) == ("CONSTR_PRIMARY", "CONSTR_ATTR_NOT_ENFORCED"):
            constraints[-1].setdefault("options", [{"DefElem": {"defname": NOT_ENFORCED}}])
        elif kind not in ("CONSTR_NULL", "CONSTR_NOTNULL", "CONSTR_ATTR_ENFORCED", *_VALUE_SOURCES):
            constraints.append({**each, "keys": names, "fk_attrs": names})
        previous = kind
    return constraints


def table_constraint(constraint: Node, formulas: Formulas, creating: Place | None = None) -> Alteration:
    kind, name = constraint["contype"], constraint.get("conname")
    if kind in KEYS:
        options = [each["defname"] for each in bodies(constraint.get("options"))]
        replaces = kind == "CONSTR_PRIMARY" and options == [NOT_ENFORCED]
        refuse_fields({field: 0 for field in constraint if field != "options" or not replaces}, _KEY_FIELDS)
        return AddKey(
            name,
            tuple(strings(constraint.get("keys"))),
            kind == "CONSTR_PRIMARY",
            "nulls_not_distinct" in constraint,
            tuple(strings(constraint.get("including"))),
            constraint.get("indexname"),
            replaces,
        )
    if kind in _UNSUPPORTED or "is_enforced" not in constraint:
        raise unsupported(_UNSUPPORTED.get(kind, "NOT ENFORCED"), position=constraint.get("location"))
    validated = creating is not None or "skip_validation" not in constraint
    if kind == "CONSTR_CHECK":
        return AddCheck(name, formulas.check(constraint["raw_expr"]), validated)
    refuse_fields(constraint, {"fk_with_period": "PERIOD", "pk_with_period": "PERIOD"})
    return AddForeignKey(
        name,
        tuple(strings(constraint["fk_attrs"])),
        _parent(constraint["pktable"], formulas.binder, creating),
        tuple(strings(constraint.get("pk_attrs"))),
        Action(constraint["fk_del_action"]),
        Action(constraint["fk_upd_action"]),
        tuple(strings(constraint.get("fk_del_set_cols"))),
        constraint["fk_matchtype"] == "f",
        "deferrable" in constraint,
        "initdeferred" in constraint,
        validated,
    )


def _parent(range_var: Node, binder: Binder, creating: Place | None) -> int | None:
    if creating is not None and range_var["relname"] == creating.name:
        schema = binder.namespace.schema(range_var.get("schemaname", ""))
        if "schemaname" not in range_var or (schema and schema.id == creating.schema):
            return None
    parent = find_relation(binder, range_var, positioned=False)
    if parent.kind is not RelationKind.TABLE:
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'referenced relation "{parent.name}" is not a table')
    return parent.id
