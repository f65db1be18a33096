"""parse_ident."""

import re

from ivm.expr.functions.strings import family
from ivm.types.arrays import Array
from ivm.types.base import invalid_parameter
from ivm.types.strings import ascii_lower

_PART = re.compile(r'\s*+(?:"((?:[^"]|"")++)"|(?![0-9$])([\w$\x80-\U0010ffff]++))\s*+', re.ASCII)


@family("parse_ident(str text, strict bool=true) -> text[]")
def parse_ident(text: str, strict: bool) -> Array:
    """The parts of a qualified name. Unless it is strict, anything may follow the last."""
    names, at = [], 0
    while part := _PART.match(text, at):
        names.append(part[1].replace('""', '"') if part[1] else ascii_lower(part[2]))
        at = part.end() + 1
        if text[part.end() : at] != ".":
            if strict and part.end() < len(text):
                break
            return Array.of(names)
    raise invalid_parameter(f'string is not a valid identifier: "{text}"')
