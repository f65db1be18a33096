"""Copies one commit of a store into a new directory. Only live rows are copied, and each page is checked."""

import errno
import shutil
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from storage.directory import UNFINISHED, Use, sync, write_format
from storage.errors import DiskFull, StoreError
from storage.kernel.segment import Run, Segment
from storage.store import Store
from storage.trace import Sizes, Trace


def back_up(store: Store, target: Path, folders: Sequence[Path], proceed: Callable[[], None]) -> None:
    """`folders` go along as they are, and `proceed` may raise to give up. A failure leaves no file behind.

    Raises FileExistsError unless the target is missing or empty.
    """
    is_new = not target.exists()
    if not is_new and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(target)
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker = (target / "format").open("x")  # Of two backups to one place, only one gets this far.
    try:
        with marker:
            print(UNFINISHED, file=marker)
        sync(target / "format")
        with closing(Store(target, use=Use.FILL)) as copy:
            _copy_commit(store, copy, proceed)
        for folder in filter(Path.is_dir, folders):
            shutil.copytree(folder, target / folder.name)
            for path in (target / folder.name, *(target / folder.name).rglob("*")):
                sync(path)
        write_format(target)
        sync(target.parent)
    except BaseException as error:
        with suppress(OSError):
            _remove(target, is_new)
        if isinstance(error, OSError):
            kind = DiskFull if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else StoreError
            raise kind(f"could not write the backup: {error}") from error
        raise


def _copy_commit(store: Store, copy: Store, proceed: Callable[[], None]) -> None:
    traces, counters = store.committed()
    copies: dict[Segment, Segment] = {}
    waiting: list[Segment] = []
    size = 0
    for segment in (segment for trace in traces.values() for segment in trace.segments()):
        if segment not in copies:
            proceed()
            waiting.append(copies.setdefault(segment, segment.copy()))
            if (size := size + segment.size) > Sizes.spill_bytes:
                copy.spill(waiting)
                waiting, size = [], 0
    proceed()
    copied = {
        trace_id: Trace(tuple(Run(copies[segment] for segment in run.segments) for run in trace.runs))
        for trace_id, trace in traces.items()
    }
    copy.commit(copied, counters)


def _remove(target: Path, is_new: bool) -> None:
    """The marker goes last, so that what a crash leaves is still refused."""
    for path in sorted(target.iterdir(), key=lambda path: path.name == "format"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    if is_new:
        target.rmdir()
