"""The statements that make what a schema holds, without any rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ivm.catalog import (
    Attribute,
    Check,
    ForeignKey,
    Identity,
    Index,
    Member,
    Model,
    Relation,
    RelationKind,
    Routine,
    RoutineParameter,
    Schema,
    SequenceGenerator,
    UserType,
)
from ivm.catalog.access import PUBLIC_SCHEMA
from ivm.catalog.namespace import Namespace, SearchPath
from ivm.catalog.wording import Wording
from ivm.environment import Locale
from ivm.errors import unsupported
from ivm.identifiers import quoted, quoted_text
from ivm.sql.parsing.respelling import body_text, query_text
from ivm.views.view import scanned
from server.dump.steps import (
    Caveat,
    Speller,
    Step,
    hidden_options,
    interval,
    settings_of,
    under,
    with_options,
)


def create(member: Member, speller: Speller) -> Iterator[Step]:
    name = speller.name(member)
    match member:
        case UserType(type=type) if type.enum:
            yield f"CREATE TYPE {name} AS ENUM ({', '.join(map(quoted_text, type.enum.labels))})"
        case SequenceGenerator():
            if not member.identity:
                yield f"CREATE SEQUENCE {name} AS {speller.type(member.type)} {_sequence_options(member)}"
        case Routine(code=code) if code and code.name != member.name:
            yield from _renamed_function(member, code.name, speller)
        case Routine():
            path = _path(member.depends_on, speller) if member.standard_body else SearchPath()
            body = body_text(member, Namespace(speller.catalog, path))
            text = speller.definitions.function(replace(member, body=body, wording=Wording()))
            yield from under(_settings(Locale(), path, speller), text.rstrip())
        case Model():
            inputs, outputs = (_columns(each, speller) for each in (member.inputs, member.outputs))
            yield from hidden_options(f"model {name}", member.options)
            yield f"CREATE MODEL {name} INPUT ({inputs}) OUTPUT ({outputs}){with_options({}, member.options)}"
        case Relation(kind=RelationKind.TABLE):
            yield from _table(member, speller)
        case Relation():
            settings, query = stored_query(member, speller)
            columns = ", ".join(quoted(each.name) for each in member.attributes)
            head = f"CREATE {member.kind.upper()} {name}" + f" ({columns})" * bool(columns)
            options = with_options({"history": interval(member.history), **view_options(member)})
            for table in sorted(scanned(member.maintenance.query)) if member.maintenance else ():
                if (input := speller.catalog.relations[table]).retention is not None:
                    yield Caveat(f"a restored {name} will lack the rows that have left {speller.name(input)}")
            yield from under(settings, f"{head}{options} AS\n{query}")
            yield from constraints(member, speller)
        case _:
            raise unsupported(f"dumping {member.describe()}")


def _renamed_function(routine: Routine, first_name: str, speller: Speller) -> Iterator[str]:
    """Its body defines its first name, which another function of its schema may have by now."""
    aside = Schema(-1, "tidewell restore")
    apart, first = Speller(speller.catalog.edited({aside.id: aside})), replace(routine, schema=aside.id)
    yield f"CREATE SCHEMA {quoted(aside.name)}"
    yield apart.definitions.function(replace(first, name=first_name)).rstrip()
    yield f"ALTER FUNCTION {apart.name(first, first_name)} RENAME TO {quoted(routine.name)}"
    home = speller.catalog.schemas[routine.schema]
    yield f"ALTER FUNCTION {apart.name(first)} SET SCHEMA {quoted(home.name)}"
    yield f"DROP SCHEMA {quoted(aside.name)}"


def _columns(columns: Iterable[RoutineParameter], speller: Speller) -> str:
    return ", ".join(f"{quoted(each.name or '')} {speller.type(each.type)}" for each in columns)


def _sequence_options(sequence: SequenceGenerator) -> str:
    return (
        f"START {sequence.start} INCREMENT {sequence.increment} MINVALUE {sequence.minimum}"
        f" MAXVALUE {sequence.maximum} CACHE {sequence.cache}{' CYCLE' * sequence.cycle}"
    )


def _path(ids: Iterable[int], speller: Speller) -> SearchPath:
    """One on which these are found. A function's body goes by the path of whatever calls it."""
    catalog = speller.catalog
    members = (each for each in map(catalog.entries.get, ids) if isinstance(each, Member))
    schemas = {
        each.schema for each in members if each.schema in catalog.entries and not catalog.is_temporary(each)
    }
    others = sorted(schemas - {PUBLIC_SCHEMA}, key=lambda id: catalog.schemas[id].name)
    return SearchPath((*others, *[PUBLIC_SCHEMA] * (PUBLIC_SCHEMA in catalog.entries)))


def _settings(locale: Locale, path: SearchPath, speller: Speller) -> dict[str, str]:
    schemas = (speller.catalog.schemas[id] for id in path.listed if id in speller.catalog.schemas)
    return settings_of(locale, ", ".join(quoted(each.name) for each in schemas) or "public")


def stored_query(view: Relation, speller: Speller) -> tuple[dict[str, str], str]:
    """With the settings that it has to be read under."""
    path = _path((each.id for each in view.wording.named if each.visible), speller)
    text = query_text(view, Namespace(speller.catalog, path)) or ""
    return _settings(view.wording.locale, path, speller), text + "\n" * ("--" in text.rpartition("\n")[2])


def view_options(view: Relation) -> dict[str, str | None]:
    if (kept := view.maintenance) is None:
        return {}
    return {"state_ttl": interval(kept.ttl or None), "on_error": "skip" if kept.skip_errors else None}


