"""Binds expressions."""
