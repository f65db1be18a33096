"""CREATE TABLE and CREATE INDEX."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from ivm.catalog import Attribute, IndexKey, RelationKind
from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql import limits
from ivm.sql.assignments import assign, duplicate_column
from ivm.sql.names import check_collation, find_relation, find_type, new_relation_name
from ivm.sql.options import relation_options
from ivm.sql.scope import DEFAULT, Scope
from ivm.sql.sorting import nulls_first
from ivm.sql.statements import CreateIndex, CreateTable, KeyConstraint
from ivm.sql.tree import Node, bare_name, bodies, error_at, refuse_fields, start_of, strings, unwrap
from ivm.types import SqlType, definition, describe

_SERIALS = ("serial", "serial2", "serial4", "serial8", "smallserial", "bigserial")
_KEYS = ("CONSTR_PRIMARY", "CONSTR_UNIQUE")
_RESTATED_DEFAULTS = ("CONSTR_ATTR_NOT_DEFERRABLE", "CONSTR_ATTR_IMMEDIATE", "CONSTR_ATTR_ENFORCED")
_UNSUPPORTED_CONSTRAINTS = {
    "CONSTR_CHECK": "a CHECK constraint",
    "CONSTR_FOREIGN": "a foreign key",
    "CONSTR_EXCLUSION": "an exclusion constraint",
    "CONSTR_IDENTITY": "an identity column",
    "CONSTR_GENERATED": "a generated column",
    "CONSTR_NOTNULL": "NOT NULL as a table constraint",
    "CONSTR_ATTR_DEFERRABLE": "DEFERRABLE",
    "CONSTR_ATTR_DEFERRED": "INITIALLY DEFERRED",
    "CONSTR_ATTR_NOT_ENFORCED": "NOT ENFORCED",
}
_KEY_FIELDS = {
    "deferrable": "DEFERRABLE",
    "initdeferred": "INITIALLY DEFERRED",
    "nulls_not_distinct": "NULLS NOT DISTINCT",
    "including": "INCLUDE",
    "options": "an index storage parameter",
    "indexname": "USING INDEX",
    "indexspace": "TABLESPACE",
    "without_overlaps": "WITHOUT OVERLAPS",
}
_TABLE_FIELDS = {
    "partbound": "PARTITION OF",
    "inhRelations": "INHERITS",
    "partspec": "PARTITION BY",
    "ofTypename": "a typed table",
    "tablespacename": "TABLESPACE",
    "accessMethod": "a table access method",
}
_COLUMN_FIELDS = {"compression": "COMPRESSION", "storage_name": "STORAGE", "fdwoptions": "a column's OPTIONS"}
_INDEX_FIELDS = {
    "whereClause": "a partial index",
    "indexIncludingParams": "INCLUDE",
    "nulls_not_distinct": "NULLS NOT DISTINCT",
    "options": "an index storage parameter",
    "tableSpace": "TABLESPACE",
}


def check_attributes(attributes: Sequence[Attribute]) -> None:
    if len(attributes) > limits.MAX_TABLE_COLUMNS:
        raise SqlError(
            SqlState.TOO_MANY_COLUMNS, f"tables can have at most {limits.MAX_TABLE_COLUMNS} columns"
        )
    names = set()
    for attribute in attributes:
        if attribute.name in names:
            raise duplicate_column(attribute.name)
        names.add(attribute.name)
        if definition(attribute.type).category in ("P", "X") and attribute.type.fields is None:
            message = f'column "{attribute.name}" has pseudo-type {describe(attribute.type)}'
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)


def check_on_commit(action: str) -> None:
    if action != "ONCOMMIT_NOOP":
        raise SqlError(SqlState.INVALID_TABLE_DEFINITION, "ON COMMIT can only be used on temporary tables")


def create_table(body: Node, scope: Scope) -> CreateTable:
    name = new_relation_name(body["relation"])
    refuse_fields(body, _TABLE_FIELDS)
    check_on_commit(body["oncommit"])
    attributes: list[Attribute] = []
    constraints: list[Node] = []
    for kind, element in map(unwrap, body.get("tableElts", ())):
        if kind == "ColumnDef":
            attributes.append(_attribute(element, name, scope))
            own = (each for each in bodies(element.get("constraints")) if each["contype"] in _KEYS)
            constraints += ({**each, "keys": [{"String": {"sval": element["colname"]}}]} for each in own)
        elif kind == "Constraint":
            constraints.append(element)
        else:
            raise unsupported("CREATE TABLE ... (LIKE ...)", position=start_of(element))
    check_attributes(attributes)
    keys = _keys(constraints, name, attributes)
    for position in keys[0].positions if keys and keys[0].primary else ():
        attributes[position] = replace(attributes[position], not_null=True)
    options, needs = relation_options(body.get("options")), tuple(scope.binder.dependencies)
    return CreateTable(name, tuple(attributes), keys, options, "if_not_exists" in body, depends_on=needs)


def _unsupported_constraint(constraint: Node) -> SqlError:
    construct = _UNSUPPORTED_CONSTRAINTS.get(constraint["contype"], "this constraint")
    return unsupported(construct, position=constraint.get("location"))


def _attribute(column: Node, table: str, scope: Scope) -> Attribute:
    refuse_fields(column, _COLUMN_FIELDS)
    type_name = column["typeName"]
    if strings(type_name["names"])[-1] in _SERIALS:
        raise unsupported("a serial column", position=type_name.get("location"))
    attribute = Attribute(column["colname"], find_type(scope.binder, type_name))
    if "collClause" in column:
        check_collation(
            column["collClause"]["collname"], attribute.type, column["collClause"].get("location")
        )
    subject = f'for column "{attribute.name}" of table "{table}"'
    not_null = default = None
    for constraint in bodies(column.get("constraints")):
        kind, location = constraint["contype"], constraint.get("location")
        if kind in ("CONSTR_NULL", "CONSTR_NOTNULL"):
            if not_null == (kind == "CONSTR_NULL"):
                raise error_at(
                    location, SqlState.SYNTAX_ERROR, f"conflicting NULL/NOT NULL declarations {subject}"
                )
            not_null = kind == "CONSTR_NOTNULL"
        elif kind == "CONSTR_DEFAULT":
            if default is not None:
                raise error_at(
                    location, SqlState.SYNTAX_ERROR, f"multiple default values specified {subject}"
                )
            value = scope.at(DEFAULT).expr(constraint["raw_expr"])
            default = assign(scope.binder, value, attribute, "default expression")
        elif kind not in _KEYS and kind not in _RESTATED_DEFAULTS:
            raise _unsupported_constraint(constraint)
    return Attribute(attribute.name, attribute.type, bool(not_null), default)


def _keys(
    constraints: Sequence[Node], table: str, attributes: Sequence[Attribute]
) -> tuple[KeyConstraint, ...]:
    """The primary key first. Constraints on the same columns are one, as in PostgreSQL."""
    places = {attribute.name: position for position, attribute in enumerate(attributes)}
    keys: list[KeyConstraint] = []
    for constraint in constraints:
        if constraint["contype"] not in _KEYS:
            raise _unsupported_constraint(constraint)
        refuse_fields(constraint, _KEY_FIELDS)
        primary, location = constraint["contype"] == "CONSTR_PRIMARY", constraint.get("location")
        if primary and keys and keys[0].primary:
            message = f'multiple primary keys for table "{table}" are not allowed'
            raise error_at(location, SqlState.INVALID_TABLE_DEFINITION, message)
        names = strings(constraint["keys"])
        _check_key_width(len(names))
        for place, name in enumerate(names):
            if name not in places:
                raise error_at(
                    location, SqlState.UNDEFINED_COLUMN, f'column "{name}" named in key does not exist'
                )
            if name in names[:place]:
                message = (
                    f'column "{name}" appears twice in {"primary key" if primary else "unique"} constraint'
                )
                raise error_at(location, SqlState.DUPLICATE_COLUMN, message)
            _check_indexable(attributes[places[name]].type)
        key = KeyConstraint(constraint.get("conname"), tuple(places[name] for name in names), primary)
        keys.insert(0 if primary else len(keys), key)
    merged: dict[tuple[int, ...], KeyConstraint] = {}
    for key in keys:
        first = merged.get(key.positions, key)
        merged[key.positions] = KeyConstraint(first.name or key.name, key.positions, first.primary)
    return tuple(merged.values())


def _check_key_width(width: int) -> None:
    if width > limits.MAX_KEY_COLUMNS:
        raise SqlError(
            SqlState.TOO_MANY_COLUMNS, f"cannot use more than {limits.MAX_KEY_COLUMNS} columns in an index"
        )


def _check_indexable(type: SqlType) -> None:
    if not definition(type).sortable:
        message = f'data type {describe(type)} has no default operator class for access method "btree"'
        raise SqlError(SqlState.UNDEFINED_OBJECT, message)


def create_index(body: Node, scope: Scope) -> CreateIndex:
    relation = find_relation(scope.binder.catalog, body["relation"], positioned=False)
    if relation.kind is RelationKind.VIEW:
        raise SqlError(
            SqlState.WRONG_OBJECT_TYPE,
            f'cannot create index on relation "{relation.name}"',
            detail="This operation is not supported for views.",
        )
    refuse_fields(body, {**_INDEX_FIELDS, "concurrent": "CREATE INDEX CONCURRENTLY"})
    if body["accessMethod"] != "btree":
        raise unsupported(f'index access method "{body["accessMethod"]}"')
    _check_key_width(len(body["indexParams"]))
    places = {attribute.name: position for position, attribute in enumerate(relation.attributes)}
    keys = []
    for element in bodies(body["indexParams"]):
        refuse_fields(element, {"opclass": "an operator class"})
        name = element.get("name") or bare_name(element["expr"])
        if name is None:
            raise unsupported("an index on an expression", position=start_of(element))
        if name not in places:
            raise SqlError(SqlState.UNDEFINED_COLUMN, f'column "{name}" does not exist')
        type = relation.attributes[places[name]].type
        _check_indexable(type)
        if "collation" in element:
            check_collation(element["collation"], type, None)
        descending = element["ordering"] == "SORTBY_DESC"
        keys.append(IndexKey(places[name], descending, nulls_first(element["nulls_ordering"], descending)))
    return CreateIndex(
        body.get("idxname"), relation.id, tuple(keys), "unique" in body, "if_not_exists" in body
    )
