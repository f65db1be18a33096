"""Binds the statements on sources, sinks and jobs, and adds what connectors need to those on tables."""

from __future__ import annotations

import re
from dataclasses import replace as changed

from msgspec.structs import replace

from ivm.catalog import Attribute, Job, Model, Relation, Routine, Schema, UserType
from ivm.errors import SqlError, SqlState, unsupported
from ivm.plan.nodes import OnClose, Query
from ivm.sql.binder import Binder
from ivm.sql.bound.control import Flush
from ivm.sql.bound.definitions import AlterJob, CreateJob, CreateMirror, Drop, SwitchJobs, Target
from ivm.sql.bound.rows import Insert
from ivm.sql.bound.statements import Statement
from ivm.sql.bound.tables import CreateTable, Origin
from ivm.sql.ddl.objects import find_target
from ivm.sql.names import range_var_of
from ivm.sql.parsing.parser import Parsed
from ivm.sql.parsing.tokens import Tokens, tokenize
from ivm.sql.parsing.tree import Node, items, strings

SHOW_JOBS = (
    "SELECT name, state, target, mode, delivered_rows, lag, last_error FROM tidewell.jobs ORDER BY name"
)
_WORD = re.compile(r"\w+")


def command(parsed: Parsed, binder: Binder) -> Statement | None:
    """The statements that make nothing."""
    verb, _, noun = (parsed.extension.jobs.command or "create").partition(" ")
    if verb == "create":
        return None
    if verb == "flush":
        return Flush()
    found, missing, cascade = [], [], parsed.body["behavior"] == "DROP_CASCADE"
    for node in parsed.body["objects"]:
        if (entry := _named(node, noun, verb in ("stop", "start"), binder)) is not None:
            found.append(entry)
            continue
        missing.append(f'{noun} "{".".join(strings(items(node)))}" does not exist')
        if "missing_ok" not in parsed.body or verb != "drop":
            raise SqlError(SqlState.UNDEFINED_OBJECT, missing[-1])
    ids = []
    for entry in found:
        if isinstance(entry, Schema):
            ids += [
                id for id, table in binder.catalog.listed.items() if table.schema == entry.id and table.link
            ]
        ids.append(entry.id)
    if verb == "alter":
        return AlterJob(ids[0], parsed.extension.options)
    if verb == "drop":
        return Drop(noun, tuple(map(Target, ids)), tuple(missing), cascade)
    return SwitchJobs(tuple(ids), stopped=verb == "stop")


def _named(node: Node, noun: str, or_source: bool, binder: Binder) -> Job | Relation | Schema | None:
    """A schema stands for a source that mirrors several tables."""
    parts, catalog = strings(items(node)), binder.catalog
    jobs = (job for job in catalog.jobs.values() if noun == "job" and job.name == ".".join(parts))
    if job := min(jobs, key=lambda each: each.once, default=None):
        return job
    if noun == "job" and not or_source:
        return None
    range_var = range_var_of(parts)
    if binder.namespace.relation(range_var.get("schemaname"), parts[-1]) is None:
        schema = catalog.schemas_by_name.get(".".join(parts))
        return schema if schema and schema.mirror and noun != "sink" else None
    table = catalog.relations[find_target(binder, range_var, "table").entry]
    if table.link is None and noun != "job":
        raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'"{table.name}" is not a {noun}', hint="Use DROP TABLE.")
    return table if table.link and (table.link.position or noun != "job") else None


def completed(statement: Statement, parsed: Parsed, binder: Binder) -> Statement:
    """A statement on a table, with all that it would need to make a connector table or a job."""
    if isinstance(statement, CreateTable):
        return _table(statement, parsed, binder)
    extension = parsed.extension
    if isinstance(statement, Insert) and (binder.relations or statement.table in binder.catalog.linked):
        statement = changed(statement, origin=_origin(parsed, binder))
    if extension.jobs.command != "create job":
        return statement
    if not isinstance(statement, Insert) or statement.origin is None:
        raise unsupported("a job that is not an INSERT of a query over tables")
    return CreateJob(extension.jobs.job, statement, extension.options, extension.if_not_exists)


