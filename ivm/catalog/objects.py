"""The entries that are not relations: foreign keys, sequences, privileges, functions, types, consumers."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from enum import StrEnum

from msgspec import Struct

from ivm.catalog.access import Access, Acl
from ivm.catalog.base import BaseEntry, Commented, Member
from ivm.catalog.relations import Relation
from ivm.catalog.wording import Wording
from ivm.expr.nodes import Expr
from ivm.python.code import Code, Shape
from ivm.types import SqlType, describe, record_of


class Action(StrEnum):
    """What a foreign key does when its parent's key goes. The letters are pg_constraint's."""

    NO_ACTION = "a"
    RESTRICT = "r"
    CASCADE = "c"
    SET_NULL = "n"
    SET_DEFAULT = "d"


class ForeignKey(Commented, frozen=True):
    table: int
    columns: tuple[int, ...]  # Positions.
    parent: int
    parent_columns: tuple[int, ...]
    parent_index: int  # A unique one on just those columns, in any order.
    on_delete: Action = Action.NO_ACTION
    on_update: Action = Action.NO_ACTION
    cleared: tuple[int, ...] = ()  # The columns that ON DELETE SET lists, if it does.
    match_full: bool = False
    deferrable: bool = False
    deferred: bool = False  # Initially.
    validated: bool = True

    def describe(self) -> str:
        return f"constraint {self.name}"

    def needs(self) -> Iterable[int]:
        return self.table, self.parent

    def part_of(self) -> int:
        return self.table

    def mentions(self, table: int, position: int) -> bool:
        sides = (self.table, self.columns), (self.parent, self.parent_columns)
        return any(id == table and position in columns for id, columns in sides)


class SequenceGenerator(Member, frozen=True):
    """Where it has got to is not transactional, and so is kept outside the catalog."""

    type: SqlType
    start: int
    increment: int
    minimum: int
    maximum: int
    counter: int  # Names that place. A restart takes a new one, so that a rollback finds the old,
    first: int  # and this is the first value that it gives.
    cycle: bool = False
    cache: int = 1
    table: int | None = None  # OWNED BY,
    column: int | None = None  # as a position.
    identity: bool = False

    def describe(self) -> str:
        return f"sequence {self.name}"

    def part_of(self) -> int | None:
        return self.table


class Privileges(BaseEntry, frozen=True):
    access: Access

    def describe(self) -> str:
        return "roles and privileges"


class FirstAcl(BaseEntry, frozen=True):
    """An object's owner and grants until `Privileges` has them, so that creating one need not lock that."""

    subject: int
    acl: Acl

    def describe(self) -> str:
        return "an object's privileges"

    def part_of(self) -> int:
        return self.subject


class RoutineParameter(Struct, frozen=True, omit_defaults=True):
    name: str | None
    type: SqlType
    default: Expr | None = None
    table: bool = False  # Its type is then record.
    retractions: bool = False  # TABLE WITH RETRACTIONS


class Routine(Member, frozen=True):
    """A user's function. In LANGUAGE sql, each call binds its body anew, and is replaced by it."""

    parameters: tuple[RoutineParameter, ...]
    result: SqlType  # With several outputs, the record of them.
    body: str
    standard_body: bool = False  # It begins with RETURN or BEGIN ATOMIC, and was not given as a string.
    outputs: tuple[RoutineParameter, ...] = ()  # OUT parameters, or the columns of RETURNS TABLE.
    returns_set: bool = False
    variadic: bool = False
    strict: bool = False
    volatility: str = "volatile"  # As declared.
    code: Code | None = None  # In LANGUAGE python.
    depends_on: tuple[int, ...] = ()
    wording: Wording = Wording()  # Of a standard body. One in a string goes by the names of the day.

    @property
    def is_aggregate(self) -> bool:
        return self.code is not None and self.code.shape in (Shape.AGGREGATE, Shape.RETRACTING_AGGREGATE)

    @property
    def takes_tables(self) -> bool:
        return any(each.table for each in self.parameters)

    def describe(self) -> str:
        return f"function {self.name}({','.join(describe(each.type) for each in self.parameters)})"

    def names(self) -> Iterator[Hashable]:
        yield "function", self.schema, self.name, tuple(each.type.oid for each in self.parameters)

    def needs(self) -> Iterable[int]:
        return self.schema, *self.depends_on


class Model(Member, frozen=True):
    """What ML_PREDICT calls. Plans hold only its id and its columns' types, so its options can change."""

    inputs: tuple[RoutineParameter, ...]
    outputs: tuple[RoutineParameter, ...]
    options: tuple[tuple[str, str], ...]
    depends_on: tuple[int, ...] = ()

    @property
    def result(self) -> SqlType:
        """With several outputs, the record of them."""
        if len(self.outputs) == 1:
            return self.outputs[0].type
        return record_of((each.name or "", each.type) for each in self.outputs)

    def describe(self) -> str:
        return f"model {self.name}"

    def names(self) -> Iterator[Hashable]:
        yield "model", self.schema, self.name

    def needs(self) -> Iterable[int]:
        return self.schema, *self.depends_on


class UserType(Member, frozen=True):
    """An enum. Its id is its OID."""

    type: SqlType

    def describe(self) -> str:
        return f"type {self.name}"

    def names(self) -> Iterator[Hashable]:
        yield "type", self.schema, self.name


class Subscription(BaseEntry, frozen=True):
    """A named place in a relation's changelog. The place itself moves too often to be kept here."""

    relation: int
    max_lag: int  # Microseconds.

    def describe(self) -> str:
        return f"subscription {self.name}"

    def names(self) -> Iterator[Hashable]:
        yield "subscription", self.name

    def needs(self) -> Iterable[int]:
        return (self.relation,)


class Job(Subscription, frozen=True):
    """It carries the changes of its hidden view, `relation`, into a table. The view stores no rows."""

    target: int
    depends_on: tuple[int, ...]
    sql: str
    delivered: int  # The trace that says how far it has got, if the target has no connector.
    ordered: bool = False  # The view's first column only puts a tick's rows in their order of arrival.
    named: bool = False  # Otherwise it has its target's name, and goes with it.
    once: bool = False  # It carries one statement's rows, and is then dropped.
    stopped: bool = False

    def describe(self) -> str:
        return f"job {self.name}"

    def names(self) -> Iterator[Hashable]:
        if not self.once:
            yield "job", self.name

    def needs(self) -> Iterable[int]:
        return self.depends_on

    def part_of(self) -> int | None:
        return None if self.named else self.target

    def traces(self) -> Iterable[int]:
        return (self.delivered,)


class Leftover(BaseEntry, frozen=True):
    """A source that was dropped, until what it kept on the other side has been removed."""

    table: Relation
    dropped: int  # Microseconds since 1970.

    def describe(self) -> str:
        return f"the clean-up after {self.name}"
