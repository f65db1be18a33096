"""FOR SYSTEM_TIME AS OF: finding the right side's key, the time of its versions, and their watermark."""

from __future__ import annotations

from msgspec.structs import replace

from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.nodes import Column
from ivm.plan.ids import instantiate
from ivm.plan.nodes import Filter, Join, Plan, Project, Scan, TemporalJoin, TopN, Union
from ivm.plan.properties import insert_only
from ivm.plan.rewrites.context import Context
from ivm.plan.rewrites.join_indexes import whole_index
from ivm.plan.rewrites.join_keys import with_keys
from ivm.plan.scalars import FALSE, TRUE, bigint, connect, operands, operate
from ivm.plan.time.frontiers import NEVER, Frontier, Source, least, sources
from ivm.plan.time.lookups import lookup_join
from ivm.plan.time.progress import Watermarked
from ivm.plan.tree import extend, project, transform
from ivm.plan.views import inlined
from ivm.types import BOOL

_WITHOUT_TIME = "FOR SYSTEM_TIME AS OF PROCTIME() joins the rows that are there when a row arrives."


def no_watermark(message: str, hint: str) -> SqlError:
    return SqlError(SqlState.FEATURE_NOT_SUPPORTED, message, hint=hint)


def find_versions(plan: Plan, context: Context) -> Plan:
    """Before any column is pruned. A one-shot query sees only each key's last version."""
    known = Watermarked(context.catalog, context.locale, followed=True)
    clocks = {
        each.trace
        for table in context.catalog.relations.values()
        for each in table.watermarks
        if each.expr is None
    }

    def is_clock(side: Plan, column: Column) -> bool:
        return not clocks.isdisjoint(sources(known.frontier(side, column)))

    def rule(node: Plan) -> Plan:
        if not isinstance(node, TemporalJoin):
            return node
        if node.time is not None and is_clock(node.left, node.time):
            node = replace(node, time=None)
        if node.time is not None:
            times = (each for each in known(node.right) if each.type.oid == node.time.type.oid)
            version = next((each for each in times if not is_clock(node.right, each)), None)
            if version is None:
                message = "the right side of a temporal join has no watermark of that type"
                raise no_watermark(message, f"Give its table a primary key and a WATERMARK. {_WITHOUT_TIME}")
            node = replace(node, version=version, right=_opened(node.right, context))
        if context.maintained:
            return node
        in_force = [operate("<=", node.version, node.time)] if node.time and node.version else []
        return Join(
            node.kind, node.left, node.right, condition=connect([*in_force, *operands(node.condition)])
        )

    return transform(plan, rule)


def _opened(plan: Plan, context: Context) -> Plan:
    """A materialized view shows only the last of a commit's versions, so this reads what it reads."""

    def rule(node: Plan) -> Plan:
        if not isinstance(node, Scan) or not (query := context.catalog.relations[node.relation].query):
            return node
        query = inlined(instantiate(query, context.ids), context.catalog, context.ids)
        return project(query.plan, node.columns, [query.columns[at] for at in node.positions])

    return transform(plan, rule) if context.maintained else plan


def lower_temporal(plan: TemporalJoin, context: Context, known: Watermarked) -> Plan:
    if not context.use_indexes:
        raise unsupported("a temporal join in a subscription", hint="Subscribe to a materialized view of it.")
    if not insert_only(plan.left, context.catalog, maintained=True):
        message = "a temporal join whose left side may update or delete rows"
        raise unsupported(message, hint="Make the table append-only, or use EMIT ON WINDOW CLOSE.")
    join = with_keys(Join(plan.kind, plan.left, plan.right, condition=plan.condition), context.ids)
    if plan.time is None or plan.version is None:
        if asking := lookup_join(join, context):
            return project(asking, plan.columns)
        keys, index = whole_index(join, context) or (join.keys, None)
        return project(
            TemporalJoin(plan.kind, join.left, join.right, join.condition, None, keys, index), plan.columns
        )

    if (left_frontier := known.frontier(plan.left, plan.time)) == NEVER:
        message = f'a temporal join needs a watermark on "{plan.time.name}", which has none that can be used'
        raise no_watermark(message, f"Declare WATERMARK FOR that column. {_WITHOUT_TIME}")
    offered = {key.right for key in join.keys if not key.nulls_equal}
    unique = min((key for key in context.facts(join.right).keys if key <= offered), key=len, default=None)
    found = _all_versions(join.right, plan.version, context, known)
    if unique is None or found is None:
        raise SqlError(
            SqlState.FEATURE_NOT_SUPPORTED,
            "a temporal join must equate the whole primary key of its right side",
            hint="That side is a table with a primary key and a watermark, or each key's last row by time.",
        )
    right, right_frontier = found
    right, overwritten = _with_overwritten(right, context)
    keys = tuple(
        {key.right: key for key in join.keys if key.right in unique and not key.nulls_equal}.values()
    )
    others = [operate("=", key.left, key.right) for key in join.keys if key not in keys]
    versioned = TemporalJoin(
        plan.kind,
        join.left,
        right,
        connect([*others, *operands(join.condition)]),
        plan.time,
        keys,
        version=plan.version,
        deletions=None if insert_only(right, context.catalog, maintained=True) else right_frontier,
        overwritten=overwritten,
        frontier=least(left_frontier, right_frontier),
    )
    return project(versioned, plan.columns)


def _with_overwritten(plan: Plan, context: Context) -> tuple[Plan, Column | None]:
    """Adds the rows that their own commit replaced, and a column that tells them from those that it left."""

    def rule(node: Plan) -> Plan:
        if isinstance(node, Scan) and node.restating:
            return replace(node, restating=False, overwritten=True)
        return node

    if (earlier := transform(plan, rule)) is plan:
        return plan, None
    mark = context.ids.new("overwritten", BOOL)
    branches = extend(plan, {mark: FALSE}), extend(earlier, {mark: TRUE})
    return Union(branches, (*plan.columns, mark)), mark


def _all_versions(
    plan: Plan, version: Column, context: Context, known: Watermarked
) -> tuple[Plan, Frontier] | None:
    """The plan with the rows that later ones replace, and the watermark of their times."""
    match plan:
        case Scan():
            table, position = (
                context.catalog.relations[plan.relation],
                plan.positions[plan.columns.index(version)],
            )
            watermark = next((each for each in table.watermarks if each.column == position), None)
            if watermark is not None:
                return replace(plan, restating=table.versions is not None), Source(watermark.trace)
        case Filter() | Project():
            source = plan.exprs[plan.columns.index(version)] if isinstance(plan, Project) else version
            found = _all_versions(plan.input, source, context, known) if isinstance(source, Column) else None
            return found and (replace(plan, input=found[0]), found[1])
        case TopN(order=(first, *_), offset=None, number=None) if plan.limit == bigint(1):
            frontier = known.frontier(plan.input, version)
            is_last = first.column == version and first.descending and frontier != NEVER
            return (
                (plan.input, frontier)
                if is_last and insert_only(plan.input, context.catalog, maintained=True)
                else None
            )
    return None