def _query_text(parsed: Parsed) -> str:
    """The INSERT or the query alone. Options may hold passwords."""
    text = parsed.text.strip().rstrip(";")
    if parsed.kind == "InsertStmt" and not parsed.extension.jobs.command:
        return text
    tokens = Tokens(tokenize(text))
    if parsed.kind == "SelectStmt":  # SELECT ... INTO t
        into = tokens.find("into")
        end = tokens[source].start if (source := tokens.find("from", into)) < len(tokens) else len(text)
        return text[: tokens[into].start] + text[end:] if into < len(tokens) else text
    if tokens.word(0) != "create":
        return text
    first = min(tokens.find("as"), tokens.find("from"))
    outermost = tokens.outermost(first, len(tokens))
    end = next((tokens[at].start for at in outermost if tokens.match(at, "with (")), len(text))
    end = tokens[len(tokens) - 2].start if tokens.words[-2:] == ["with", "data"] else end
    prefix = "TABLE " * (tokens.word(first) == "from")
    return prefix + text[tokens[first + 1].start : end].strip() if first + 1 < len(tokens) else ""


def _origin(parsed: Parsed, binder: Binder) -> Origin:
    text, entries = _query_text(parsed), binder.catalog.entries
    types = (id for id in binder.dependencies if isinstance(entries.get(id), UserType | Routine | Model))
    return Origin(
        text, tuple(types), binder.uses_params, parsed.extension.emit_on_close, tuple(binder.dependencies)
    )


def _table(statement: CreateTable, parsed: Parsed, binder: Binder) -> CreateTable | CreateMirror:
    clauses = parsed.extension.jobs
    if clauses.command is not None:
        options = statement.options | parsed.extension.options
        statement = changed(statement, options=options, tag=clauses.command.upper())
        if "connector" not in options:
            raise SqlError(SqlState.INVALID_PARAMETER_VALUE, 'option "connector" is required')
    if statement.source is not None:
        statement = changed(statement, origin=_origin(parsed, binder))
    if "connector" not in statement.options:
        if clauses.metadata:
            raise SqlError(
                SqlState.INVALID_TABLE_DEFINITION, "only a connector table can have METADATA columns"
            )
        return statement
    if clauses.command == "create source" and not statement.columns:
        if "schemaname" in parsed.body["relation"] or parsed.body["relation"]["relpersistence"] != "p":
            raise unsupported("a source without columns that is temporary, or within a schema,")
        return CreateMirror(statement.place.name, statement.options, statement.if_not_exists)
    spellings = _spellings(parsed, binder)

    def described(attribute: Attribute) -> Attribute:
        key, virtual = clauses.metadata.get(attribute.name, (attribute.metadata, attribute.virtual))
        spelling = attribute.spelling or spellings.get(attribute.name, attribute.name)
        return replace(attribute, spelling=spelling, metadata=key, virtual=virtual)

    columns = tuple(changed(each, attribute=described(each.attribute)) for each in statement.columns)
    return changed(statement, columns=columns, read_only=clauses.command == "create source")


def _spellings(parsed: Parsed, binder: Binder) -> dict[str, str]:
    """From folded names to how they were written, here or in the connector tables that it reads."""
    source, relations, found = parsed.source, binder.catalog.relations, dict[str, str]()
    upstream = list(binder.relations)
    for id in upstream:
        upstream += [each for each in relations[id].depends_on if each in relations and each not in upstream]
        found = {each.name: each.spelling for each in relations[id].attributes if each.spelling} | found
    columns = (each["ColumnDef"] for each in parsed.body.get("tableElts", ()) if "ColumnDef" in each)
    words = [_WORD.search(source.original, source.locate(each["location"])) for each in columns]
    written = [word[0] for word in words if word] or re.findall(r"(?i)\bas\s+`?(\w+)", parsed.text)
    return found | {word.lower(): word for word in written}


def closing(query: Query) -> Query:
    return Query(OnClose(query.plan), query.columns, query.order)
