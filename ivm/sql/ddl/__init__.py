"""Binds the statements that change the catalog."""
