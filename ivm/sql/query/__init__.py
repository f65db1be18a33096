"""Binds queries, clause by clause, into plans."""
