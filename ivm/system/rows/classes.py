"""Relations, and their columns, indexes and constraints."""

from collections.abc import Iterable, Iterator
from itertools import count

from ivm.catalog import FIRST_ID, Attribute, Check, ForeignKey, Index, Relation
from ivm.catalog.access import ObjectKind
from ivm.environment import Locale
from ivm.expr.nodes import Column, walk
from ivm.secrets import shown_value
from ivm.system.acls import ownership
from ivm.system.objects import Derived, Objects
from ivm.system.rows.source import Row, rows_of
from ivm.system.rows.types import operator_class, traits
from ivm.system.trees import Tree, tree_text
from ivm.types import INTERVAL, Interval, definition
from ivm.types.arrays import Array

_HEAP, _BTREE = 2, 403  # Access methods. Clients know tables and ordered indexes by these.
_METHODS = {"r": _HEAP, "m": _HEAP, "i": _BTREE}


def _numbers(positions: Iterable[int]) -> Array:
    return Array.of(position + 1 for position in positions)


def _options(relation: Relation) -> Array | None:
    options = ["append_only=true"] * (relation.append_only and not relation.maintenance)
    ttl = (relation.maintenance.ttl or None) if relation.maintenance else None
    for name, length in (
        ("retention", relation.retention),
        ("history", relation.history),
        ("state_ttl", ttl),
    ):
        if length is not None:
            options.append(f"{name}={definition(INTERVAL).format(Interval(0, 0, length), Locale())}")
    if relation.link is not None:
        options += (f"{name}={shown_value(name, value)}" for name, value in relation.link.options)
    if relation.maintenance and relation.maintenance.skip_errors:
        options.append("on_error=skip")
    return Array.of(options) if options else None


@rows_of("pg_class", with_system=True)
def pg_class(objects: Objects) -> Iterator[Row]:
    catalog = objects.catalog
    # psql only looks for foreign keys on a table that has triggers, which is how PostgreSQL enforces them.
    linked = {id for key in catalog.foreign_keys.values() for id in (key.table, key.parent)}
    for id, each in objects.classes.items():
        member, kind = each.member, each.kind
        relation = member if isinstance(member, Relation) and not each.part else None
        owner, acl = ownership(
            catalog.access, ObjectKind.SEQUENCE if kind == "S" else ObjectKind.TABLE, member.id
        )
        yield {
            "oid": id,
            "relname": each.name,
            "relnamespace": member.schema,
            "reltype": Derived.ROW_TYPE + id if relation else 0,
            "relowner": owner,
            "relam": _METHODS.get(kind, 0),
            "relfilenode": 0 if kind == "v" else id,
            "relhasindex": bool(relation and any(index.name for index in relation.all_indexes)),
            "relpersistence": "t" if catalog.is_temporary(member) else "p",
            "relkind": kind,
            "relnatts": len(each.attributes),
            "relchecks": len(relation.checks) if relation else 0,
            "relhasrules": kind in "vm",
            "relhastriggers": id in linked,
            "relreplident": "d" if kind in "rm" and id >= FIRST_ID else "n",
            "relacl": None if each.part else acl,
            "reloptions": relation and _options(relation),
        }


def _has_default(relation: int, attribute: Attribute) -> bool:
    return relation >= FIRST_ID and attribute.default is not None and attribute.identity is None


@rows_of("pg_attribute", with_system=True)
def pg_attribute(objects: Objects) -> Iterator[Row]:
    for id, each in objects.classes.items():
        for number, attribute in enumerate(each.attributes, 1):
            type, own = attribute.type, traits(attribute.type)
            yield {
                "attrelid": id,
                "attname": attribute.name,
                "atttypid": type.oid,
                "attlen": own.length,
                "attnum": number,
                "attndims": int(each.kind == "r" and definition(type).element is not None),
                "atttypmod": type.typmod,
                "attbyval": own.by_value,
                "attalign": own.alignment,
                "attstorage": own.storage,
                "attnotnull": attribute.not_null,
                "atthasdef": _has_default(id, attribute),
                "attidentity": str(attribute.identity or ""),
                "attgenerated": "s" * attribute.generated,
                "attcollation": own.collation,
            }


