"""boolean."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivm.environment import Locale
from ivm.types.base import SPACE, TypeDefinition, check_length
from ivm.types.buffers import column, fixed_records, numbers, record_bytes, typed
from storage.kinds import Kind

_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_SPELLINGS = {word[:length]: value for word, value in _WORDS.items() for length in range(1, len(word) + 1)}
_SPELLINGS |= {"on": True, "1": True, "of": False, "off": False, "0": False}


class Boolean(TypeDefinition):
    name, sql_name, oid, array_oid = "bool", "boolean", 16, 1000
    size, category, preferred, kind = 1, "B", True, Kind.BOOL

    def parse(self, text: str, locale: Locale) -> bool:
        value = _SPELLINGS.get(text.strip(SPACE).lower())
        if value is None:
            raise self.invalid(text)
        return value

    def format(self, value: bool, locale: Locale) -> str:
        return "t" if value else "f"

    def receive(self, data: bytes) -> bool:
        check_length(data, 1)
        return data != b"\0"

    def send(self, value: bool) -> bytes:
        return b"\1" if value else b"\0"

    def parse_column(self, texts: pa.Array, locale: Locale) -> pa.Array | None:
        places = pc.index_in(pc.ascii_lower(texts), pa.array(list(_SPELLINGS), texts.type))
        if places.null_count != texts.null_count:
            return None
        return pa.array(list(_SPELLINGS.values())).take(places)

    def format_column(self, values: pa.Array, locale: Locale) -> pa.Array:
        return pc.if_else(values, typed("t", pa.large_string()), typed("f", pa.large_string()))

    def receive_column(self, data: pa.Array) -> pa.Array | None:
        records = fixed_records(data, np.uint8)
        return None if records is None else column(records != 0, data)

    def send_column(self, values: pa.Array) -> pa.Array:
        return record_bytes(numbers(values.cast(pa.uint8())), values)


DEFINITIONS: tuple[TypeDefinition, ...] = (Boolean(),)
