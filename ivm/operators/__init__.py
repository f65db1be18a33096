"""Incremental operators, one a module."""
