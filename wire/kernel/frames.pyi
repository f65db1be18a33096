def split_messages(data: bytes) -> tuple[list[tuple[int, bytes]], int]:
    """The type and body of each whole message at the start of `data`, and the bytes that they take.

    Neighbouring CopyData messages come as one. Stops at a message that is cut or has an impossible length.
    """

def read_values(body: bytes, start: int) -> tuple[list[bytes | None], int]:
    """A 16-bit count and that many length-prefixed values, and where they end. ValueError if cut short."""
