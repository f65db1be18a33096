"""Bytes that are not what the protocol or a COPY format allows."""

PROTOCOL_VIOLATION = "08P01"
FEATURE_NOT_SUPPORTED = "0A000"
CHARACTER_NOT_IN_REPERTOIRE = "22021"
BAD_COPY_FILE_FORMAT = "22P04"
PROGRAM_LIMIT_EXCEEDED = "54000"

UNENDED_STRING = "invalid string in message"
CUT_SHORT = "insufficient data left in message"
TRAILING_BYTES = "invalid message format"


class WireError(Exception):
    """One message, or one COPY, is refused. The connection can go on."""

    def __init__(self, message: str, state: str = PROTOCOL_VIOLATION, *, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.state = state
        self.hint = hint


class FramingError(WireError):
    """There is no telling where the next message starts, so the connection must end."""
