"""Making jobs. Each is a hidden view that stores no rows, and a place in that view's changelog."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import count

import numpy as np
from msgspec.structs import replace

from ivm.batches.layout import index_layout
from ivm.batches.zset import ZSet, from_numbers
from ivm.catalog import TIDEWELL_SCHEMA, Attribute, Catalog, Job, Relation, RelationKind
from ivm.catalog.wording import Named
from ivm.errors import SqlError, SqlState, unsupported
from ivm.options import check_known, duration
from ivm.plan.deliveries import one_row_per_key, updating_operator, with_arrival_order
from ivm.plan.ids import ColumnIds
from ivm.plan.nodes import Plan, Query, Scan, Values
from ivm.plan.optimize import optimize
from ivm.plan.time.growth import WAITING
from ivm.plan.tree import extend, transform
from ivm.plan.views import inlined
from ivm.sql.bound.definitions import AlterJob, CreateJob, SwitchJobs
from ivm.sql.bound.rows import DEFAULT_MAX_LAG, Insert
from ivm.sql.bound.tables import CreateTable, Options
from ivm.sql.ddl.jobs import closing
from ivm.types import INT8
from ivm.views.view import scanned
from server.connectors.base import Mode
from server.connectors.intake import converted
from server.definitions import links, views
from server.definitions.draft import Draft, Workshop
from server.definitions.names import refuse_duplicate
from server.definitions.wording import changed, wording_of
from server.feeds.feed import unique_keys
from server.statements.queries import Reading
from storage.kinds import Kind

JOB_OPTIONS = ("max_lag", "on_error", "state_ttl")
CONTINUOUS = "tidewell.continuous"
_RUN_ONCE = f"To run it once, SET {CONTINUOUS} = off."


def is_continuous(source: Query, into_connector: bool, catalog: Catalog, setting: str) -> bool:
    tables = [catalog.relations[id] for id in scanned(source)]
    if setting != "auto" or not tables:
        return setting == "on" and bool(tables)
    return into_connector or any(
        any(each.expr for each in table.watermarks) or (table.link and catalog.is_temporary(table))
        for table in tables
    )


def create_job(statement: CreateJob, draft: Draft) -> str:
    if ("job", statement.name) in draft.catalog.named:
        refuse_duplicate(draft, SqlState.DUPLICATE_OBJECT, f'job "{statement.name}"', statement.if_not_exists)
    else:
        start_job(draft, statement.insert, statement.options, statement.name, announce=False)
        draft.jobs.append(lambda _: setattr(draft, "tag", None))
    return "CREATE JOB"


def start_job(
    draft: Draft, insert: Insert, options: Options, name: str | None = None, *, announce: bool = True
) -> None:
    links.require_superuser(draft, "start a job", None if name else _RUN_ONCE)
    check_known(options, JOB_OPTIONS)
    assert insert.origin is not None
    if insert.origin.has_params:
        raise unsupported("a continuous job with bound parameters", hint=_RUN_ONCE)
    job, ids = _new_job(draft, insert, name), ColumnIds()
    target = draft.catalog.relations[job.target]
    query = _sent(draft, inlined(insert.source, draft.catalog, ids), target, ids)
    query = _reading_copies(draft, closing(query) if insert.origin.on_close else query, job)
    query, ordered = _fitted(draft, query, target, ids)
    inputs = [id for id in scanned(query) if not draft.catalog.relations[id].owner]
    lag = duration(options, "max_lag")
    job = replace(
        job,
        depends_on=(*job.depends_on, *inputs, *insert.origin.types),
        ordered=ordered,
        max_lag=DEFAULT_MAX_LAG if lag is None else lag,
    )
    _put(draft, job, query, {key: value for key, value in options.items() if key != "max_lag"})
    _record_wording(draft, job, (insert.table, *insert.origin.named))
    if announce:
        detail = (
            f"SHOW JOBS lists it, and DROP JOB ends it. To run such a statement once, SET {CONTINUOUS} = off."
        )
        draft.notice(f'started the continuous job "{job.name}"', detail=detail)


def _record_wording(draft: Draft, job: Job, named: Sequence[int]) -> None:
    """The name of a temporary connector table stands for the job's copy of it."""
    catalog = draft.catalog
    copies = {each.name: id for id, each in catalog.relations.items() if each.owner == job.id and each.link}

    def copied(each: Named) -> Named:
        is_copied = each.id in catalog.linked and catalog.is_temporary(catalog.relations[each.id])
        return replace(each, id=copies.get(each.name, each.id)) if is_copied else each

    wording = changed(wording_of(named, draft, copies_views=True), copied)
    draft.put(replace(catalog.relations[job.relation], wording=wording))