def _table(table: Relation, speller: Speller) -> Iterator[Step]:
    """A connector's column is made under its name outside, and then given the one that it has here."""
    name, link = speller.name(table), table.link
    first = replace(
        table, attributes=tuple(replace(each, name=_first_name(each)) for each in table.attributes)
    )
    parts = [_column(first, at, speller) for at in range(len(table.attributes))]
    parts += (_constraint(first, index, speller) for index in table.indexes[:1] if index.constraint)
    locale = link.locale if link else Locale()
    for watermark in table.watermarks:
        locale = watermark.locale
        if watermark.expr:
            value = speller.definitions.deparser(first).text(watermark.expr)
            parts.append(f"WATERMARK FOR {quoted(first.attributes[watermark.column].name)} AS {value}")
    own = {
        "append_only": "true" if table.append_only else None,
        "retention": None if table.owner else interval(table.retention),
        "history": interval(table.history),
    }
    outside = link.options if link else ()
    yield from hidden_options(f"table {name}", outside)
    head = (
        f"CREATE {'TEMPORARY ' * bool(table.owner)}{'SOURCE' if link and link.read_only else 'TABLE'} {name}"
    )
    body = ",".join(f"\n    {each}" for each in parts)
    yield from under(settings_of(locale), f"{head} ({body}\n){with_options(own, outside)}")
    for was, now in zip(first.attributes, table.attributes, strict=True):
        if was.name != now.name:
            yield f"ALTER TABLE {name} RENAME {quoted(was.name)} TO {quoted(now.name)}"


def _only_differs_in_case(attribute: Attribute) -> bool:
    spelling = attribute.spelling or ""
    return spelling.isascii() and spelling.lower() == attribute.name and spelling.isidentifier()


def _first_name(attribute: Attribute) -> str:
    return attribute.name if _only_differs_in_case(attribute) else attribute.spelling or attribute.name


def _column(table: Relation, position: int, speller: Speller) -> str:
    column, name = table.attributes[position], quoted(table.attributes[position].name)
    if column.spelling and column.spelling != column.name:
        name = column.spelling if name == column.name else f"`{column.spelling}`"
    if any(each.column == position and each.expr is None for each in table.watermarks):
        return f"{name} AS PROCTIME()"
    value = column.default and speller.definitions.deparser(table).text(column.default)
    if column.computed and column.generated:
        return f"{name} AS ({value})"
    words = [name, speller.type(column.type)]
    if column.metadata:
        words.append(f"METADATA FROM {quoted_text(column.metadata)}{' VIRTUAL' * column.virtual}")
    if column.identity:
        sequence = next(each for each in speller.catalog.owned_sequences(table.id, position) if each.identity)
        options = f"SEQUENCE NAME {quoted(sequence.name)} {_sequence_options(sequence)}"
        words.append(f"GENERATED {'ALWAYS' if column.identity is Identity.ALWAYS else 'BY DEFAULT'}")
        words.append(f"AS IDENTITY ({options})")
    elif value:
        words.append(f"GENERATED ALWAYS AS ({value}) STORED" if column.generated else f"DEFAULT ({value})")
    return " ".join(words + ["NOT NULL"] * column.not_null)


def _constraint(table: Relation, part: Index | Check | ForeignKey, speller: Speller) -> str:
    return f"CONSTRAINT {quoted(part.name or '')} {speller.definitions.constraint(table, part)}"


def add_constraint(table: Relation, part: Index | Check | ForeignKey, speller: Speller) -> str:
    return f"ALTER TABLE {speller.name(table)} ADD {_constraint(table, part, speller)}"


def constraints(relation: Relation, speller: Speller) -> Iterator[str]:
    """And indexes. They are quicker to make once the rows are there, and a check may not hold for all."""
    for column in relation.attributes:
        if column.computed and column.generated and column.not_null:
            yield f"ALTER TABLE {speller.name(relation)} ALTER {quoted(column.name)} SET NOT NULL"
    for index in relation.all_indexes[1:]:
        if index.constraint:
            yield add_constraint(relation, index, speller)
        elif index.name:  # A source makes one of its own.
            statement = speller.definitions.index(relation, index)
            yield statement.replace("INDEX", "INDEX IF NOT EXISTS", 1) if relation.link else statement
    yield from (add_constraint(relation, check, speller) for check in relation.checks)


def comments(member: Member, speller: Speller) -> Iterator[str]:
    name = speller.signature(member)
    found = [(f"{noun(member)} {name}", member.comment)]
    if isinstance(member, Relation):
        found += ((f"COLUMN {name}.{quoted(each.name)}", each.comment) for each in member.attributes)
        found += ((f"INDEX {speller.name(member, x.name)}", x.comment) for x in member.all_indexes if x.name)
        keys = (each for each in speller.catalog.foreign_keys.values() if each.table == member.id)
        parts = {index.name: index.constraint_comment for index in member.indexes if index.name}
        parts |= {each.name: each.comment for each in member.checks} | {
            each.name: each.comment for each in keys
        }
        found += ((f"CONSTRAINT {quoted(part)} ON {name}", parts[part]) for part in sorted(parts))
    return (f"COMMENT ON {subject} IS {quoted_text(text)}" for subject, text in found if text is not None)


def noun(member: Member) -> str:
    return (
        member.kind.upper() if isinstance(member, Relation) else member.describe().partition(" ")[0].upper()
    )
