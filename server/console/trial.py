"""What the console sends for a debug run, and the server hands on to the process that makes it."""

from __future__ import annotations

from typing import Annotated

import msgspec

MAX_SECONDS = 600
END = b'{"type":"end"}\n'  # The process's last line, also after an error, unless it has crashed.


class Upload(msgspec.Struct, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(max_length=255)]  # Its ending tells the format.
    data: bytes


class Trial(msgspec.Struct, forbid_unknown_fields=True):
    sql: str
    parameters: dict[str, str] = {}
    mocks: dict[str, Upload] = {}  # By source table.
    options: dict[str, str] = {}
    seconds: Annotated[int, msgspec.Meta(ge=1, le=MAX_SECONDS)] = 10
    step: bool = False