@rows_of("pg_attrdef")
def pg_attrdef(objects: Objects) -> Iterator[Row]:
    oids = count(Derived.COUNTED)
    for id, relation in objects.catalog.listed.items():
        for at, attribute in enumerate(relation.attributes):
            if _has_default(id, attribute):
                yield {
                    "oid": next(oids),
                    "adrelid": id,
                    "adnum": at + 1,
                    "adbin": tree_text(Tree.DEFAULT, id, at),
                }


@rows_of("pg_index")
def pg_index(objects: Objects) -> Iterator[Row]:
    for id, each in objects.classes.items():
        if index := each.part:
            positions = (*(key.position for key in index.keys), *index.included)
            types = [attribute.type for attribute in each.attributes[: len(index.keys)]]
            yield {
                "indexrelid": id,
                "indrelid": each.member.id,
                "indnatts": len(positions),
                "indnkeyatts": len(index.keys),
                "indisunique": index.unique,
                "indnullsnotdistinct": index.nulls_equal,
                "indisprimary": index.constraint == "PRIMARY KEY",
                "indkey": Array.of((max(position + 1, 0) for position in positions), lower=0),
                "indcollation": Array.of((traits(type).collation for type in types), lower=0),
                "indclass": Array.of(map(operator_class, types), lower=0),
                "indoption": Array.of((key.descending + 2 * key.nulls_first for key in index.keys), lower=0),
                "indexprs": tree_text(Tree.KEYS, id) if index.exprs else None,
                "indpred": index.predicate and tree_text(Tree.PREDICATE, id),
            }


def constrained(part: Index | Check | ForeignKey) -> list[int]:
    """The positions of a constraint's columns."""
    if isinstance(part, Check):
        written = reversed(list(walk(part.condition)))
        return list(dict.fromkeys(node.id for node in written if isinstance(node, Column)))
    return [key.position for key in part.keys] if isinstance(part, Index) else list(part.columns)


def _particulars(part: Index | Check | ForeignKey) -> Row:
    if isinstance(part, Index):
        return {"contype": "u" if part.constraint == "UNIQUE" else "p", "conindid": part.id}
    if isinstance(part, Check):
        condition = tree_text(Tree.CHECK, part.id)
        return {"contype": "c", "convalidated": part.validated, "connoinherit": False, "conbin": condition}
    return {
        "contype": "f",
        "condeferrable": part.deferrable,
        "condeferred": part.deferred,
        "convalidated": part.validated,
        "conindid": part.parent_index,
        "confrelid": part.parent,
        "confupdtype": str(part.on_update),
        "confdeltype": str(part.on_delete),
        "confmatchtype": "f" if part.match_full else "s",
        "confkey": _numbers(part.parent_columns),
        "confdelsetcols": _numbers(part.cleared) if part.cleared else None,
    }


@rows_of("pg_constraint")
def pg_constraint(objects: Objects) -> Iterator[Row]:
    for oid, (table, part) in objects.constraints.items():
        positions = constrained(part)
        yield {
            "oid": oid,
            "conname": part.name,
            "connamespace": table.schema,
            "conrelid": table.id,
            "conkey": _numbers(positions) if positions else None,
            **_particulars(part),
        }


@rows_of("pg_sequence")
def pg_sequence(objects: Objects) -> Iterator[Row]:
    for id, sequence in objects.catalog.sequences.items():
        yield {
            "seqrelid": id,
            "seqtypid": sequence.type.oid,
            "seqstart": sequence.start,
            "seqincrement": sequence.increment,
            "seqmax": sequence.maximum,
            "seqmin": sequence.minimum,
            "seqcache": sequence.cache,
            "seqcycle": sequence.cycle,
        }


@rows_of("pg_rewrite")
def pg_rewrite(objects: Objects) -> Iterator[Row]:
    for id, relation in objects.catalog.listed.items():
        if relation.query is not None:
            yield {"oid": Derived.RULE + id, "ev_class": id}


@rows_of("pg_am")
def pg_am(objects: Objects) -> Iterator[Row]:
    yield {"oid": _HEAP, "amname": "heap", "amtype": "t"}
    yield {"oid": _BTREE, "amname": "btree", "amtype": "i"}
