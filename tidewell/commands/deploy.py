"""`tidewell run`: brings a server in line with a script, in one transaction.

A table on the server has a digest of each statement that was run. One whose digest is there is left out,
unless what it made is gone.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import click
import psycopg
from psycopg import sql

from tidewell.commands.client import Connection, connected, described, value_of
from tidewell.commands.script import Statement, read_script, statements_of

LEDGER = "tidewell_run.statements"
_CREATE_LEDGER = f"""
CREATE SCHEMA IF NOT EXISTS tidewell_run;
CREATE TABLE {LEDGER} (digest text PRIMARY KEY, subject text NOT NULL, job text)"""
_RELATION, _SCHEMA = (
    "SELECT to_regclass(%(written)s)",
    "SELECT oid FROM pg_namespace WHERE nspname = %(name)s",
)
_ROLE, _JOB = (
    "SELECT oid FROM pg_roles WHERE rolname = %(name)s",
    "SELECT 1 FROM tidewell.jobs WHERE name = %(name)s",
)
_FINDERS = {
    **dict.fromkeys(("table", "view", "index", "sequence", "sink"), _RELATION),
    "source": f"SELECT coalesce(({_RELATION})::oid, ({_SCHEMA}))",
    "schema": _SCHEMA,
    "role": _ROLE,
    "user": _ROLE,
    "job": _JOB,
    "type": "SELECT to_regtype(%(written)s)",
    "function": "SELECT oid FROM pg_proc WHERE proname = %(name)s",
    "model": "SELECT 1 FROM tidewell.models WHERE name = %(name)s",
    "subscription": "SELECT 1 FROM tidewell.subscriptions WHERE name = %(name)s",
}
_ALWAYS_RUN = ("set", "reset", "show", "select", "values", "table", "explain", "(")
_STARTED = re.compile(r'started the continuous job "(.*)"', re.DOTALL)


class Entry(NamedTuple):
    subject: str
    job: str | None


@contextmanager
def blamed(path: Path, statement: Statement) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise click.ClickException(f"{path}, line {statement.line}: {described(error)}") from None


def _digests(statements: Sequence[Statement]) -> Iterator[str]:
    """A query's takes in the settings before it, and the temporary tables that its job would copy."""
    temporary: dict[str, str] = {}
    settings: list[str] = []
    seen = Counter[str]()
    for statement in statements:
        tokens = statement.tokens
        words = [tokens[at].text if word[-1] in "'\"$" else word for at, word in enumerate(tokens.words)]
        words += [temporary[name] for name in statement.names if name in temporary]
        if statement.creates in ("view", "job", "sink") or "select" in tokens.words:
            words += settings
        digest = hashlib.sha256("\0".join(words).encode()).hexdigest()
        if statement.verb in ("set", "reset"):
            settings.append(digest)
        elif statement.is_temporary:
            temporary[statement.name] = digest
        seen[digest] += 1
        yield f"{digest}/{seen[digest]}"


