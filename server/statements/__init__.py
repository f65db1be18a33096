"""Bound statements, compiled to run in a transaction."""
