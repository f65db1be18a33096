"""CREATE TABLE with Flink's clauses: PostgreSQL's part is bound as ever, and the rest is added to it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed
from itertools import zip_longest

from msgspec.structs import replace
from pglast.enums.parsenodes import TableLikeOption

from ivm.catalog import Relation, RelationKind
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.analysis import calls_users_code, volatility
from ivm.expr.implementation import Volatility
from ivm.expr.nodes import Call, Column, Expr, columns_in
from ivm.plan.time.offsets import TIME_OIDS
from ivm.plan.tree import map_columns
from ivm.sql.bound.tables import AddColumn, CreateTable, Formula, Options
from ivm.sql.ddl import tables
from ivm.sql.ddl.formulas import over_row
from ivm.sql.dml.assignments import assign, attribute_position, check_attributes
from ivm.sql.flink.table_syntax import COMMENT, COMPUTED, WATERMARK
from ivm.sql.names import find_relation
from ivm.sql.parsing.parser import Parsed
from ivm.sql.parsing.tree import Node, bare_name, error_at, literal_text, start_of, strings
from ivm.sql.scope import Scope
from ivm.types import TIMESTAMPTZ, describe

_UNTIL_INFERRED = {"names": [{"String": {"sval": "pg_catalog"}}, {"String": {"sval": "text"}}]}
_LIKE = {
    "constraints": TableLikeOption.CREATE_TABLE_LIKE_CONSTRAINTS | TableLikeOption.CREATE_TABLE_LIKE_INDEXES,
    "generated": TableLikeOption.CREATE_TABLE_LIKE_GENERATED,
}
_ALWAYS_LIKE = TableLikeOption.CREATE_TABLE_LIKE_COMMENTS | TableLikeOption.CREATE_TABLE_LIKE_DEFAULTS


@dataclass(slots=True)
class _Additions:
    """What `table_syntax` has disguised as constraints. Columns go by name."""

    comments: dict[str, str | None] = field(default_factory=dict)
    computed: dict[str, Node] = field(default_factory=dict)
    watermarks: list[Node] = field(default_factory=list)

    def taken_from(self, elements: Sequence[Node]) -> Iterator[Node]:
        for element in elements:
            match element:
                case {"Constraint": {"conname": name, "raw_expr": {"A_Expr": equation}}} if name == WATERMARK:
                    self.watermarks.append(equation)
                case {"ColumnDef": column}:
                    yield {"ColumnDef": self._column(column)}
                case _:
                    yield element

    def _column(self, column: Node) -> Node:
        name, others = column["colname"], []
        is_computed = strings(column["typeName"]["names"]) == [COMPUTED]
        for each in column.get("constraints", ()):
            match each["Constraint"]:
                case {"conname": marker, "raw_expr": {"A_Const": text}} if marker == COMMENT:
                    self.comments[name] = literal_text(text)
                case {"contype": "CONSTR_GENERATED", "raw_expr": expr} if is_computed:
                    self.computed[name] = expr
                case _:
                    others.append(each)
        type_name = _UNTIL_INFERRED if name in self.computed else column["typeName"]
        return {**column, "typeName": type_name, "constraints": others}


def create_table(body: Node, parsed: Parsed, scope: Scope) -> CreateTable:
    clauses, additions = parsed.extension.table, _Additions()
    if clauses is None:
        return tables.create_table(body, parsed, scope)
    elements, model = list(additions.taken_from(body.get("tableElts", ()))), None
    strategies = clauses.like or {}
    if strategies:
        like = elements[0]["TableLikeClause"]
        model = find_relation(scope.binder, like["relation"])
        wanted = _ALWAYS_LIKE + sum(flag for name, flag in _LIKE.items() if strategies[name] != "excluding")
        elements[0] = {"TableLikeClause": {**like, "options": wanted}}
    statement = tables.create_table({**body, "tableElts": elements}, parsed, scope)
    columns = [_described(each, additions) for each in statement.columns]
    if model is not None and strategies["generated"] == "excluding":
        columns = [each for each, old in zip_longest(columns, model.attributes) if not (old and old.computed)]
    if model is not None and "connector" in _merged(
        _options_of(model), statement.options, strategies["options"]
    ):
        columns = _with_outside_names(columns, model, strategies["metadata"] != "excluding")
    watermarks: dict[int, Expr | None] = {}
    for position, column in enumerate(columns):
        if (node := additions.computed.get(column.attribute.name)) is not None:
            columns[position] = _computed(column, node, _draft(statement, columns), scope)
            if _is_processing_time(node):
                watermarks[position] = None
    table, options = _draft(statement, columns), statement.options
    check_attributes(table.attributes)
    watermarks |= _declared(additions.watermarks, table, watermarks, scope)
    if model is not None:
        watermarks |= _inherited(model, table, strategies["watermarks"], any(watermarks.values()))
        options = _merged(_options_of(model), options, strategies["options"])
    return changed(
        statement, columns=tuple(columns), options=options, watermarks=watermarks, comment=clauses.comment
    )


def _with_outside_names(columns: list[AddColumn], model: Relation, keeps_metadata: bool) -> list[AddColumn]:
    olds, kept = {each.name: each for each in model.attributes}, []
    for column in columns:
        old = olds.get(column.attribute.name, column.attribute)
        if keeps_metadata or not old.metadata:
            attribute = replace(
                column.attribute, spelling=old.spelling, metadata=old.metadata, virtual=old.virtual
            )
            kept.append(changed(column, attribute=attribute))
    return kept


def _draft(statement: CreateTable, columns: Sequence[AddColumn]) -> Relation:
    return Relation(0, statement.place.name, RelationKind.TABLE, tuple(each.attribute for each in columns))


def _described(column: AddColumn, additions: _Additions) -> AddColumn:
    attribute = column.attribute
    attribute = replace(attribute, comment=additions.comments.get(attribute.name, attribute.comment))
    if attribute.name in additions.computed:
        attribute = replace(attribute, generated=True, computed=True)
    return changed(column, attribute=attribute)


def _is_processing_time(node: Node) -> bool:
    call = node.get("FuncCall")
    return call is not None and strings(call["funcname"]) == ["proctime"] and "args" not in call


def _computed(column: AddColumn, node: Node, table: Relation, outer: Scope) -> AddColumn:
    """Unlike PostgreSQL's generated columns, it may read the clock: it is computed as the row is written."""
    binder, scope = outer.binder, over_row(table, outer.binder, "computed columns")
    before, binder.dependencies = binder.dependencies, {}
    value = Call(TIMESTAMPTZ, "proctime()", ()) if _is_processing_time(node) else scope.expr(node)
    formula = Formula(binder.typed(value), tuple(binder.dependencies))
    binder.dependencies |= before
    for each in columns_in(value):
        if table.attributes[each.id].generated:
            message = f'a computed column cannot use the computed column "{each.name}"'
            raise error_at(binder.locate(each), SqlState.INVALID_OBJECT_DEFINITION, message)
    return AddColumn(replace(column.attribute, type=formula.expr.type), lambda catalog, relation: formula)