def send_once(draft: Draft, insert: Insert, verb: str = "INSERT 0") -> None:
    """The rows commit with the transaction, and are delivered like any job's."""
    job, ids = replace(_new_job(draft, insert, None, once=True), ordered=True), ColumnIds()
    query = _sent(draft, inlined(insert.source, draft.catalog, ids), draft.catalog.relations[job.target], ids)
    columns = (ids.new("tw_arrival", INT8), *query.columns)
    _put(draft, job, Query(Values(columns, ()), columns), {})
    draft.share(scanned(query))
    draft.jobs.append(partial(_add_rows, job.relation, Reading(query, draft.catalog), verb, draft))


def _add_rows(id: int, reading: Reading, verb: str, draft: Draft, shop: Workshop) -> None:
    view, built, total = draft.catalog.relations[id], shop.scratch(), 0
    layout = index_layout(view, view.indexes[0])
    for batch in reading.rows(shop.instant, shop.environment, draft.invocation.params, shop.pace, shop.spill):
        numbers = ZSet([from_numbers(np.arange(total, total + len(batch)))], [Kind.INT64], batch.weights)
        built.add(view.indexes[0].id, layout.encode(numbers.extend(batch.columns, batch.kinds)))
        total += len(batch)
    shop.keep(built)
    draft.tag = f"{verb} {total}"


def _new_job(draft: Draft, insert: Insert, name: str | None, *, once: bool = False) -> Job:
    if insert.on_conflict or insert.returning:
        clause = "ON CONFLICT" if insert.on_conflict else "RETURNING"
        raise unsupported(
            f"{clause} in a job, or on a connector table,", hint="With a key, the last write wins."
        )
    id, target = draft.new_id(), draft.catalog.relations[insert.table]
    if target.link is not None:
        links.linked(draft, target).check_writable()
    is_copied = target.link is not None and draft.catalog.is_temporary(target)
    target = _copy(draft, target, id) if is_copied else target
    return Job(
        id,
        name or (target.name if once else _free_name(draft, target.name)),
        draft.new_id(),
        DEFAULT_MAX_LAG,
        target.id,
        () if is_copied else (target.id,),
        insert.origin.text if insert.origin and not once else "",
        draft.new_id(),
        named=name is not None or is_copied,
        once=once,
    )


def _free_name(draft: Draft, name: str) -> str:
    names = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(each for each in names if ("job", each) not in draft.catalog.named)


def _put(draft: Draft, job: Job, query: Query, options: Options) -> None:
    attributes = tuple(Attribute(column.name, column.type) for column in query.columns)
    view = Relation(
        job.relation,
        job.name,
        RelationKind.MATERIALIZED_VIEW,
        attributes,
        history=0,
        sql=job.sql,
        query=query,
        depends_on=tuple(scanned(query)),
        schema=TIDEWELL_SCHEMA,
        owner=job.id,
    )
    views.put_materialized(view, options, draft)
    draft.put(job)


