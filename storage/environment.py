"""The LMDB environment: opening it, and telling why it failed."""

from __future__ import annotations

import errno
import os
import resource
import shutil
import struct
from pathlib import Path
from typing import IO, Any

import lmdb

from storage.errors import Damaged
from storage.space import allocate

DATA_FILE = "data.mdb"
PAGE_HEADER = 16
_DATABASES = (b"listings", b"extents", b"pages")
_MAP_SIZES = (1 << 40, 1 << 36, 1 << 32)  # Address space only. It cannot be changed under readers.
_LOCK_FILE_BYTES = 64 << 10
_UNWRITTEN_PAGES = 16  # LMDB does not write the last pages of a commit if that has freed them again.
_COMMIT_NUMBER = struct.Struct("=144xQ")  # In each of the first two pages.


class Environment:
    """It and the directory's lock are given up when the last reference goes."""

    def __init__(self, directory: Path, lock: IO[str], *, read_only: bool) -> None:
        self._file = directory / DATA_FILE
        self._lock = lock
        self.lmdb: Any = None
        if not read_only:  # LMDB maps it, and touching a hole in it on a full disk would kill the process.
            allocate(directory / "lock.mdb", 0, _LOCK_FILE_BYTES)
        self.lmdb = _open(directory, read_only)
        self.page_size: int = self.lmdb.stat()["psize"]
        self._check_file(read_only)
        if self.lmdb.info()["last_txnid"] == 0:
            with self.lmdb.begin(write=True) as txn:
                for name in _DATABASES:
                    self.lmdb.open_db(name, txn)
        self.listings, self.extents, self.pages = (
            self.lmdb.open_db(name, create=False) for name in _DATABASES
        )

    def __del__(self) -> None:
        if self.lmdb is not None:
            self.lmdb.close()
        self._lock.close()

    def used(self, txn: Any) -> int:
        """The bytes of the file that are not free."""
        stats = (txn.stat(each) for each in (self.listings, self.extents, self.pages))
        pages: int = sum(each["branch_pages"] + each["leaf_pages"] + each["overflow_pages"] for each in stats)
        return pages * self.page_size

    def is_full(self, error: Exception) -> bool:
        if isinstance(error, lmdb.MapFullError | lmdb.DiskError):
            return True
        if any(os.strerror(code) in str(error) for code in (errno.EFBIG, errno.EDQUOT)):
            return True
        # LMDB reports a write that only partly fitted as an I/O error.
        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        return shutil.disk_usage(self._file).free < 1 << 20 or 0 <= limit <= self._file.stat().st_size

    def _check_file(self, read_only: bool) -> None:
        with self._file.open("rb") as file:
            heads = file.read(2 * self.page_size).ljust(2 * self.page_size, b"\0")
        even, odd = (_COMMIT_NUMBER.unpack_from(heads, at)[0] for at in (0, self.page_size))
        # LMDB takes the greater for the last commit, and would quietly go back to the one before.
        if (even or odd) and (even % 2 or abs(even - odd) != 1):
            raise Damaged(f"the head of {DATA_FILE} is damaged")
        size, end = self._file.stat().st_size, (self.lmdb.info()["last_pgno"] + 1) * self.page_size
        if end - size > (0 if read_only else _UNWRITTEN_PAGES * self.page_size):
            raise Damaged(f"{DATA_FILE} is cut short: it has {size} bytes of {end}")
        if not read_only:  # A copy may have holes where the reserve was.
            allocate(self._file, min(size, end), max(size, end))


def _open(directory: Path, read_only: bool) -> lmdb.Environment:
    options: dict[str, Any] = {"max_dbs": 3, "max_readers": 512, "mode": 0o600, "meminit": False}
    options |= {"readonly": read_only, "lock": not read_only}
    options["lib_version"] = 0  # LMDB 1.0 has another page header.
    for size in _MAP_SIZES[:-1]:
        try:
            return lmdb.Environment(str(directory), size, **options)
        except lmdb.MemoryError:
            continue
    return lmdb.Environment(str(directory), _MAP_SIZES[-1], **options)
