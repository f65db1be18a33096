"""Adding, changing and removing a table's columns."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from ivm.catalog import PRIMARY_KEY, Relation, SequenceGenerator
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.functions.sequences import next_value
from ivm.expr.nodes import Call, Column, Const, Expr, Relabel
from ivm.expr.overloads import find_cast, plain
from ivm.expr.registry import display_name
from ivm.expr.resolve import CastContext, Resolver
from ivm.plan.tree import map_columns
from ivm.python.keys import is_python
from ivm.sql.bound import tables as sql
from ivm.sql.dml.assignments import attribute_position, check_attributes
from ivm.types import describe
from server.definitions import constraints
from server.definitions.draft import Draft
from server.definitions.indexes import check_keys, require_unique
from server.definitions.mentions import (
    close_gap,
    index_mentions,
    mentions,
    stop_scanning,
    views_reading,
    with_expressions,
    with_indexes,
    with_positions,
)
from server.definitions.names import refuse_duplicate
from server.definitions.rewriting import rewrite
from server.definitions.sequences import column_sequence, reconfigure


def column_of(table: Relation, name: str) -> str:
    return f'column "{name}" of relation "{table.name}"'


def with_default(draft: Draft, table: Relation, position: int, column: sql.AddColumn) -> Relation:
    """The table, which already has the column, with whatever gives that its values."""
    if column.sequence is not None:
        sequence = column_sequence(draft, table, position, column.sequence, column.sequence_name)
        formula = sql.Formula(next_value(sequence, table.attributes[position].type), (sequence.id,))
    elif column.default is not None:
        formula = column.default(draft.catalog, table)
    else:
        return table
    return table.with_attribute(position, default=formula.expr, default_needs=formula.needs)


def add_column(column: sql.AddColumn, table: Relation, draft: Draft) -> bool:
    """False if it is there already."""
    attribute, position = column.attribute, len(table.attributes)
    if any(each.name == attribute.name for each in table.attributes):
        refuse_duplicate(
            draft, SqlState.DUPLICATE_COLUMN, column_of(table, attribute.name), column.if_not_exists
        )
        return False
    check_attributes(attributes := (*table.attributes, attribute))
    moved = partial(with_positions, moved=lambda at: at + (at == position))  # The row number.
    wider = with_default(draft, with_indexes(replace(table, attributes=attributes), moved), position, column)
    value = wider.attributes[position].default or Const(attribute.type, None)
    for sequence in draft.catalog.owned_sequences(table.id, position):  # It has no owner yet.
        value = next_value(sequence, attribute.type, privileged=True)
    wider = rewrite(draft, table, wider, (*table.row, value))
    if attribute.not_null:
        constraints.require_values(draft, wider, position)
    return True


def remove_column(draft: Draft, table: Relation, position: int) -> None:
    """No index, constraint or view mentions it any more."""
    _require_no_watermark(table, position)
    narrower = replace(table, attributes=table.attributes[:position] + table.attributes[position + 1 :])
    row = narrower.row

    def moved(at: int) -> int:
        return at - (at > position)

    narrower = with_expressions(
        narrower, lambda expr: map_columns(expr, lambda column: row[moved(column.id)])
    )
    narrower = with_indexes(narrower, partial(with_positions, moved=moved))
    narrower = replace(
        narrower, watermarks=tuple(replace(w, column=moved(w.column)) for w in narrower.watermarks)
    )
    close_gap(draft, table.id, position)
    rewrite(draft, table, narrower, table.row[:position] + table.row[position + 1 :])


def set_default(alteration: sql.SetDefault, table: Relation, draft: Draft) -> None:
    position = attribute_position(table, alteration.column)
    attribute = table.attributes[position]
    if attribute.identity or attribute.generated:
        kind, remedy = ("an identity", "IDENTITY") if attribute.identity else ("a generated", "EXPRESSION")
        hint = None if alteration.default else f"Use ALTER TABLE ... ALTER COLUMN ... DROP {remedy} instead."
        raise SqlError(
            SqlState.SYNTAX_ERROR, f"{column_of(table, attribute.name)} is {kind} column", hint=hint
        )
    expr, needs = alteration.default(draft.catalog, table) if alteration.default else (None, ())
    draft.put(table.with_attribute(position, default=expr, default_needs=needs))


def set_not_null(alteration: sql.SetNotNull, table: Relation, draft: Draft) -> None:
    name, position = alteration.column, attribute_position(table, alteration.column)
    if alteration.not_null:
        constraints.set_not_null(draft, table, position)
    elif table.attributes[position].identity:
        raise SqlError(SqlState.SYNTAX_ERROR, f"{column_of(table, name)} is an identity column")
    elif table.indexes[0].constraint == PRIMARY_KEY and position in (
        key.position for key in table.indexes[0].keys
    ):
        raise SqlError(SqlState.INVALID_TABLE_DEFINITION, f'column "{name}" is in a primary key')
    elif table.attributes[position].not_null:
        draft.weaken(table.with_attribute(position, not_null=False))


def _identity_sequence(draft: Draft, table: Relation, position: int) -> SequenceGenerator:
    return next(each for each in draft.catalog.owned_sequences(table.id, position) if each.identity)


def _unready(message: str) -> SqlError:
    return SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message)


def set_identity(alteration: sql.SetIdentity, table: Relation, draft: Draft) -> None:
    position, subject = attribute_position(table, alteration.column), column_of(table, alteration.column)
    attribute = table.attributes[position]
    table = table.with_attribute(position, identity=alteration.identity or attribute.identity)
    if not alteration.adds:
        if not attribute.identity:
            raise _unready(f"{subject} is not an identity column")
        reconfigure(draft, _identity_sequence(draft, table, position), alteration.options)
    else:
        column = sql.AddColumn(attribute, None, alteration.options, alteration.sequence_name)
        table = with_default(draft, table, position, column)
        if not attribute.not_null:
            raise _unready(f"{subject} must be declared NOT NULL before identity can be added")
        if attribute.default is not None:
            fault = "is already an identity column" if attribute.identity else "already has a default value"
            raise _unready(f"{subject} {fault}")
    draft.put(table)


def drop_generation(alteration: sql.DropGeneration, table: Relation, draft: Draft) -> None:
    position = attribute_position(table, alteration.column)
    attribute = table.attributes[position]
    if not (attribute.identity if alteration.identity else attribute.generated):
        kind = "an identity" if alteration.identity else "a stored generated"
        message = f"{column_of(table, attribute.name)} is not {kind} column"
        if not alteration.if_exists:
            raise _unready(message)
        draft.notice(f"{message}, skipping")
        return
    if attribute.identity:
        draft.remove(_identity_sequence(draft, table, position).id)
    draft.put(table.with_attribute(position, default=None, default_needs=(), identity=None, generated=False))


def set_type(alteration: sql.SetType, table: Relation, draft: Draft) -> None:
    position, resolver = attribute_position(table, alteration.column), Resolver(draft.locale, [])
    value = alteration.value(draft.catalog, table).expr
    _require_unused(draft, table, position)
    new = table.with_attribute(position, type=alteration.type, type_needs=alteration.type_needs)
    check_attributes(new.attributes)
    new = with_expressions(new, partial(_retyped, column=new.row[position], resolver=resolver))
    attribute = new.attributes[position]
    if attribute.identity:
        reconfigure(draft, _identity_sequence(draft, table, position), {"type": attribute.type})
    if attribute.default is not None:
        default = resolver.coerce(_without_casts(attribute.default), attribute.type, CastContext.ASSIGNMENT)
        if default is None:
            target = f"cannot be cast automatically to type {describe(plain(attribute.type))}"
            raise SqlError(SqlState.DATATYPE_MISMATCH, f'default for column "{attribute.name}" {target}')
        new = new.with_attribute(position, default=default)
    indexes = [index for index in new.all_indexes if index_mentions(index, position)]
    for index in indexes:
        check_keys(new, index)
    stop_scanning(draft, table.id, position)
    new = rewrite(draft, table, new, [value if column.id == position else column for column in table.row])
    if attribute.not_null:
        constraints.require_values(draft, new, position)
    for check in new.checks:
        if mentions(check.condition, position):
            constraints.require_check(draft, new, check)
    for index in indexes:
        require_unique(draft, new, index)
    for key in draft.catalog.foreign_keys.values():
        if key.mentions(table.id, position):
            for id in key.needs():
                draft.refuse_if_in_doubt(draft.catalog.relations[id], "ALTER TABLE")
            draft.touch(key.needs())
            draft.unproven.add(key.id)


def _require_no_watermark(table: Relation, position: int) -> None:
    if any(each.column == position or mentions(each.expr, position) for each in table.watermarks):
        raise unsupported(f'changing column "{table.attributes[position].name}", which a watermark uses,')


def _require_unused(draft: Draft, table: Relation, position: int) -> None:
    _require_no_watermark(table, position)
    name = table.attributes[position].name
    for view in views_reading(draft.catalog, table.id, position):
        raise SqlError(
            SqlState.FEATURE_NOT_SUPPORTED,
            "cannot alter type of a column used by a view or rule",
            detail=f'rule _RETURN on {draft.namespace.describe(view)} depends on column "{name}"',
        )
    for other in table.attributes:
        if other.generated and mentions(other.default, position):
            raise SqlError(
                SqlState.FEATURE_NOT_SUPPORTED,
                "cannot alter type of a column used by a generated column",
                detail=f'Column "{name}" is used by generated column "{other.name}".',
            )


def _is_cast(expr: Expr) -> bool:
    if not isinstance(expr, Call) or len(expr.args) != 1:
        return isinstance(expr, Relabel)
    cast = find_cast(expr.args[0].type, expr.type)
    return expr.function in ("fit(any)", "cut(any)") or (cast is not None and cast.function == expr.function)


def _without_casts(expr: Expr) -> Expr:
    while isinstance(expr, Call | Relabel) and _is_cast(expr):
        expr = expr.args[0]
    return expr


def _retyped(expr: Expr, column: Column, resolver: Resolver) -> Expr:
    """As if it had been written for the column's new type: its operators and functions are chosen again."""
    if isinstance(expr, Column) or not hasattr(expr, "args") or not mentions(expr, column.id):
        return column if mentions(expr, column.id) else expr
    args = tuple(_retyped(arg, column, resolver) for arg in expr.args)
    if (
        isinstance(expr, Call)
        and not _is_cast(expr)
        and [a.type for a in args] != [a.type for a in expr.args]
    ):
        if is_python(expr.function):
            typed = (
                resolver.coerce(new, old.type, CastContext.IMPLICIT)
                for new, old in zip(args, expr.args, strict=True)
            )
            if len(args := tuple(filter(None, typed))) < len(expr.args):
                message = f"function {display_name(expr.function)} does not take the column's new type"
                raise SqlError(SqlState.UNDEFINED_FUNCTION, message)
            return replace(expr, args=args)
        name = display_name(expr.function)
        return (resolver.function if name.isidentifier() else resolver.operator)(name, args)
    if _is_cast(expr):
        cast = find_cast(args[0].type, expr.type) if plain(args[0].type) != plain(expr.type) else None
        if (
            expr.type.typmod < 0
            and _is_implicit(expr)
            and (cast is None or cast.context is not CastContext.IMPLICIT)
        ):
            return args[0]
        return _coerced(args[0], expr, resolver)
    if len(args) == 1 and not isinstance(expr, Call):  # IS NULL, NOT
        return replace(expr, args=args)
    return replace(expr, args=tuple(map(partial(_coerced, resolver=resolver), args, expr.args)))


def _is_implicit(cast: Expr) -> bool:
    found = find_cast(cast.args[0].type, cast.type) if isinstance(cast, Call | Relabel) else None
    return found is not None and found.context is CastContext.IMPLICIT


def _coerced(expr: Expr, like: Expr, resolver: Resolver) -> Expr:
    if (coerced := resolver.coerce(expr, like.type, CastContext.EXPLICIT)) is None:
        raise SqlError(
            SqlState.CANNOT_COERCE, f"cannot cast type {describe(expr.type)} to {describe(like.type)}"
        )
    return coerced