class Deployment:
    def __init__(self, connection: Connection, path: Path, statements: Sequence[Statement]) -> None:
        self._connection, self._path, self._statements = connection, path, statements
        self._digests = list(_digests(statements))
        self._ledger: dict[str, Entry] = {}  # By digest.
        self._fresh: set[str] = set()  # What was made just now, and so has seen none of the other statements.
        self._dropped_jobs: set[str] = set()  # tidewell.jobs does not show this transaction's changes.
        self._new_job: str | None = None
        self._startable: list[str] = []
        connection.add_notice_handler(self._notice)

    def _notice(self, notice: psycopg.errors.Diagnostic) -> None:
        if started := _STARTED.fullmatch(notice.message_primary or ""):
            self._new_job = started[1]
        else:
            click.echo(f"{notice.severity}: {described(notice)}")

    def run(self, *, commits: bool, starts: bool) -> None:
        """Each FLUSH ends a transaction."""
        steps = zip(self._statements, self._digests, strict=True)
        for is_flush, group in groupby(steps, lambda step: commits and step[0].verb == "flush"):
            if not is_flush:
                with self._connection.transaction(force_rollback=not commits):
                    self._run_together(group, starts)
            elif starts:
                with blamed(self._path, next(group)[0]):
                    self._connection.execute("FLUSH")

    def _run_together(self, steps: Iterable[tuple[Statement, str]], starts: bool) -> None:
        connection = self._connection
        if value_of(connection, "SELECT to_regclass(%s)", LEDGER) is None:
            connection.execute(_CREATE_LEDGER)
        connection.execute(f"LOCK TABLE {LEDGER} IN EXCLUSIVE MODE")
        self._ledger = {row[0]: Entry(*row[1:]) for row in connection.execute(f"TABLE {LEDGER}")}
        for statement, digest in steps:
            with blamed(self._path, statement):
                self._take(statement, digest)
        for name in () if starts else self._startable:
            # A connector table that nothing reads has not started anyway.
            with suppress(psycopg.errors.UndefinedObject), connection.transaction():
                connection.execute(f"STOP JOB {name}")

    def _take(self, statement: Statement, digest: str) -> None:
        if statement.verb in _ALWAYS_RUN or statement.is_temporary:
            self._execute(statement.text)
            if statement.creates == "table" and "connector" not in statement.options:
                self._fresh.add(statement.name)
        elif statement.creates in _FINDERS and statement.name not in ("on", "authorization"):
            self._define(statement, digest)
        elif statement.verb != "flush":
            self._apply(statement, digest)

    def _execute(self, text: str) -> None:
        cursor = self._connection.execute(text)
        for row in cursor if cursor.description else ():
            click.echo(" | ".join("" if value is None else str(value) for value in row))

    def _exists(self, finder: str, name: str, written: str = "") -> bool:
        if finder == _JOB and name in self._dropped_jobs:
            return False
        row = self._connection.execute(finder, {"name": name, "written": written}).fetchone()
        return row is not None and row[0] is not None

    def _define(self, statement: Statement, digest: str) -> None:
        kind, name, tokens = statement.creates, statement.written_name, statement.tokens
        after = statement.name_places.stop
        arguments = tokens.words[after : tokens.after_group(after)] if kind == "function" else []
        subject = " ".join([kind, *(statement.names[at] for at in statement.name_places), *arguments])
        exists = self._exists(_FINDERS[kind], statement.name, name)
        if exists and digest in self._ledger:
            self._tell("unchanged", f"{kind} {name}")
            return
        text, action = statement.text, "unchanged" if exists else "created"
        if exists and any(each.subject == subject for each in self._ledger.values()):
            action = "replaced"
            if kind in ("job", "sink"):
                self._connection.execute(f"DROP {kind} {name}")
            elif kind in ("view", "function", "model"):
                text = text if tokens.match(1, "or replace") else _replacing(statement)
            else:
                raise click.ClickException(
                    f"{self._path}, line {statement.line}: {kind} {name} was deployed with another "
                    "definition. Drop it first, or keep its definition and add an ALTER statement."
                )
        elif exists and not tokens.match(statement.noun_place + 1, "if not exists"):
            action = "replaced" if tokens.match(1, "or replace") else "created"
        self._connection.execute(f"DELETE FROM {LEDGER} WHERE subject = %s", (subject,))
        self._record(subject, digest, text, f"{kind} {name}", action)
        if action == "created":
            self._fresh.add(statement.name)
        if action != "unchanged" and (kind in ("job", "sink", "source") or "connector" in statement.options):
            self._startable.append(name)

    def _apply(self, statement: Statement, digest: str) -> None:
        has_target = statement.verb in ("insert", "update", "delete")
        label = f"{statement.verb} at line {statement.line}"
        if has_target:
            label = f"{statement.verb} {'into ' * (statement.verb == 'insert')}{statement.written_name}"
        subject = f"{label} in {self._path.name}"
        touched = {statement.name} if has_target else set(statement.names)
        same = self._ledger.get(digest)
        is_gone = same is not None and same.job is not None and not self._exists(_JOB, same.job)
        if same is not None and not is_gone and self._fresh.isdisjoint(touched):
            self._tell("unchanged", f"job {same.job}" if same.job else label)
            return
        action = "replaced" if same is None and self._drop_former_job(subject) else "ran"
        self._record(subject, digest, statement.text, label, action)
        if statement.tokens.match(0, "drop job"):
            self._dropped_jobs.add(statement.name)

    def _drop_former_job(self, subject: str) -> bool:
        """One that this script once started for this target, by a statement that it no longer has."""
        for digest, (about, job) in self._ledger.items():
            if about == subject and digest not in self._digests and job and self._exists(_JOB, job):
                self._connection.execute(sql.SQL("DROP JOB {}").format(sql.Identifier(job)))
                self._connection.execute(f"DELETE FROM {LEDGER} WHERE digest = %s", (digest,))
                self._dropped_jobs.add(job)
                return True
        return False

    def _record(self, subject: str, digest: str, text: str, label: str, action: str) -> None:
        self._new_job = None
        self._execute(text)
        if (job := self._new_job) is not None:
            self._startable.append(sql.Identifier(job).as_string())
        if job is not None and action != "created":
            label, action = f"job {job}", "created" if action == "ran" else action
        self._tell(action, label)
        # An earlier job of this name is gone. One that fills a table as it is made is known by that table.
        self._connection.execute(f"DELETE FROM {LEDGER} WHERE digest = %s OR job = %s", (digest, job))
        entry = digest, subject, None if subject.startswith("table ") else job
        self._connection.execute(f"INSERT INTO {LEDGER} VALUES (%s, %s, %s)", entry)

    def _tell(self, action: str, label: str) -> None:
        click.echo(f"{action:9} {label}")


def _replacing(statement: Statement) -> str:
    guard = statement.noun_place + 1
    unguarded = [(guard, guard + 3, "")] if statement.tokens.match(guard, "if not exists") else []
    return statement.edited([(1, 1, "OR REPLACE"), *unguarded])


def run(dsn: str, path: Path, params: Mapping[str, str], *, dry_run: bool, starts: bool) -> None:
    statements = statements_of(path, read_script(path, params))
    with connected(dsn) as connection:
        Deployment(connection, path, statements).run(commits=not dry_run, starts=starts)
    if dry_run:
        click.echo("This was a dry run: nothing has changed.")
