"""Materialized views as wholes: stepping one, and the flow of a tick through them all."""
