"""Byte rows, traces and their pages in LMDB. Internal."""
