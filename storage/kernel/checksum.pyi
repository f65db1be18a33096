from typing import Any

def sealed_pages(data: Any, stored_size: int, name: int) -> list[memoryview]:
    """A segment's bytes as pages of exactly this size, which are only intact under this name."""

def sealed_record(key: bytes, owner: int, body: bytes) -> bytes:
    """The owner has a checksum of its own, so that a damaged body can still be put down to it."""

def opened_record(key: bytes, record: bytes) -> tuple[int | None, bytes | None]:
    """Its owner and its body. None stands for what is damaged."""
