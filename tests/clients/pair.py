"""Tidewell and PostgreSQL, under the same user and database names."""

import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import psycopg


class Pair(NamedTuple):
    tidewell: str
    postgres: str

    @contextmanager
    def connect(self):
        with (
            psycopg.connect(self.tidewell, autocommit=True) as ours,
            psycopg.connect(self.postgres, autocommit=True) as theirs,
        ):
            yield ours, theirs


def output_of(*command, **options):
    """Of a program that must succeed."""
    result = subprocess.run(command, capture_output=True, text=True, timeout=100, **options)
    assert result.returncode == 0, f"{result.stdout}\n{result.stderr}"
    return result.stdout
