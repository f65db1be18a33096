"""The data directory: its lock and its format version."""

import fcntl
import os
from pathlib import Path
from typing import IO

FORMAT_VERSION = 1


class StoreError(Exception):
    """The directory cannot be used, or a write to it failed."""


def claim(directory: Path) -> IO[str]:
    """Makes or checks the directory. It is ours until the returned file is closed, or the process dies."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / "server.lock").open("a+")
    except OSError as error:
        raise StoreError(f'cannot use data directory "{directory}": {error.strerror}') from error
    try:
        _lock(directory, lock)
        _check_format(directory)
    except BaseException:
        lock.close()
        raise
    return lock


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _lock(directory: Path, lock: IO[str]) -> None:
    # LMDB itself would let a second process in.
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.seek(0)
        raise StoreError(
            f'data directory "{directory}" is in use by another server (process {lock.read().strip()})'
        ) from None
    lock.truncate(0)
    print(os.getpid(), file=lock, flush=True)


def _check_format(directory: Path) -> None:
    marker = directory / "format"
    if not marker.exists():
        if (directory / "data.mdb").exists():
            raise StoreError(f'data directory "{directory}" holds data but has no format version')
        draft = directory / "format.new"
        draft.write_text(f"{FORMAT_VERSION}\n")
        sync(draft)
        draft.rename(marker)
        sync(directory)
    found = marker.read_text(errors="replace").strip()
    if found != str(FORMAT_VERSION):
        raise StoreError(
            f'data directory "{directory}" has format version {found[:20]}, '
            f"and this server only knows version {FORMAT_VERSION}"
        )