def _copy(draft: Draft, table: Relation, owner: int) -> Relation:
    """A job's own, of a temporary connector table. It keeps rows only where a key needs them."""
    assert table.link is not None

    def renewed(trace: int | None) -> int | None:
        return trace and draft.new_id()

    copy = replace(
        table,
        id=draft.new_id(),
        schema=TIDEWELL_SCHEMA,
        owner=owner,
        indexes=(replace(table.indexes[0], id=draft.new_id()),),
        computed_indexes=(),
        changelog=draft.new_id(),
        history=None,
        on_commit=None,
        retention=0 if table.append_only and table.numbered else None,
        arrivals=draft.new_id() if table.append_only and table.numbered else None,
        watermarks=tuple(replace(each, trace=draft.new_id()) for each in table.watermarks),
        stragglers=renewed(table.stragglers),
        versions=renewed(table.versions),
        link=replace(table.link, position=None, rejected=None, stopped=False, read_only=False),
    )
    draft.put(copy)
    return copy


def _reading_copies(draft: Draft, query: Query, job: Job) -> Query:
    tables = (draft.catalog.relations[id] for id in sorted(scanned(query)))
    copies = {
        table.id: _copy(draft, table, job.id).id
        for table in tables
        if table.link is not None and draft.catalog.is_temporary(table)
    }

    def rule(node: Plan) -> Plan:
        if isinstance(node, Scan) and node.relation in copies:
            return replace(node, relation=copies[node.relation])
        return node

    return replace(query, plan=transform(query.plan, rule))


def _sent_positions(draft: Draft, target: Relation) -> Sequence[int]:
    if target.link is None:
        return range(len(target.attributes))
    sink = links.linked(draft, target)
    return sink.fields + sink.metadata(writing=True)


def _sent(draft: Draft, query: Query, target: Relation, ids: ColumnIds) -> Query:
    """From one column for each of the target's attributes to those that it takes."""
    if target.link is None:
        return query
    given = [query.columns[at] for at in _sent_positions(draft, target)]
    table = links.linked(draft, target).table(job=target.id)
    types = [each.type for each in (*table.fields[: len(given) - len(table.metadata)], *table.metadata)]
    if tuple(given) == query.columns and not table.metadata:
        return query
    exprs = [converted(each, type, draft.locale, each.name) for each, type in zip(given, types, strict=True)]
    outputs = {
        ids.new(each.name, expr.type): expr for each, expr in zip(given, exprs, strict=True) if expr != each
    }
    made = iter(outputs)
    columns = tuple(each if expr == each else next(made) for each, expr in zip(given, exprs, strict=True))
    return Query(extend(query.plan, outputs) if outputs else query.plan, columns, query.order)


def _fitted(draft: Draft, query: Query, target: Relation, ids: ColumnIds) -> tuple[Query, bool]:
    """Also whether it has gained a first column that orders its rows."""
    catalog, query = draft.catalog, replace(query, order=())
    mode = links.linked(draft, target).mode if target.link else Mode.of_table(target)
    planned = optimize(query, catalog, maintained=True)
    if (updater := updating_operator(planned.plan, catalog)) is None:
        ordered = with_arrival_order(query, catalog, ids)
        return ordered or query, ordered is not None
    if mode is Mode.APPEND:
        return _appending(draft, query, target, updater), False
    if mode is Mode.RETRACT:
        if target.link is None:
            links.index_whole_rows(draft, target)
        return query, False
    positions = _sent_positions(draft, target)
    key = [positions.index(each.position) for each in target.indexes[0].keys]
    if any(set(known) <= set(key) for known in unique_keys(planned, catalog)):
        return query, False
    detail = "The job keeps all the query's rows, and where several have one key it sends just one."
    draft.notice(f'the query is not known to have one row for each key of "{target.name}"', detail=detail)
    return one_row_per_key(query, key), False


def _appending(draft: Draft, query: Query, target: Relation, updater: str) -> Query:
    """Windows can still be sent, each once it has closed."""
    catalog = draft.catalog
    hint = (
        links.linked(draft, target).other_modes()
        if target.link
        else "Write to a table that is not append-only."
    )
    try:
        if updating_operator(optimize(closing(query), catalog, maintained=True).plan, catalog) is None:
            return closing(query)
    except SqlError as error:
        if error.hint == WAITING:
            hint = f"{hint} {WAITING}"
    raise SqlError(
        SqlState.FEATURE_NOT_SUPPORTED,
        f'"{target.name}" can only append, but {updater} updates the rows of the query',
        hint=hint,
    )


