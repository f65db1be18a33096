"""COPY's options as the kernels take them."""

from ivm.sql.bound.rows import CopyOptions
from wire.copy_format import Dialect


def dialect_of(options: CopyOptions) -> Dialect | None:
    """None for the binary format."""
    if options.format == "binary":
        return None
    delimiter, null = ord(options.delimiter), options.null.encode()
    if options.format == "text":
        return Dialect(False, delimiter, null)
    forced = options.force_quote, options.force_not_null, options.force_null
    return Dialect(True, delimiter, null, ord(options.quote), ord(options.escape), *forced)
