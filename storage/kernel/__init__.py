"""Byte loops in Cython. They drop the GIL for large inputs only."""
