"""Tidewell keeps SQL views up to date as data changes."""

__version__ = "0.1.0"
