"""Operators that act on watermarks and on the passing of time."""
