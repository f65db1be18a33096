"""A parsed statement to a bound one: the dispatch on its kind, and the statements that wrap another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from pglast.enums import parsenodes as flags

from ivm.catalog import Catalog, RelationKind
from ivm.catalog.namespace import DEFAULT_PATH, SearchPath
from ivm.environment import Locale
from ivm.errors import SqlError, SqlState, unsupported
from ivm.sql import limits
from ivm.sql.binder import Binder, Grammar
from ivm.sql.bound.control import Declare
from ivm.sql.bound.definitions import CreateView
from ivm.sql.bound.rows import CopyTo, Delete, Insert, Select, Subscribe, Update, Write, WritingWith
from ivm.sql.bound.statements import Explain, Statement
from ivm.sql.ddl import definitions, enums, indexes, jobs, models, objects, routines, sequences, tables
from ivm.sql.ddl.roles import bind_access
from ivm.sql.dml.copy import check_copy_form, copy_options, copy_relation
from ivm.sql.dml.insert import bind_insert
from ivm.sql.dml.modify import bind_delete, bind_update
from ivm.sql.flink.missing import unsupported_statement
from ivm.sql.flink.tables import create_table
from ivm.sql.options import boolean_option, option_text
from ivm.sql.parsing.parser import Parsed, parse
from ivm.sql.parsing.tokens import tokenize
from ivm.sql.parsing.tree import Node, bodies, error_at, unwrap
from ivm.sql.query.origins import Origin, origins_of
from ivm.sql.query.queries import bind_query
from ivm.sql.scalars.expressions import bind_expression
from ivm.sql.scalars.python_calls import SHOW_FUNCTIONS
from ivm.sql.scope import Level, Scope
from ivm.sql.utility import feeds, maintenance
from ivm.sql.utility.channels import listen
from ivm.sql.utility.control import CONTROL, fetch
from ivm.sql.utility.prepared import execute, prepare
from ivm.sql.utility.procedures import call
from ivm.types import UNKNOWN, SqlType

_WRITES: dict[str, Callable[[Node, Scope], Write]] = {
    "InsertStmt": bind_insert,
    "UpdateStmt": bind_update,
    "DeleteStmt": bind_delete,
}


def _bind_write(node: Node, scope: Scope) -> Write:
    kind, body = unwrap(node)
    if kind not in _WRITES:
        raise unsupported("MERGE")
    return _WRITES[kind](body, scope.nested(body))


_GRAMMAR = Grammar(bind_expression, bind_query, _bind_write)
_TAKING_PARAMS = frozenset(
    (
        "SelectStmt",
        "InsertStmt",
        "UpdateStmt",
        "DeleteStmt",
        "CallStmt",
        "DeclareCursorStmt",
        "ExplainStmt",
        "CreateTableAsStmt",
    )
)
_ANALYSIS_SWITCHES = ("analyze", "timing", "summary")
# Plans carry no costs or counts of pages, so only turning these off asks for what EXPLAIN gives.
_EXPLAIN_SWITCHES = ("verbose", "costs", "settings", "buffers", "wal", "generic_plan")
# Statements whose first words alone would name something else, often something that is supported.
_FORMS = {
    "CompositeTypeStmt": "{} of a composite type",
    "CreateRangeStmt": "{} of a range type",
    "CreateSubscriptionStmt": "{} ... CONNECTION",
    "AlterTableMoveAllStmt": "{} ALL IN TABLESPACE",
    "AlterObjectDependsStmt": "{} ... DEPENDS ON EXTENSION",
    "AlterFunctionStmt": "{} that changes how it runs",
    "AlterTypeStmt": "{} ... SET (...)",
    "SecLabelStmt": "{} LABEL",
    "CreateAmStmt": "{} METHOD",
    **dict.fromkeys(("CreateUserMappingStmt", "AlterUserMappingStmt", "DropUserMappingStmt"), "{} MAPPING"),
}
# SHOW's names that are not settings.
_LISTINGS = {"jobs": jobs.SHOW_JOBS, "functions": SHOW_FUNCTIONS, "models": models.SHOW_MODELS}


@dataclass(frozen=True, slots=True)
class Bound:
    statement: Statement
    param_types: tuple[SqlType, ...]
    uses_clock: bool = False  # A literal such as 'now' was read as the time of binding.
    reads: tuple[int, ...] = ()  # The relations whose rows it looks at, and its functions and types.
    locks: tuple[int, ...] = ()  # The tables of FOR UPDATE and its kin.
    origins: tuple[Origin, ...] = ()  # Of a SELECT's columns.


def bind(
    parsed: Parsed,
    catalog: Catalog,
    locale: Locale,
    param_types: Sequence[SqlType | None] = (),
    *,
    allow_params: bool = False,
    clock: int | None = None,
    path: SearchPath = DEFAULT_PATH,
) -> Bound:
    """`param_types` has None for those to infer. `clock` is the time that the literal 'now' stands for."""
    types = [None if type == UNKNOWN else type for type in param_types]
    if parsed.kind == "VariableShowStmt" and parsed.body["name"] in _LISTINGS:
        (parsed,) = parse(_LISTINGS[parsed.body["name"]])
    try:
        if parsed.kind == "VariableShowStmt" and (
            refusal := unsupported_statement(f"show {parsed.body['name']}")
        ):
            raise refusal
        if parsed.kind in CONTROL:
            return Bound(CONTROL[parsed.kind](parsed.body), _settled(types))
        _refuse_wrapped_writes(parsed)
        binder = Binder(_GRAMMAR, catalog, locale, types, path)
        binder.allow_params = allow_params and (parsed.kind in _TAKING_PARAMS or parsed.extension.subscribe)
        binder.clock = clock
        is_view = parsed.kind == "ViewStmt" or parsed.body.get("objtype") == "OBJECT_MATVIEW"
        binder.keeps_views = is_view
        binder.stores_query = is_view or bool(parsed.extension.subscribe)
        binder.may_write = None if binder.stores_query else parsed.body
        statement = models.statement(parsed, binder) or jobs.command(parsed, binder)
        statement = statement or jobs.completed(
            _statement(parsed.kind, parsed.body, parsed, Scope(binder, Level(0))), parsed, binder
        )
        if binder.writes and isinstance(statement, Select | Write):
            statement = WritingWith(tuple(binder.writes), statement)
        for param in binder.untyped_params:
            if types[param.index] is not None:
                message = f"could not determine data type of parameter ${param.index + 1}"
                raise error_at(binder.locate(param), SqlState.AMBIGUOUS_PARAMETER, message)
        return Bound(
            statement,
            _settled(types),
            binder.uses_clock,
            tuple(binder.relations | {id: None for id in binder.dependencies if id not in binder.mentioned}),
            tuple(binder.locked),
            origins_of(statement.query, binder.origins) if isinstance(statement, Select) else (),
        )
    except RecursionError:
        raise limits.too_deep() from None
    except SqlError as error:
        raise parsed.placed(error) from None


def _settled(types: Sequence[SqlType | None]) -> tuple[SqlType, ...]:
    if not types:
        return ()
    if None in types:
        message = f"could not determine data type of parameter ${types.index(None) + 1}"
        raise SqlError(SqlState.INDETERMINATE_DATATYPE, message)
    return tuple(type for type in types if type is not None)


def _statement(kind: str, body: Node, parsed: Parsed, scope: Scope) -> Statement:
    if (change := bind_access(kind, body, scope)) is not None:
        return change
    if kind in _SIMPLE:
        return _SIMPLE[kind](body, scope)
    if kind in _TEXTUAL:
        return _TEXTUAL[kind](body, parsed, scope)
    name = _command_name(parsed)
    if body.get("kind") == "OBJECT_TYPE":
        name += " of a base type"
    raise unsupported(_FORMS[kind].format(name) if kind in _FORMS else name)


def _refuse_wrapped_writes(parsed: Parsed) -> None:
    """Only a statement that is run by itself may write in its WITH."""
    body = parsed.body
    while "query" in body and parsed.kind != "PrepareStmt":
        body = unwrap(body["query"])[1]
    if body is parsed.body and not parsed.extension.subscribe and "intoClause" not in body:
        return
    body = body["larg"] if parsed.extension.times else body
    for each in bodies(body.get("withClause", {}).get("ctes")):
        if "SelectStmt" not in each["ctequery"]:
            name = "SUBSCRIBE" if parsed.extension.subscribe else _command_name(parsed)
            name = "SELECT INTO" if "intoClause" in body else name
            construct = f"a data-modifying statement in the WITH of {name}"
            raise unsupported(construct, position=each.get("location"))


def _command_name(parsed: Parsed) -> str:
    words = [token.word for token in tokenize(parsed.text)[:6]]
    if words[0] not in ("create", "alter", "drop"):
        return "MERGE" if parsed.kind == "MergeStmt" else words[0].upper()
    qualifiers = (
        "or",
        "replace",
        "temp",
        "temporary",
        "materialized",
        "foreign",
        "event",
        "default",
        "constraint",
        "text",
    )
    length = 2 + len(list(takewhile(qualifiers.__contains__, words[1:])))
    return " ".join(words[:length]).upper()


def _select(body: Node, parsed: Parsed, scope: Scope) -> Statement:
    if parsed.extension.acknowledge:
        return feeds.acknowledge(body, parsed.extension, scope)
    if parsed.extension.create_subscription:
        return feeds.create_subscription(body, parsed.extension, scope)
    if "intoClause" in body and parsed.kind == "SelectStmt" and not parsed.extension.subscribe:
        query = {"SelectStmt": {field: part for field, part in body.items() if field != "intoClause"}}
        return definitions.create_from_query({"into": body["intoClause"], "query": query}, parsed, scope)
    return _reader(body, parsed, scope)


def _reader(body: Node, parsed: Parsed, scope: Scope) -> Select | Subscribe:
    if parsed.extension.subscribe:
        return feeds.subscribe(body, parsed.extension, scope)
    return Select(scope.query(body).finish(scope.binder))


def _declare(body: Node, parsed: Parsed, scope: Scope) -> Declare:
    options = body.get("options", 0)
    if options & flags.CURSOR_OPT_SCROLL:
        raise unsupported("a SCROLL cursor")
    source = _reader(body["query"]["SelectStmt"], parsed, scope)
    hold, binary = bool(options & flags.CURSOR_OPT_HOLD), bool(options & flags.CURSOR_OPT_BINARY)
    return Declare(body["portalname"], source, hold, binary)


def _copy(body: Node, parsed: Parsed, scope: Scope) -> Statement:
    check_copy_form(body)
    if "relation" in body:
        return copy_relation(body, scope)
    source = _statement(*unwrap(body["query"]), parsed, scope)
    if isinstance(source, Select | Subscribe):
        return CopyTo(source, copy_options(body, source.query.columns))
    if not isinstance(source, Insert | Update | Delete) or source.returning is None:
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, "COPY query must have a RETURNING clause")
    return CopyTo(source, copy_options(body, source.returning.columns))


def _explain(body: Node, parsed: Parsed, scope: Scope) -> Explain:
    given: dict[str, bool] = {}
    for option in bodies(body.get("options")):
        name, value = option["defname"], option_text(option)
        if name in _ANALYSIS_SWITCHES:
            given[name] = boolean_option(name, value)
            continue
        if name not in (*_EXPLAIN_SWITCHES, "format"):
            raise error_at(option, SqlState.SYNTAX_ERROR, f'unrecognized EXPLAIN option "{name}"')
        if value != "text" if name == "format" else boolean_option(name, value):
            raise unsupported(f"EXPLAIN {name.upper()}" + (f" {value.upper()}" if name == "format" else ""))
    analyze = given.get("analyze", False)
    if given.get("timing") and not analyze:
        raise SqlError(SqlState.INVALID_PARAMETER_VALUE, "EXPLAIN option TIMING requires ANALYZE")
    if given.get("summary") and not analyze:
        raise unsupported("EXPLAIN SUMMARY without ANALYZE")
    switches = [given.get(name, analyze) for name in _ANALYSIS_SWITCHES]
    kind, inner = unwrap(body["query"])
    if parsed.extension.explain_view:
        name = inner["fromClause"][0]["RangeVar"]
        return Explain(
            definitions.relation_of_kind(name, RelationKind.MATERIALIZED_VIEW, scope).id, *switches
        )
    subject = _statement(kind, inner, parsed, scope)
    if not isinstance(subject, Select | Insert | Update | Delete | CreateView | Subscribe):
        raise unsupported("EXPLAIN of this kind of statement")
    if analyze and isinstance(subject, CreateView | Subscribe):
        hint = "Create a materialized view, and then use EXPLAIN ANALYZE MATERIALIZED VIEW."
        raise unsupported("EXPLAIN ANALYZE of CREATE VIEW or SUBSCRIBE", hint=hint)
    return Explain(subject, *switches)


_SIMPLE: dict[str, Callable[[Node, Scope], Statement]] = {
    **_WRITES,
    "CallStmt": call,
    "ListenStmt": listen,
    "TruncateStmt": definitions.truncate,
    "IndexStmt": indexes.create_index,
    "DropSubscriptionStmt": feeds.drop_subscription,
    "DropStmt": objects.drop,
    "RenameStmt": objects.rename,
    "AlterObjectSchemaStmt": objects.set_schema,
    "CommentStmt": objects.comment,
    "CreateSchemaStmt": objects.create_schema,
    "CreateSeqStmt": sequences.create_sequence,
    "AlterSeqStmt": sequences.alter_sequence,
    "LockStmt": maintenance.lock_tables,
    "ConstraintsSetStmt": maintenance.set_constraints,
    "VacuumStmt": maintenance.vacuum,
    "CreateEnumStmt": enums.create_enum,
    "AlterEnumStmt": enums.alter_enum,
    "RefreshMatViewStmt": definitions.refresh,
}
# These also need the statement's text, or what the dialect took out of it.
_TEXTUAL: dict[str, Callable[[Node, Parsed, Scope], Statement]] = {
    "SelectStmt": _select,
    "DeclareCursorStmt": _declare,
    "FetchStmt": lambda body, parsed, scope: fetch(body, parsed.extension.options),
    "CopyStmt": _copy,
    "PrepareStmt": prepare,
    "ExecuteStmt": execute,
    "ExplainStmt": _explain,
    "CreateFunctionStmt": routines.create_function,
    "CreateStmt": create_table,
    "AlterTableStmt": tables.alter_table,
    "ViewStmt": definitions.create_view,
    "CreateTableAsStmt": definitions.create_from_query,
}
