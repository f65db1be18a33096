"""pg_node_tree values. One names a place in the catalog, and the expressions there are printed on demand."""

from collections.abc import Sequence
from enum import StrEnum

from ivm.catalog import Catalog, Check
from ivm.expr.nodes import Expr
from ivm.system.objects import objects_of


class Tree(StrEnum):
    DEFAULT = "default"
    CHECK = "check"
    KEYS = "keys"
    PREDICATE = "predicate"
    ARGUMENTS = "arguments"


def tree_text(kind: Tree, id: int, position: int = 0) -> str:
    return f"{{{kind} {id} {position}}}"


def expressions_at(catalog: Catalog, text: str) -> Sequence[Expr]:
    """None at all if the object has since been dropped."""
    kind, id, position = text.strip("{}").split()
    objects, oid = objects_of(catalog), int(id)
    found: Sequence[Expr | None] = ()
    if kind == Tree.CHECK and (constraint := objects.constraints.get(oid)):
        found = [constraint.part.condition] if isinstance(constraint.part, Check) else ()
    elif kind == Tree.ARGUMENTS and (routine := objects.routines.get(oid)):
        found = [each.default for each in routine.parameters]
    elif (holder := objects.classes.get(oid)) and holder.part:
        found = holder.part.exprs if kind == Tree.KEYS else [holder.part.predicate]
    elif holder:
        found = [each.default for each in holder.attributes[int(position) :][:1]]
    return [each for each in found if each is not None]
