"""Writing rows to tables: constraints, conflicts, and the keys that a write has to lock."""
