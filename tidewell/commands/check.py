"""`tidewell check`: prints what is found in a data directory, and fails if any of it is a fault."""

import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from server.listener import RECURSION_LIMIT, THREAD_STACK_BYTES
from server.operations.verification import Verdict, verify
from storage.errors import StoreError


def check(directory: Path) -> None:
    # Stored plans may nest as deeply as they do in the server.
    sys.setrecursionlimit(RECURSION_LIMIT)
    threading.stack_size(THREAD_STACK_BYTES)
    findings, counts = verify(directory), Counter[Verdict]()
    try:
        with ThreadPoolExecutor(1) as thread:
            while finding := thread.submit(next, findings, None).result():
                counts[finding.verdict] += 1
                click.echo(f"{finding.verdict:8} {finding.text}")
    except StoreError as error:
        raise click.ClickException(str(error)) from None
    click.echo(
        f"ok: {counts[Verdict.OK]}, skipped: {counts[Verdict.SKIPPED]}, faults: {counts[Verdict.FAULT]}"
    )
    if counts[Verdict.FAULT]:
        sys.exit(1)
