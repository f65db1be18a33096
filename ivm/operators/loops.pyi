from collections.abc import Iterator, Sequence

from ivm.batches.zset import Ints, Vector, ZSet
from storage.kernel.rows import Rows
from storage.kinds import Kind

def add_weights(totals: Ints, groups: Ints, weights: Ints) -> None:
    """Adds each weight to its group's total, in place."""

def count_values(
    totals: Ints, groups: Ints, weights: Ints, columns: Sequence[Vector], kinds: Sequence[Kind]
) -> None:
    """As `add_weights`, for the rows in which no column is null."""

def new_counts(
    count: int,
    old: Vector,
    old_groups: Ints,
    groups: Ints,
    weights: Ints,
    columns: Sequence[Vector],
    kinds: Sequence[Kind],
) -> Ints:
    """As `count_values`, starting from the bigints that the old groups had."""

def keys_found(starts: Ints) -> Ints:
    """The places of the keys under which a lookup found rows."""

def products(left: Ints, right: Ints) -> Ints: ...
def count_copies(weights: Ints) -> int:
    """How many rows are inserted or retracted."""

def counted(tally: list[int], place: int, batch: ZSet) -> ZSet:
    """Adds its copies to the tally."""

def has_zero(numbers: Ints) -> bool: ...
def pair_up(groups: Ints, first_key: int, starts: Ints, limit: int) -> Iterator[tuple[Ints, Ints]]:
    """Each row's index beside each index found under its key, at most `limit` pairs at a time.

    Key `first_key + i` has the indices from starts[i] up to starts[i + 1].
    """

def first_values(rows: Rows, groups: Ints, count: int) -> Ints:
    """The index of each group's least row (the last of equals), or -1 if it has none."""

def add_scaled(
    vector: Vector,
    kind: Kind,
    weights: Ints,
    groups: Ints,
    old_totals: Vector,
    total_kind: Kind,
    old_groups: Ints,
    counts: Ints,
    as_list: bool,
) -> Vector | None:
    """Each group's old total plus its weighted values; null if that and its count are both zero.

    None if any group's scales differ, or its total does not fit 64 bits.
    """

def exact_total(stored: bytes) -> tuple[int, int] | float: ...
def add_floats(
    vector: Vector,
    weights: Ints,
    groups: Ints,
    old_sums: Vector,
    old_groups: Ints,
    count: int,
    as_lists: bool,
    of_sums: bool = False,
) -> tuple[Vector, Vector, list[int]]:
    """Each group's sum as a double and in its exact form, and the groups whose sum overflows a double.

    With `of_sums`, the values are themselves in the exact form.
    """
