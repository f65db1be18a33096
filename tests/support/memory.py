"""What a process holds, as Linux counts it."""

import re
from pathlib import Path


def kilobytes(pid, field):
    """A field of its status, such as RssAnon or VmHWM, in units of 1,024 bytes."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
