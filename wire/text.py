"""Text from clients, which is UTF-8 without NUL."""

from wire.errors import CHARACTER_NOT_IN_REPERTOIRE, WireError


def decode_text(data: bytes) -> str:
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        nul = data.find(0, 0, error.start)
        raise _invalid_sequence(data, error.start if nul < 0 else nul) from None
    if "\0" in text:
        raise _invalid_sequence(data, data.index(0))
    return text


def _invalid_sequence(data: bytes, start: int) -> WireError:
    lead = data[start]
    claimed_size = 1 if lead < 0xC0 or lead >= 0xF8 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    shown = " ".join(f"0x{byte:02x}" for byte in data[start : start + claimed_size])
    return WireError(f'invalid byte sequence for encoding "UTF8": {shown}', CHARACTER_NOT_IN_REPERTOIRE)
