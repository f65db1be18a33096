"""Damage that knows a little about formats: lengths and counts, numbers in text, and tokens."""

import re

EDGES = [
    0,
    1,
    2,
    0x7F,
    0x80,
    0xFF,
    0x7FFF,
    0x8000,
    0xFFFF,
    1 << 24,
    (1 << 31) - 1,
    1 << 31,
    (1 << 63) - 1,
    1 << 63,
]
NUMBERS = [*(b"%d" % edge for edge in EDGES), b"9" * 40, b"9" * 5000, b"0" * 5000, b"1e999999999", b"1e-9999"]
NUMBERS += [b"-1", b"1e" + b"9" * 30, b"0.5", b"NaN", b"infinity", "٣".encode(), "²".encode()]
PIECES = [
    *(bytes([byte]) for byte in b"\0\xff\\\"'`{}[]()<>,.:;+-/ \t\r\n$"),
    b"\\u0000",
    b"\\ud800",
    b"\xed\xa0\x80",
]
PIECES += [letter.encode() for letter in "é😀İſ\u00a0"]
TOKEN = re.compile(rb"\d+|\w+|.", re.DOTALL)
LONGEST = 16_000


def mutated(data, chance, samples):
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        data = chance.choice([_by_bytes, _by_tokens])(data, chance, chance.choice(samples))[:LONGEST]
    return data


def _by_bytes(data, chance, other):
    at = chance.randint(0, len(data))
    match chance.randrange(5):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + other[chance.randint(0, len(other)) :]
        case 2:
            return data[:at] + chance.randbytes(1) + data[at + 1 :]
    size = chance.choice([1, 2, 4, 4, 8])
    number = chance.choice([1, -1]) * chance.choice(EDGES) % (1 << 8 * size)
    return data[:at] + number.to_bytes(size) + data[at + size :]


def _by_tokens(data, chance, other):
    tokens, donors = TOKEN.findall(data), TOKEN.findall(other)
    at, length = chance.randint(0, len(tokens)), chance.choice([1, 1, 2, 5])
    match chance.randrange(5):
        case 0:
            del tokens[at : at + length]
        case 1:
            tokens[at : at + length] *= chance.choice([2, 2, 2, 1500])
        case 2:
            start = chance.randint(0, len(donors))
            tokens[at : at + chance.randrange(2)] = donors[start : start + length]
        case 3 if numbers := [place for place, token in enumerate(tokens) if token.isdigit()]:
            tokens[chance.choice(numbers)] = chance.choice(NUMBERS)
        case _:
            tokens[at : at + chance.randrange(2)] = [chance.choice(PIECES)]
    return b"".join(tokens)
