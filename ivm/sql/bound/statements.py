"""Any bound statement, and EXPLAIN, which holds another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from ivm.sql.bound.control import Control
from ivm.sql.bound.definitions import CreateView, Definition
from ivm.sql.bound.rows import (
    Acknowledge,
    AdvanceWatermark,
    Backup,
    CopyFrom,
    CopyTo,
    Delete,
    Insert,
    Select,
    Subscribe,
    Update,
    WritingWith,
)


@dataclass(frozen=True, slots=True)
class Explain:
    subject: Select | Insert | Update | Delete | CreateView | Subscribe | int  # Or a materialized view's id.
    analyze: bool = False
    timing: bool = False
    summary: bool = False


Statement: TypeAlias = (
    Select
    | Insert
    | Update
    | Delete
    | WritingWith
    | CopyFrom
    | CopyTo
    | Subscribe
    | Acknowledge
    | AdvanceWatermark
    | Backup
    | Explain
    | Definition
    | Control
)
