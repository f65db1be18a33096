"""The data directory: its lock and its format version."""

import fcntl
import os
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import IO

from storage.errors import StoreError

FORMAT_VERSION = 1
UNFINISHED = "unfinished"  # In place of the version, while a backup is being written.


class Use(Enum):
    SERVE = auto()
    READ = auto()  # No file is made or changed.
    FILL = auto()  # With a backup.


def claim(directory: Path, use: Use) -> IO[str]:
    """Makes or checks the directory. It is ours until the returned file is closed, or the process dies."""
    lock_file, lock = directory / "server.lock", None
    try:
        if use is not Use.READ:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = open(os.open(lock_file, os.O_RDWR | os.O_CREAT, 0o666), "r+")  # noqa: SIM115
        elif (directory / "format").exists():
            lock = (lock_file if lock_file.exists() else directory / "format").open()
        else:
            raise StoreError(f'"{directory}" is not a data directory')
        _lock(directory, lock, use)
        if use is not Use.FILL:
            _check_format(directory)
    except BaseException as error:
        if lock is not None:
            lock.close()
        if isinstance(error, OSError):
            raise StoreError(f'cannot use data directory "{directory}": {error.strerror}') from error
        raise
    return lock


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_format(directory: Path) -> None:
    draft = directory / "format.new"
    draft.write_text(f"{FORMAT_VERSION}\n")
    sync(draft)
    draft.rename(directory / "format")
    sync(directory)


def _lock(directory: Path, lock: IO[str], use: Use) -> None:
    # LMDB itself would let a second process in.
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StoreError(
            f'data directory "{directory}" is in use by another server (process {lock.read().strip()})'
        ) from None
    if use is not Use.READ:
        with suppress(OSError):  # The number is only for that message, and the disk may be full.
            os.ftruncate(lock.fileno(), os.pwrite(lock.fileno(), b"%d\n" % os.getpid(), 0))


def _check_format(directory: Path) -> None:
    marker = directory / "format"
    if not marker.exists():
        if (directory / "data.mdb").exists():
            raise StoreError(f'data directory "{directory}" holds data but has no format version')
        write_format(directory)
    found = marker.read_text(errors="replace").strip()
    if found == UNFINISHED:
        raise StoreError(f'data directory "{directory}" is a backup that was not finished')
    if found != str(FORMAT_VERSION):
        raise StoreError(
            f'data directory "{directory}" has format version {found[:20]}, '
            f"and this server only knows version {FORMAT_VERSION}"
        )
