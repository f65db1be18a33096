"""The LMDB environment: opening it, and telling why it failed."""

from __future__ import annotations

import errno
import os
import resource
import shutil
from pathlib import Path
from typing import IO, Any

import lmdb

from storage.space import allocate
from storage.trees import survey

DATA_FILE = "data.mdb"
PAGE_HEADER = 16
_DATABASES = (b"listings", b"extents", b"pages")
_MAP_SIZES = (1 << 40, 1 << 36, 1 << 32)  # Address space only. It cannot be changed under readers.
_LOCK_FILE_BYTES = 64 << 10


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
        self.survey = survey(self._file, self.page_size, whole=read_only)
        if not read_only:  # A copy may have holes where the reserve was.
            allocate(self._file, *sorted((self._file.stat().st_size, self.survey.end)))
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
