"""Where a table's files are: a file, a directory or a pattern, here or in an object store."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from pyarrow import fs

MOST_FILES = 100_000

_WILDCARD = re.compile(r"[*?\[]")


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """A pattern that matches a directory matches all that is under it."""
    reached = {0}
    for step in pattern:
        if step == "**":
            reached = set(range(min(reached, default=len(parts) + 1), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], step)}
    return bool(reached)


class Location:
    def __init__(self, path: str) -> None:
        if "://" in path and not path.startswith("file://"):
            self.system, self.path = fs.FileSystem.from_uri(path)
        else:
            self.system, self.path = fs.LocalFileSystem(), os.path.abspath(path.removeprefix("file://"))
        self.path = self.path.rstrip("/") or "/"

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    def files(self) -> list[fs.FileInfo]:
        """By name, and without those under a name that starts with a point or an underscore."""
        base, pattern = self.path, list[str]()
        found = self.system.get_file_info(base)
        if found.is_file:
            return [found]
        if found.type == fs.FileType.NotFound and (wildcard := _WILDCARD.search(base)):
            cut = base.rfind("/", 0, wildcard.start())
            base, pattern = base[:cut] or "/", base[cut + 1 :].split("/")
            found = self.system.get_file_info(base)
        if found.type == fs.FileType.NotFound:
            raise FileNotFoundError(f'"{base}" does not exist')
        files = [
            each
            for each in self.system.get_file_info(fs.FileSelector(base, recursive=True))
            if each.is_file
            and not any(part[0] in "._" for part in each.path[len(base) :].strip("/").split("/"))
            and _matches(each.path[len(base) :].strip("/").split("/"), pattern)
        ]
        if len(files) > MOST_FILES:
            raise OSError(f'"{self.path}" has more than {MOST_FILES} files')
        return sorted(files, key=lambda each: each.path)
