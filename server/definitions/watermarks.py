"""Giving a new table its watermarks."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from ivm.catalog import Relation, Watermark
from ivm.environment import Locale
from ivm.expr.nodes import Expr


def with_watermarks(
    table: Relation, declared: Mapping[int, Expr | None], new_id: Callable[[], int], locale: Locale
) -> Relation:
    """By column position. A table with no key becomes append-only, unless it has only a clock."""
    if not declared:
        return table
    append_only = table.append_only or (table.numbered and any(declared.values()))
    return replace(
        table,
        append_only=append_only,
        watermarks=tuple(
            Watermark(column, expr, new_id(), locale, supplied=bool(expr and table.link))
            for column, expr in declared.items()
        ),
        stragglers=new_id() if append_only else None,
        versions=None if append_only else new_id(),
    )
