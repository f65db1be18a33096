"""Benchmarks, each beside a real PostgreSQL and with its answers checked. Run them with `make bench`."""