def alter_job(statement: AlterJob, draft: Draft) -> str:
    job, options = draft.catalog.jobs[statement.job], dict(statement.options)
    check_known(options, JOB_OPTIONS)
    lag = duration(options, "max_lag")
    options.pop("max_lag", None)
    draft.put(job if lag is None else replace(job, max_lag=lag))
    draft.put(views.with_options(draft.catalog.relations[job.relation], options, draft))
    return "ALTER JOB"


def switch_jobs(statement: SwitchJobs, draft: Draft) -> str:
    for entry in map(draft.catalog.entries.__getitem__, statement.entries):
        if isinstance(entry, Job):
            draft.put(replace(entry, stopped=statement.stopped))
            if not statement.stopped:
                views.repeat_failed_calls(entry.relation, draft)
        elif isinstance(entry, Relation) and entry.link is not None:
            draft.put(replace(entry, link=replace(entry.link, stopped=statement.stopped)))
    return "STOP JOB" if statement.stopped else "START JOB"


def follow_targets(draft: Draft) -> None:
    """After any definition. A job takes its target's new name, and cannot take its new columns."""
    for job in list(draft.catalog.jobs.values()):
        old, new = draft.original.relations.get(job.target), draft.catalog.relations[job.target]
        if old is None or old is new or job.id not in draft.original.entries:
            continue
        if _columns(old) != _columns(new):
            message = (
                f'cannot change the columns or the key of "{new.name}" while {job.describe()} writes to it'
            )
            raise SqlError(SqlState.OBJECT_IN_USE, message, hint="Drop the job first.")
        if old.name != new.name and not job.named:
            draft.put(job := replace(job, name=_free_name(draft, new.name)))
            draft.put(replace(draft.catalog.relations[job.relation], name=job.name))


def _columns(table: Relation) -> object:
    return [each.type for each in table.attributes], table.indexes[0].keys, table.append_only


def create_filler(statement: CreateTable, table: Relation, draft: Draft) -> bool:
    """For CREATE TABLE AS and CREATE SINK: whether it takes a job to fill the table."""
    assert statement.source is not None
    insert = Insert(table.id, statement.source, origin=statement.origin)
    options = {name: value for name, value in statement.options.items() if name in JOB_OPTIONS}
    session, is_sink = draft.environment.session, statement.tag == "CREATE SINK"
    setting = session.get_setting(CONTINUOUS) if session and not is_sink else "on"
    if is_continuous(statement.source, table.link is not None, draft.catalog, setting):
        start_job(draft, insert, options, announce=not is_sink)
    elif options:
        raise unsupported(f"{next(iter(options))} in a statement that starts no job")
    elif table.link is not None:
        send_once(draft, insert, "SELECT")
    else:
        return False
    if is_sink:
        draft.jobs.append(lambda _: setattr(draft, "tag", None))
    return True


def inferred_key(statement: CreateTable, draft: Draft) -> tuple[str, ...]:
    """For a sink of upserts whose columns are a query's."""
    options = statement.options
    upserts = (
        options.get("changelog.mode", "").lower() == Mode.UPSERT or options.get("connector") == "upsert-kafka"
    )
    if statement.source is None or not upserts:
        return ()
    if "key.fields" in options:
        return tuple(name.strip().lower() for name in options["key.fields"].split(";"))
    keys = unique_keys(optimize(statement.source, draft.catalog, maintained=True), draft.catalog)
    if not keys or not keys[0]:
        hint = "Create the table with a PRIMARY KEY, and INSERT into it."
        raise SqlError(
            SqlState.INVALID_TABLE_DEFINITION, "the query has no known key to upsert by", hint=hint
        )
    return tuple(statement.source.columns[at].name for at in keys[0])
