"""One SELECT. A step of the Table API goes into it where that keeps its meaning, and otherwise around it."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from tidewell.api.expressions import Expr, reference
from tidewell.api.text import ColumnRef, Sql, listed, quoted

Named = TypeVar("Named")


@dataclass(frozen=True)
class Query:
    source: Sql  # What follows FROM,
    aliases: tuple[str, ...]  # and the names that are taken there.
    outputs: Mapping[str, Sql]
    # The output that each column of the tables that it was made from has become. None if two have.
    lineage: Mapping[ColumnRef, str | None] = field(default_factory=dict)
    relation: str | None = None  # Its name, if this is all of a table or view.
    where: tuple[Sql, ...] = ()
    group_keys: int = 0  # So many of the first outputs.
    order: tuple[Sql, ...] = ()
    ending: str = ""  # LIMIT and OFFSET.
    distinct: bool = False
    computes: bool = False  # An output is more than a column of the source.
    owner: object = field(default_factory=object)

    @staticmethod
    def of(source: Sql | str, alias: str, columns: Iterable[str]) -> Query:
        """All the columns of one thing in FROM."""
        outputs = unique((name, Sql(quoted(alias, name))) for name in columns)
        named = source == quoted(alias)
        return Query(Sql(source, "" if named else f" AS {quoted(alias)}"), (alias,), outputs)

    @property
    def sql(self) -> Sql:
        outputs = (
            sql if _is_called(sql, name) else Sql(sql, f" AS {quoted(name)}")
            for name, sql in self.outputs.items()
        )
        clauses = {
            "SELECT " + "DISTINCT " * self.distinct: listed(outputs),
            "\nFROM ": self.source,
            "\nWHERE ": listed(self.where, " AND "),
            "\nGROUP BY ": listed(map(str, range(1, self.group_keys + 1))),
            "\nORDER BY ": listed(self.order),
        }
        return Sql(*(Sql(word, sql) for word, sql in clauses.items() if sql.parts), self.ending)

    @property
    def as_item(self) -> Sql | str:
        """In FROM, before an alias."""
        return self.relation or Sql("(", self.sql, ")")

    @property
    def as_argument(self) -> Sql:
        return Sql("TABLE ", self.as_item)

    @property
    def is_plain(self) -> bool:
        """It only chooses and sorts rows and columns of its source, so further clauses can read those."""
        return not (self.computes or self.distinct or self.ending)

    def plain(self, *, unordered: bool = False) -> Query:
        return self if self.is_plain and not (unordered and self.order) else self.nested("t")

    def nested(self, alias: str) -> Query:
        return replace(Query.of(self.as_item, alias, self.outputs), lineage=self.lineage, owner=self.owner)

    def known(self) -> dict[ColumnRef, str | None]:
        return {**self.lineage, **{ColumnRef(name, self.owner): name for name in self.outputs}}

    def followed_by(self, step: Query, kept: Mapping[str, str] | None = None) -> Query:
        """`kept` has the columns that pass through, with their new names. By default all do."""
        lineage = self.known()
        if kept is not None:
            lineage = {ref: name and kept[name] for ref, name in lineage.items() if not name or name in kept}
        return replace(step, lineage=lineage, relation=None, owner=object())

    def name_of(self, ref: ColumnRef) -> str:
        if ref.owner is None or ref.owner is self.owner:
            if ref.name not in self.outputs:
                raise LookupError(self.no_column(ref.name))
        elif ref not in self.lineage:
            raise LookupError(f'this table does not have the column "{ref.name}" of that other table')
        if (name := self.lineage.get(ref, ref.name)) is None:
            raise LookupError(
                f'both sides of the join have the column "{ref.name}" of one table. '
                "Take it from the very table that was joined, or call db.table() once for each side."
            )
        return name

    def no_column(self, name: str) -> str:
        close = difflib.get_close_matches(str(name), self.outputs, n=1)
        advice = f'Perhaps you meant "{close[0]}".' if close else f"There are: {', '.join(self.outputs)}."
        return f'there is no column "{name}". {advice}'

    def resolved(self, sql: Sql) -> Sql:
        return sql.resolved(lambda ref: self.outputs[self.name_of(ref)])

    def projected(self, exprs: Mapping[str, Expr], group_keys: int | None = None) -> Query:
        query = self.plain(unordered=group_keys is not None)
        refs = {name: ref for name, expr in exprs.items() if (ref := reference(expr))}
        step = replace(
            query,
            outputs={name: query.resolved(expr._sql) for name, expr in exprs.items()},
            group_keys=group_keys or 0,
            computes=group_keys is not None or len(refs) < len(exprs),
        )
        return query.followed_by(step, {query.name_of(ref): name for name, ref in reversed(refs.items())})


def _is_called(sql: Sql, name: str) -> bool:
    first = sql.parts[0]
    return len(sql.parts) == 1 and isinstance(first, str) and first.endswith(f'".{quoted(name)}')


def unique(pairs: Iterable[tuple[str, Named]]) -> dict[str, Named]:
    found: dict[str, Named] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f'two columns would be called "{name}": give one another name')
        found[name] = value
    if not found:
        raise ValueError("a table needs at least one column")
    return found
