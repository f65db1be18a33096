"""CREATE SEQUENCE and ALTER SEQUENCE."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from ivm.catalog import RelationKind
from ivm.errors import SqlError, SqlState
from ivm.sql.binder import Binder
from ivm.sql.bound.definitions import Skip
from ivm.sql.bound.tables import AlterSequence, CreateSequence, SequenceOptions
from ivm.sql.ddl.objects import find_target, skipped
from ivm.sql.dml.assignments import attribute_position
from ivm.sql.names import find_relation, find_type, new_place, range_var_of
from ivm.sql.options import option_text
from ivm.sql.parsing.tree import Node, bodies, error_at, items, strings
from ivm.sql.scope import Scope
from ivm.types import INT8, definition

_FIELDS = {"as": "type", "minvalue": "minimum", "maxvalue": "maximum", "owned_by": "owner"}


def _options(nodes: Sequence[Node], binder: Binder) -> SequenceOptions:
    options: dict[str, Any] = {}
    for option in nodes:
        name = _FIELDS.get(option["defname"]) or str(option["defname"])
        if name in options:
            raise error_at(option.get("location"), SqlState.SYNTAX_ERROR, "conflicting or redundant options")
        if name not in SequenceOptions.__annotations__:
            message = f"invalid sequence option {name.replace('_', ' ').upper()}"
            raise error_at(option.get("location"), SqlState.SYNTAX_ERROR, message)
        if name == "type":
            options[name] = find_type(binder, option["arg"]["TypeName"])
        elif name == "owner":
            options[name] = _owner(strings(items(option["arg"])), binder)
        elif name == "cycle":
            options[name] = option_text(option) == "true"
        else:
            options[name] = (
                definition(INT8).parse(option_text(option), binder.locale) if "arg" in option else None
            )
    return cast(SequenceOptions, options)


def identity_options(nodes: Sequence[Node], binder: Binder) -> tuple[SequenceOptions, str | None]:
    """Also the sequence's name, if it is given one."""
    names = [strings(items(each["arg"]))[-1] for each in nodes if each["defname"] == "sequence_name"]
    options = _options([each for each in nodes if each["defname"] != "sequence_name"], binder)
    if "type" in options or "owner" in options:
        raise SqlError(SqlState.SYNTAX_ERROR, "conflicting or redundant options")
    return options, names[-1] if names else None


def _owner(parts: Sequence[str], binder: Binder) -> tuple[int, int] | None:
    if len(parts) == 1:
        if parts[0] != "none":
            hint = "Specify OWNED BY table.column or OWNED BY NONE."
            raise SqlError(SqlState.SYNTAX_ERROR, "invalid OWNED BY option", hint=hint)
        return None
    table = find_relation(binder, range_var_of(parts[:-1]), positioned=False)
    if table.kind is not RelationKind.TABLE:
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'sequence cannot be owned by relation "{table.name}"')
    return table.id, attribute_position(table, parts[-1])


def create_sequence(body: Node, scope: Scope) -> CreateSequence:
    place = new_place(scope.binder, body["sequence"])
    return CreateSequence(place, _options(bodies(body.get("options")), scope.binder), "if_not_exists" in body)


def alter_sequence(body: Node, scope: Scope) -> AlterSequence | Skip:
    if skip := skipped("ALTER SEQUENCE", body, body["sequence"], scope.binder):
        return skip
    target = find_target(scope.binder, body["sequence"], "sequence")
    return AlterSequence(target.entry, _options(bodies(body["options"]), scope.binder))
