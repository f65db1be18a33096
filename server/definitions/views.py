"""Creating views, and filling, rebuilding and altering materialized ones."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from ivm.catalog import Attribute, Index, Maintenance, Relation, RelationKind
from ivm.dataflow import Sources, dataflow_of, scanned
from ivm.errors import SqlError, SqlState, unsupported
from ivm.operators.circuit import Circuit
from ivm.operators.step import Inputs
from ivm.options import check_known, duration, invalid_option
from ivm.plan.optimize import optimize
from ivm.sql.statements import CreateView, Options, Refresh, SetOptions
from ivm.types import describe
from server.definitions.draft import Draft, Workshop
from server.definitions.names import claim


def create_view(statement: CreateView, draft: Draft) -> str:
    kind = RelationKind.MATERIALIZED_VIEW if statement.materialized else RelationKind.VIEW
    old = draft.catalog.by_name.get(statement.name) if statement.replace else None
    if old is None and not claim(draft, statement.name, statement.if_not_exists):
        return f"CREATE {kind.upper()}"
    view = Relation(
        old.id if old else draft.new_id(),
        statement.name,
        kind,
        tuple(Attribute(column.name, column.type) for column in statement.query.columns),
        sql=statement.sql,
        query=statement.query,
        depends_on=statement.depends_on,
    )
    if old is not None:
        _check_replacement(old, view, draft)
    if statement.materialized:
        view = _with_options(_materialized(view, draft), statement.options)
        draft.jobs.append(partial(_fill, view.id, draft))
    else:
        check_known(statement.options, ())
    draft.put(view)
    return f"CREATE {kind.upper()}"


def _check_replacement(old: Relation, new: Relation, draft: Draft) -> None:
    if old.kind is not new.kind:
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'"{old.name}" is not a {new.kind}')
    if old.maintenance is not None:
        raise unsupported("replacing a materialized view", hint="Drop it, and create it again.")
    if len(new.attributes) < len(old.attributes):
        raise SqlError(SqlState.INVALID_TABLE_DEFINITION, "cannot drop columns from view")
    for was, now in zip(old.attributes, new.attributes, strict=False):
        if was.name != now.name:
            message = f'cannot change name of view column "{was.name}" to "{now.name}"'
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)
        if was.type != now.type:
            change = f"from {describe(was.type)} to {describe(now.type)}"
            message = f'cannot change data type of view column "{was.name}" {change}'
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, message)
    if old.id in new.depends_on:
        raise SqlError(SqlState.INVALID_RECURSION, f'view "{old.name}" cannot read itself')
    for dependant in draft.catalog.dependants(old.id):  # Each has the old query inlined in its own.
        raise unsupported(
            f"replacing a view that {dependant.describe()} reads",
            hint="Drop the view with CASCADE, and create both again.",
        )


def _materialized(view: Relation, draft: Draft) -> Relation:
    assert view.query is not None
    query = optimize(view.query, draft.catalog, maintained=True)
    state: list[int] = []

    def new_trace() -> int:
        state.append(draft.new_id())
        return state[-1]

    Circuit(query, draft.catalog, maintained=True, new_trace=new_trace)
    draft.share(scanned(query))
    for table in map(draft.catalog.relations.__getitem__, scanned(query)):
        if table.retention is not None and table.id in draft.published.catalog.entries:
            detail = "Rows that have already left the table will never be in the view."
            draft.warn(f'table "{table.name}" has a retention', detail)
    maintenance = Maintenance(query, draft.locale, tuple(state), draft.new_id(), draft.new_id())
    indexes = (Index(draft.new_id(), None, ()),)
    return replace(view, indexes=indexes, changelog=draft.new_id(), maintenance=maintenance)


def _with_options(view: Relation, options: Options) -> Relation:
    assert view.maintenance is not None
    check_known(options, ("on_error", "history", "state_ttl"))
    if "state_ttl" in options:
        raise unsupported("state_ttl")
    if "history" in options:
        view = replace(view, history=duration(options, "history"))
    if (choice := options.get("on_error")) is None:
        return view
    if choice.lower() not in ("skip", "raise"):
        raise invalid_option("on_error", choice, "'skip' or 'raise'")
    return replace(view, maintenance=replace(view.maintenance, skip_errors=choice.lower() == "skip"))


def _fill(id: int, draft: Draft, shop: Workshop) -> None:
    view = dataflow_of(draft.catalog).views[id]
    inputs, built = shop.read(view.inputs), shop.scratch()
    rows = view.step(Inputs(inputs), built, shop.pace)
    view.store(rows, built)
    if id not in draft.original.entries:
        draft.tag = f"SELECT {sum(int(batch.weights.sum()) for batch in rows)}"
    shop.keep(built, {view.relation.indexes[0].id: {trace: inputs[trace] for trace in view.input_traces()}})
    try:
        if not view.maintenance.skip_errors:
            Sources(frozenset(), ((view.maintenance.errors, view.relation.name),)).check(built)
    except SqlError as error:
        draft.warn(f"reading the view will fail: {error.message}", error.detail)


def refresh(statement: Refresh, draft: Draft) -> str:
    """A view that has not failed is current already."""
    dataflow = dataflow_of(draft.catalog)
    upstream = dataflow.sources([statement.view]).views
    for id, view in dataflow.views.items():
        if id in upstream and view.maintenance.failure in draft.published.traces:
            draft.locks[id] = True
            traces = [trace for trace in view.relation.traces() if trace != view.relation.changelog]
            draft.jobs += [partial(Workshop.empty, traces=traces), partial(_fill, id, draft)]
    return "REFRESH MATERIALIZED VIEW"


def set_options(statement: SetOptions, draft: Draft) -> str:
    draft.put(_with_options(draft.catalog.relations[statement.relation], statement.options))
    return "ALTER MATERIALIZED VIEW"
