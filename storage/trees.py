"""Checks LMDB's own B-trees by reading the file, since LMDB would crash on a damaged page of them."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from storage.errors import Damaged
from storage.kernel.nodes import is_sound

_MOST_LEAVES = 8192  # More would delay a start. So many locate about 4 GB of pages.
_UNWRITTEN_PAGES = 16  # LMDB does not write the last pages of a commit if that has freed them again.
_TREE = struct.Struct("=6xH8xQ16xQ")
_META = struct.Struct(f"=40x{_TREE.size}s{_TREE.size}sQQ")  # Each of the first two pages.
_NODE = struct.Struct("=IHH")
_HOLDS_TREE = 2
_NO_ROOT = (1 << 64) - 1
_AFTER_ALL = b"\xff" * 512

Keys = tuple[bytes, bytes]  # From the first, and before the second.


class Survey(NamedTuple):
    end: int  # Of the pages in use, in bytes.
    lost: list[Keys]  # What the damaged parts of the `pages` tree held.
    is_sound: bool  # If not, it can still be read, but a write might spread the damage.


class _Tree(NamedTuple):
    depth: int
    leaves: int
    root: int


def survey(file: Path, page_size: int, *, whole: bool) -> Survey:
    """Raises Damaged if nothing could be read safely."""
    with file.open("rb", buffering=0) as opened:
        even, odd = (_META.unpack(os.pread(opened.fileno(), _META.size, at)) for at in (0, page_size))
        # LMDB takes the greater for the last commit, and would quietly go back to the one before.
        if (even[3] or odd[3]) and (even[3] % 2 or abs(even[3] - odd[3]) != 1):
            raise Damaged(f"the head of {file.name} is damaged")
        free, main, last_page, _ = even if even[3] >= odd[3] else odd
        size, end = file.stat().st_size, (last_page + 1) * page_size
        if end - size > _UNWRITTEN_PAGES * page_size:
            raise Damaged(f"{file.name} is cut short: it has {size} bytes of {end}")
        reader = _Reader(opened.fileno(), page_size, min(end, size) // page_size, whole)
        trees = reader.named_trees(_tree(main))
        if any(reader.damaged(tree) for name, tree in trees.items() if name != b"pages"):
            raise Damaged("the list of what it holds is damaged")
        lost = reader.damaged(trees[b"pages"]) if b"pages" in trees else []
        return Survey(end, lost, not lost and not reader.damaged(_tree(free), ordered=False))


def _tree(record: bytes) -> _Tree:
    return _Tree(*_TREE.unpack(record))


class _Reader(NamedTuple):
    descriptor: int
    page_size: int
    pages: int
    whole: bool

    def named_trees(self, main: _Tree) -> dict[bytes, _Tree]:
        if main.root == _NO_ROOT:
            return {}
        page = self._sound_page(main.root, True, _HOLDS_TREE, True)
        if page is None or any(
            (size, flags) != (_TREE.size, _HOLDS_TREE) for _, size, flags, _ in _nodes(page)
        ):
            raise Damaged("the list of what it holds is damaged")
        return {key: _tree(page[at : at + size]) for key, size, _, at in _nodes(page)}

    def damaged(self, tree: _Tree, *, ordered: bool = True) -> list[Keys]:
        found, seen = [], set()
        lowest = 1 if self.whole or tree.leaves <= _MOST_LEAVES or tree.depth == 1 else 2
        pending = [] if tree.root == _NO_ROOT else [(tree.root, tree.depth, b"", _AFTER_ALL)]
        while pending:
            number, level, low, high = pending.pop()
            if number in seen or (page := self._sound_page(number, level == 1, 0, ordered)) is None:
                found.append((low, high))
            elif level > lowest:
                children = [(size | flags << 32, key) for key, size, flags, _ in _nodes(page)]
                bounds = [low, *(key for _, key in children[1:]), high]
                for at, (child, _) in enumerate(children):
                    pending.append((child, level - 1, bounds[at], bounds[at + 1]))
            seen.add(number)
        return found

    def _sound_page(self, number: int, is_leaf: bool, flags: int, ordered: bool) -> bytes | None:
        if not 2 <= number < self.pages:
            return None
        page = os.pread(self.descriptor, self.page_size, number * self.page_size)
        return page if is_sound(page, number, is_leaf, self.pages, flags, ordered) else None


def _nodes(page: bytes) -> Iterator[tuple[bytes, int, int, int]]:
    """Each one's key, the size of its value, its flags, and where the value is."""
    words = memoryview(page).cast("H")
    for place in words[8 : words[6] // 2]:
        size, flags, key_size = _NODE.unpack_from(page, place)
        end = place + _NODE.size + key_size
        yield page[place + _NODE.size : end], size, flags, end
