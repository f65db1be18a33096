"""SQL text to bound statements. The only package that sees the parser's tree."""

from ivm.sql.commands import Bound, bind
from ivm.sql.parsing.parser import Parsed, parse

__all__ = ["Bound", "Parsed", "bind", "parse"]