def _declared(
    equations: Sequence[Node], table: Relation, clocks: Mapping[int, object], outer: Scope
) -> dict[int, Expr]:
    if not equations:
        return {}
    if len(equations) > 1:
        message = f'multiple watermarks for table "{table.name}" are not allowed'
        raise error_at(equations[1], SqlState.INVALID_TABLE_DEFINITION, message)
    subject, given = equations[0]["lexpr"], equations[0]["rexpr"]
    position = attribute_position(table, bare_name(subject) or "", start_of(subject))
    attribute = table.attributes[position]
    if attribute.type.oid not in TIME_OIDS or position in clocks:
        found = "PROCTIME()" if position in clocks else f"of type {describe(attribute.type)}"
        message = f'a watermark needs a timestamp column of the data, but "{attribute.name}" is {found}'
        hint = "A computed column can make one, as in: ts AS TO_TIMESTAMP_LTZ(millis, 3)."
        raise error_at(subject, SqlState.DATATYPE_MISMATCH, message, hint=hint)
    value = over_row(table, outer.binder, "watermarks").expr(given)
    if volatility(value) > Volatility.LOCALE:
        raise unsupported("a watermark that depends on more than the row", position=start_of(given))
    if calls_users_code(value):
        hint = "Call it in a generated column, and declare the watermark on that."
        raise unsupported("a Python function in a watermark", hint=hint, position=start_of(given))
    return {position: assign(outer.binder, value, attribute)}


def _inherited(model: Relation, table: Relation, strategy: str, has_own: bool) -> dict[int, Expr | None]:
    row = {column.name: column for column in table.row}

    def moved(column: Column) -> Column:
        if column.name not in row:
            message = f'the watermark of "{model.name}" needs its computed column "{column.name}"'
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message, hint="Add EXCLUDING WATERMARKS.")
        return row[column.name]

    inherited: dict[int, Expr | None] = {}
    for watermark in model.watermarks:
        column = model.row[watermark.column]
        if watermark.expr is None:
            inherited |= {row[column.name].id: None} if column.name in row else {}
        elif has_own and strategy == "including":
            message = f'table "{model.name}" already has a watermark'
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message, hint="Add OVERWRITING WATERMARKS.")
        elif not has_own and strategy != "excluding":
            inherited[moved(column).id] = map_columns(watermark.expr, lambda each: moved(model.row[each.id]))
    return inherited


def _options_of(table: Relation) -> Options:
    durations = {"retention": table.retention, "history": table.history}
    options = {name: f"{length} microseconds" for name, length in durations.items() if length is not None}
    if table.link is not None:
        return options | dict(table.link.options)
    implied = table.numbered and table.retention is None and any(each.expr for each in table.watermarks)
    return options | {"append_only": "true"} if table.append_only and not implied else options


def _merged(inherited: Options, own: Options, strategy: str) -> Options:
    for name in sorted(inherited.keys() & own.keys()) if strategy == "including" else ():
        message = f'parameter "{name}" specified more than once'
        raise SqlError(SqlState.INVALID_PARAMETER_VALUE, message, hint="Use OVERWRITING OPTIONS.")
    return own if strategy == "excluding" else inherited | own
