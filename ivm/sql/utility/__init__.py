"""Binds the statements on sessions, feeds and upkeep."""
