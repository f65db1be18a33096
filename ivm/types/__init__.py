"""SQL types, each defined once."""
