def split_messages(data: bytes) -> tuple[list[tuple[int, bytes]], int]:
    """The type and body of each whole message at the start of `data`, and the bytes that they take.

    Neighbouring CopyData messages come as one. Stops at a message that is cut or has an impossible length.
    """

def plain_numbers(values: list[bytes | None], bounds: tuple[int, ...]) -> list[int | None]:
    """Each value that is at most 19 digits and less than its bound, as a number. None for the others."""

def decode_bind(body: bytes) -> tuple[bytes, bytes, bytes, list[bytes | None], bytes]:
    """The portal, the statement, the parameters' format codes, their values, and the results' codes."""
