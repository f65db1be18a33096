"""The rows of system relations, as Arrow columns. They are computed when first read, and then kept."""

from collections.abc import Iterable

from ivm.batches.layout import kinds_of
from ivm.batches.zset import Vector, ZSet, as_array, repeat
from ivm.catalog import Catalog, Relation
from ivm.expr.evaluate_arrays import physical_values
from ivm.expr.nodes import Const
from ivm.system.objects import Objects, objects_of, system_objects
from ivm.system.rows import classes, database, dependencies, types
from ivm.system.rows.source import SOURCES, Row

__all__ = ["Row", "as_batch", "batch_of", "classes", "database", "dependencies", "types"]


def as_batch(relation: Relation, rows: Iterable[Row]) -> ZSet:
    listed, kinds = list(rows), kinds_of([each.type for each in relation.attributes])
    given, columns = set[str]().union(*listed), list[Vector]()
    for attribute, kind in zip(relation.attributes, kinds, strict=True):
        name, default = attribute.name, attribute.default
        assert isinstance(default, Const)
        if name in given:
            value = default.value
            column = physical_values([row.get(name, value) for row in listed], attribute.type)
        else:
            column = repeat(default.physical, len(listed), kind)
        columns.append(as_array(column, kind))
        given.discard(name)
    assert not given, given
    return ZSet.of(columns, kinds, len(listed))


def _part(relation: Relation, objects: Objects) -> ZSet:
    if relation.id not in objects.batches:
        source = SOURCES.get(relation.name)
        objects.batches[relation.id] = as_batch(relation, source.produce(objects) if source else ())
    return objects.batches[relation.id]


def batch_of(relation: Relation, catalog: Catalog) -> ZSet:
    own, source = _part(relation, objects_of(catalog)), SOURCES.get(relation.name)
    return ZSet.concat([_part(relation, system_objects()), own]) if source and source.with_system else own
