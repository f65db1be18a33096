"""CREATE TABLE and ALTER TABLE."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace as changed

from msgspec.structs import replace
from pglast.enums.parsenodes import TableLikeOption

from ivm.catalog import Attribute, Catalog, Identity, OnCommit, Relation, RelationKind
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import Expr
from ivm.plan.tree import map_columns
from ivm.sql.binder import Binder
from ivm.sql.bound import tables as sql
from ivm.sql.bound.definitions import Skip
from ivm.sql.ddl.constraints import KEYS, column_definition, column_type, table_constraint
from ivm.sql.ddl.formulas import Formulas
from ivm.sql.ddl.objects import find_target, kind_of, object_kind, skipped, wrong_kind
from ivm.sql.ddl.sequences import identity_options
from ivm.sql.dml.assignments import attribute_position, check_attributes
from ivm.sql.names import find_member, find_relation, is_temporary, new_place
from ivm.sql.options import relation_options
from ivm.sql.parsing.parser import Parsed
from ivm.sql.parsing.tree import Node, bodies, error_at, items, refuse_fields, unwrap
from ivm.sql.scope import Scope

_TABLE_FIELDS = {
    "partbound": "PARTITION OF",
    "inhRelations": "INHERITS",
    "partspec": "PARTITION BY",
    "ofTypename": "a typed table",
    "tablespacename": "TABLESPACE",
    "accessMethod": "a table access method",
}
_ON_COMMIT = {"ONCOMMIT_DELETE_ROWS": OnCommit.DELETE_ROWS, "ONCOMMIT_DROP": OnCommit.DROP}
# They ask for what holds of every table.
_ALREADY_SO = frozenset(
    (
        *("AT_SetLogged", "AT_DropCluster", "AT_DropOids", "AT_DisableRowSecurity", "AT_NoForceRowSecurity"),
        *("AT_EnableTrigAll", "AT_EnableTrigUser", "AT_DisableTrigUser"),
    )
)
# Those that the parser's own names for them do not spell.
_ACTION_NAMES = {
    "AT_AddInherit": "INHERIT",
    "AT_AddOf": "OF",
    "AT_AlterColumnGenericOptions": "ALTER COLUMN ... OPTIONS",
    "AT_DropCluster": "SET WITHOUT CLUSTER",
    "AT_DropInherit": "NO INHERIT",
    "AT_DropOf": "NOT OF",
    "AT_DropOids": "SET WITHOUT OIDS",
    "AT_GenericOptions": "OPTIONS",
    "AT_ResetOptions": "ALTER COLUMN ... RESET",
    "AT_SetOptions": "ALTER COLUMN ... SET",
    "AT_SetTableSpace": "SET TABLESPACE",
    "AT_SetUnLogged": "SET UNLOGGED",
}


def on_commit(action: str, place: sql.Place, binder: Binder) -> OnCommit | None:
    if action != "ONCOMMIT_NOOP" and not is_temporary(binder, place.schema):
        raise SqlError(SqlState.INVALID_TABLE_DEFINITION, "ON COMMIT can only be used on temporary tables")
    return _ON_COMMIT.get(action)


def create_table(body: Node, parsed: Parsed, scope: Scope) -> sql.CreateTable:
    binder, formulas = scope.binder, Formulas(parsed, scope.binder)
    place = new_place(binder, body["relation"])
    refuse_fields(body, _TABLE_FIELDS)
    action = on_commit(body["oncommit"], place, binder)
    columns: list[sql.AddColumn] = []
    constraints: list[Node] = []
    copied: list[sql.CopyParts] = []
    for kind, element in map(unwrap, body.get("tableElts", ())):
        if kind == "ColumnDef":
            column, own = column_definition(element, place.name, formulas)
            columns.append(column)
            constraints += own
        elif kind == "Constraint":
            constraints.append(element)
        else:
            source, wanted = find_relation(binder, element["relation"]), element.get("options", 0)
            binder.relations[source.id] = None
            columns += _columns_like(source, wanted, binder.catalog)
            copied.append(_parts_like(source, wanted))
    check_attributes([column.attribute for column in columns])
    others = [table_constraint(each, formulas, place) for each in constraints if each["contype"] not in KEYS]
    keys = _keys(constraints, place.name, {column.attribute.name for column in columns}, formulas)
    options = relation_options(body.get("options"))
    parts = (*keys, *copied, *others)
    return sql.CreateTable(place, tuple(columns), parts, options, "if_not_exists" in body, action)


def _keys(
    constraints: Sequence[Node], table: str, columns: Collection[str], formulas: Formulas
) -> list[sql.AddKey]:
    """The primary key first. Constraints on the same columns are one, as in PostgreSQL."""
    keys: list[sql.AddKey] = []
    for constraint in (each for each in constraints if each["contype"] in KEYS):
        key, location = table_constraint(constraint, formulas), constraint.get("location")
        assert isinstance(key, sql.AddKey)
        if key.index is not None:
            message = "cannot use an existing index in CREATE TABLE"
            raise error_at(location, SqlState.FEATURE_NOT_SUPPORTED, message)
        if key.primary and keys and keys[0].primary:
            message = f'multiple primary keys for table "{table}" are not allowed'
            raise error_at(location, SqlState.INVALID_TABLE_DEFINITION, message)
        for name in key.columns + key.included:
            if name not in columns:
                message = f'column "{name}" named in key does not exist'
                raise error_at(location, SqlState.UNDEFINED_COLUMN, message)
        _check_repeats(key, location)
        keys.insert(0 if key.primary else len(keys), key)
    merged: dict[object, sql.AddKey] = {}
    for key in keys:
        first = merged.get(same := (key.columns, key.included, key.nulls_equal), key)
        merged[same] = changed(first, name=first.name or key.name)
    return list(merged.values())


def _check_repeats(key: sql.Alteration, location: int | None) -> None:
    if isinstance(key, sql.AddKey) and len(set(key.columns)) < len(key.columns):
        name = next(name for place, name in enumerate(key.columns) if name in key.columns[:place])
        message = f'column "{name}" appears twice in {"primary key" if key.primary else "unique"} constraint'
        raise error_at(location, SqlState.DUPLICATE_COLUMN, message)


def _columns_like(source: Relation, wanted: int, catalog: Catalog) -> Iterator[sql.AddColumn]:
    for position, old in enumerate(source.attributes):
        new = Attribute(old.name, old.type, old.not_null, type_needs=old.type_needs)
        if wanted & TableLikeOption.CREATE_TABLE_LIKE_COMMENTS:
            new = replace(new, comment=old.comment)
        if old.identity and wanted & TableLikeOption.CREATE_TABLE_LIKE_IDENTITY:
            model = next(each for each in catalog.owned_sequences(source.id, position) if each.identity)
            options = sql.SequenceOptions(start=model.start, increment=model.increment, cycle=model.cycle)
            options.update({"minimum": model.minimum, "maximum": model.maximum, "cache": model.cache})
            yield sql.AddColumn(replace(new, identity=old.identity), sequence=options)
            continue
        flag = TableLikeOption[f"CREATE_TABLE_LIKE_{'GENERATED' if old.generated else 'DEFAULTS'}"]
        if old.default is not None and wanted & flag and not old.identity:
            new = replace(new, generated=old.generated, computed=old.computed)
            yield sql.AddColumn(new, _moved(old.default, old.default_needs))
        else:
            yield sql.AddColumn(new)


def _moved(expr: Expr, needs: tuple[int, ...]) -> sql.Late:
    def formula(_: Catalog, table: Relation) -> sql.Formula:
        moved = map_columns(expr, lambda column: table.row[attribute_position(table, column.name)])
        return sql.Formula(moved, needs)

    return formula


def _parts_like(source: Relation, wanted: int) -> sql.CopyParts:
    checks = source.checks if wanted & TableLikeOption.CREATE_TABLE_LIKE_CONSTRAINTS else ()
    indexes = source.all_indexes if wanted & TableLikeOption.CREATE_TABLE_LIKE_INDEXES else ()
    if not wanted & TableLikeOption.CREATE_TABLE_LIKE_COMMENTS:
        checks = tuple(replace(each, comment=None) for each in checks)
        indexes = tuple(replace(each, comment=None, constraint_comment=None) for each in indexes)
    return sql.CopyParts(source, checks, tuple(index for index in indexes if index.name))


def alter_table(body: Node, parsed: Parsed, scope: Scope) -> sql.AlterTable | Skip:
    binder, kind = scope.binder, object_kind(body["objtype"])
    tag = f"ALTER {kind.upper()}"
    if kind not in tuple(RelationKind):
        raise unsupported(f"this form of {tag}")
    if skip := skipped(tag, body, body["relation"], binder):
        return skip
    find_target(binder, body["relation"], None if kind == "table" else kind)
    table, name = find_member(binder, body["relation"]), body["relation"]["relname"]
    commands, actual = bodies(body["cmds"]), kind_of(table, name)
    for command in commands if actual != RelationKind.TABLE else ():
        if actual == RelationKind.VIEW and command["subtype"] == "AT_ColumnDefault":
            raise unsupported("a default for a view's column")
        if actual not in tuple(RelationKind) or not command["subtype"].endswith("etRelOptions"):
            raise wrong_kind(f"ALTER action {_action_name(command)} cannot be performed on", table, name)
    assert isinstance(table, Relation)
    formulas = Formulas(parsed, binder)
    if is_temporary(binder, table.schema) and any(each["subtype"] == "AT_SetLogged" for each in commands):
        message = f'cannot change logged status of table "{name}" because it is temporary'
        raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)
    commands = [command for command in commands if command["subtype"] not in _ALREADY_SO]
    return sql.AlterTable(tag, table.id, tuple(_alteration(command, table, formulas) for command in commands))


def _action_name(command: Node) -> str:
    words = " ".join(re.findall("[A-Z][a-z]+", command["subtype"])).upper()
    return _ACTION_NAMES.get(command["subtype"]) or words.replace("TRIG", "TRIGGER")


def _alteration(command: Node, table: Relation, formulas: Formulas) -> sql.Alteration:
    name, given, binder = command.get("name", ""), command.get("def", {}), formulas.binder
    if_exists, cascade = "missing_ok" in command, command.get("behavior") == "DROP_CASCADE"
    match action := command["subtype"].removeprefix("AT_"):
        case "AddColumn":
            column, own = column_definition(given["ColumnDef"], table.name, formulas)
            constraints = tuple(table_constraint(each, formulas) for each in own)
            return changed(column, constraints=constraints, if_not_exists=if_exists)
        case "DropColumn":
            return sql.DropColumn(name, if_exists, cascade)
        case "ColumnDefault":
            return sql.SetDefault(name, formulas.default(given, name) if given else None)
        case "SetNotNull" | "DropNotNull":
            return sql.SetNotNull(name, action == "SetNotNull")
        case "AlterColumnType":
            type, needs = column_type(given["ColumnDef"], binder)
            value = formulas.conversion(given["ColumnDef"].get("raw_default"), name, type)
            return sql.SetType(name, type, needs, value)
        case "AddIdentity":
            options = identity_options(bodies(given["Constraint"].get("options")), binder)
            return sql.SetIdentity(name, Identity(given["Constraint"]["generated_when"]), *options, adds=True)
        case "SetIdentity":
            listed = bodies(items(given))
            when = [chr(each["arg"]["Integer"]["ival"]) for each in listed if each["defname"] == "generated"]
            options = identity_options([each for each in listed if each["defname"] != "generated"], binder)
            return sql.SetIdentity(name, Identity(when[-1]) if when else None, *options)
        case "DropIdentity" | "DropExpression":
            return sql.DropGeneration(name, action == "DropIdentity", if_exists)
        case "AddConstraint":
            constraint = table_constraint(given["Constraint"], formulas)
            _check_repeats(constraint, given["Constraint"].get("location"))
            return constraint
        case "DropConstraint":
            return sql.DropConstraint(name, if_exists, cascade)
        case "ValidateConstraint":
            return sql.ValidateConstraint(name)
        case "AlterConstraint" if "alterDeferrability" in (wanted := unwrap(given)[1]):
            return sql.SetDeferral(wanted["conname"], "deferrable" in wanted, "initdeferred" in wanted)
        case "SetRelOptions" | "ResetRelOptions":
            return sql.SetOptions(relation_options(items(given)), reset=action == "ResetRelOptions")
    raise unsupported(f"ALTER TABLE ... {_action_name(command)}")
