"""Binds the statements that write or copy rows."""
