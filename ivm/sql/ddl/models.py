"""Binds CREATE, ALTER and DROP MODEL."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from ivm.catalog import Model, RoutineParameter, UserType
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.overloads import PLACEHOLDERS
from ivm.sql.binder import Binder
from ivm.sql.bound.definitions import Drop, PutModel, Skip, Target
from ivm.sql.bound.statements import Statement
from ivm.sql.names import find_model, find_type, new_place
from ivm.sql.options import relation_options
from ivm.sql.parsing.model_syntax import OUTPUT
from ivm.sql.parsing.parser import Parsed
from ivm.sql.parsing.tree import Node, bodies, error_at, items, strings
from ivm.types import RECORD, describe

SHOW_MODELS = "SELECT name, schema, provider, input, output, options FROM tidewell.models ORDER BY 1, 2"
_PLAIN_TABLE = {"relation", "tableElts", "options", "oncommit", "if_not_exists"}
_PLAIN_COLUMN = {"colname", "typeName", "is_local", "location"}


def statement(parsed: Parsed, binder: Binder) -> Statement | None:
    match parsed.extension.model:
        case "create":
            return _create(parsed, binder)
        case "alter":
            return _alter(parsed, binder)
        case "drop":
            return _drop(parsed.body, binder)
    return None


def _create(parsed: Parsed, binder: Binder) -> PutModel:
    body = parsed.body
    if body.keys() - _PLAIN_TABLE or body["oncommit"] != "ONCOMMIT_NOOP":
        raise SqlError(SqlState.SYNTAX_ERROR, "CREATE MODEL ends with its options")
    if parsed.extension.replace and "if_not_exists" in body:
        raise SqlError(SqlState.SYNTAX_ERROR, "CREATE MODEL cannot have both OR REPLACE and IF NOT EXISTS")
    columns = bodies(body["tableElts"])
    for column in columns:
        if column.keys() != _PLAIN_COLUMN:
            raise error_at(column, SqlState.SYNTAX_ERROR, "a model's column has only a name and a type")
    divide = [column["colname"] for column in columns].index(OUTPUT)
    schema, name = new_place(binder, body["relation"])
    model = Model(
        0,
        name,
        _columns(columns[:divide], binder),
        _columns(columns[divide + 1 :], binder),
        tuple(relation_options(body["options"]).items()),
        tuple(id for id in binder.dependencies if isinstance(binder.catalog.entries.get(id), UserType)),
        schema=schema,
    )
    return PutModel("CREATE MODEL", model, parsed.extension.replace, "if_not_exists" in body)


def _columns(columns: Sequence[Node], binder: Binder) -> tuple[RoutineParameter, ...]:
    found: dict[str, RoutineParameter] = {}
    for column in columns:
        name, type = column["colname"], find_type(binder, column["typeName"])
        if name in found:
            raise error_at(column, SqlState.DUPLICATE_COLUMN, f'column "{name}" specified more than once')
        if type == RECORD or type in PLACEHOLDERS:
            message = f'column "{name}" has pseudo-type {describe(type)}'
            raise error_at(column, SqlState.INVALID_TABLE_DEFINITION, message)
        found[name] = RoutineParameter(name, type)
    return tuple(found.values())


def _alter(parsed: Parsed, binder: Binder) -> PutModel | Skip:
    body = parsed.body
    commands = bodies(body.get("cmds"))
    if not commands or {each["subtype"] for each in commands} - {"AT_SetRelOptions", "AT_ResetRelOptions"}:
        raise unsupported("ALTER MODEL other than SET (options) and RESET (options)")
    name = [body["relation"][part] for part in ("schemaname", "relname") if part in body["relation"]]
    try:
        model = find_model(binder, name)
    except SqlError as error:
        if "missing_ok" not in body:
            raise
        return Skip("ALTER MODEL", error.message)
    options = dict(model.options)
    for command in commands:
        given = relation_options(items(command["def"]))
        if command["subtype"] == "AT_SetRelOptions":
            options |= given
        else:
            options = {name: value for name, value in options.items() if name not in given}
    return PutModel("ALTER MODEL", replace(model, options=tuple(options.items())), replace=True)


def _drop(body: Node, binder: Binder) -> Drop:
    targets, missing = [], []
    for node in body["objects"]:
        try:
            targets.append(Target(find_model(binder, strings(items(node))).id))
        except SqlError as error:
            if "missing_ok" not in body:
                raise
            missing.append(error.message)
    return Drop("model", tuple(targets), tuple(missing), body["behavior"] == "DROP_CASCADE")
