"""`tidewell debug` and `tidewell template`: a script on a throwaway server, cut off from its sinks."""

from __future__ import annotations

import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
import psycopg
from psycopg import sql
from pyarrow import fs

from ivm.batches.zset import ZSet, as_list
from ivm.environment import Locale
from ivm.secrets import shown_value
from ivm.types import INT8, TEXT, definition
from server.connectors.base import Field
from server.connectors.formats.cells import formatted
from server.connectors.formats.csv import FORMAT as CSV
from server.connectors.formats.csv import CsvEncoder
from server.connectors.formats.files import File
from server.connectors.options import Options
from storage.kinds import Kind
from tidewell.child import ChildServer
from tidewell.commands.client import Connection, Input, connected, described, stored_fields, value_of
from tidewell.commands.deploy import blamed
from tidewell.commands.interrupts import interruptible
from tidewell.commands.mocking import Outside, outside_tables, rewritten
from tidewell.commands.report import Report, Row, shown
from tidewell.commands.script import Statement, folded, read_script, statements_of

MOST_ROWS = 100_000  # Live sources are read until the outputs hold so many.
_DIFF = Field("tw_diff", INT8)
_OWN_FILES = Options(
    {"csv.header": "true", "csv.field-delimiter": ",", "csv.skip-lines": "0", "csv.total-row": "keep"}
)
_END_OF_TIME = "9999-01-01"
_PAUSE_SECONDS = 0.2
_KEY = """
SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
WHERE indisprimary AND indrelid = %s::regclass"""
_LIVE_SOURCES = """
SELECT count(*) FROM tidewell.sources
WHERE state NOT IN ('finished', 'failed') AND connector <> 'jdbc' AND name <> ALL (%s::text[])"""


@contextmanager
def _throwaway() -> Iterator[tuple[Connection, Path]]:
    with (
        interruptible(),
        tempfile.TemporaryDirectory(prefix="tidewell-debug-") as work,
        ChildServer(Path(work, "data")) as server,
        connected(server.dsn) as connection,
    ):
        yield connection, Path(work)


def _texts(batch: ZSet, fields: Sequence[Field], locale: Locale) -> list[Row]:
    pairs = zip(batch.columns, fields, strict=True)
    columns = [
        as_list(formatted(column, definition(field.type), locale), Kind.TEXT) for column, field in pairs
    ]
    return list(zip(*columns, strict=True))


class Output:
    """A table or a view whose rows are shown."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self.name = name
        self.columns = {each.name: each.type.oid for each in stored_fields(connection, name)}
        self.rows = Counter[Row]()

    def changes(self) -> Iterator[tuple[int, Row]]:
        result = self._connection.execute(f"TABLE {self.name}").pgresult
        assert result is not None
        self.columns = {(result.fname(at) or b"").decode(): result.ftype(at) for at in range(result.nfields)}
        values = (
            [result.get_value(row, at) for at in range(result.nfields)] for row in range(result.ntuples)
        )
        now = Counter(tuple(None if each is None else bytes(each).decode() for each in row) for row in values)
        before, self.rows = self.rows, now
        yield from ((-1, row) for row in (before - now).elements())
        yield from ((1, row) for row in (now - before).elements())


class SinkOutput(Output):
    def __init__(self, connection: Connection, table: Outside) -> None:
        super().__init__(connection, table.statement.written_name)
        self._table = table
        self._read: set[Path] = set()
        key = connection.execute(_KEY, (self.name,)) if table.mode == "upsert" else ()
        self._key = [list(self.columns).index(name) for (name,) in key]
        self._latest: dict[Row, Row] = {}

    def changes(self) -> Iterator[tuple[int, Row]]:
        signed = self._table.mode != "append"
        fields = [Field(name, TEXT) for name in [*self.columns, *[_DIFF.name] * signed]]
        for path in sorted(set(self._table.directory.glob("part-*")) - self._read):
            self._read.add(path)
            for chunk in CSV.read(File(fs.LocalFileSystem(), str(path)), fields, _OWN_FILES, Locale()):
                for row in _texts(chunk.batch, fields, Locale()):
                    yield from self._apply(int(row[-1] or 0), row[:-1]) if signed else self._apply(1, row)

    def _apply(self, diff: int, row: Row) -> Iterator[tuple[int, Row]]:
        if self._key:
            if (old := self._latest.pop(key := tuple(row[at] for at in self._key), None)) is not None:
                yield self._count(-1, old)
            if diff > 0:
                self._latest[key] = row
        if diff > 0 or not self._key:
            yield self._count(diff, row)

    def _count(self, diff: int, row: Row) -> tuple[int, Row]:
        self.rows[row] += diff
        if not self.rows[row]:
            del self.rows[row]
        return diff, row


class Mock:
    def __init__(self, connection: Connection, table: Outside, given: Input) -> None:
        self.name = table.statement.written_name
        self._directory, self._files = table.directory, 0
        self.fields = stored_fields(connection, self.name)
        self._encoder = CsvEncoder([*self.fields, _DIFF], Options({}), given.locale)
        self.batches = [chunk.batch for chunk in given.chunks(self.fields)]

    def send(self, batch: ZSet) -> None:
        """A source that takes no tw_diff passes over it."""
        header = self._encoder.lines([[field.name] for field in (*self.fields, _DIFF)])
        rows = self._encoder.encode(batch.extend([batch.weights.tolist()], [Kind.INT64]))
        self._files += 1
        (hidden := self._directory / ".next").write_bytes(b"\n".join([*header, *rows, b""]))
        hidden.rename(self._directory / f"mock-{self._files:012}.csv")


class Debugger:
    def __init__(
        self,
        connection: Connection,
        outputs: list[Output],
        replaced: list[str],
        seconds: float,
        step: bool,
        report: Report,
    ) -> None:
        self._connection, self._replaced, self._step = connection, replaced, step
        self._deadline = time.monotonic() + seconds
        self._report = report
        self.outputs = outputs

    def _has_live_source(self) -> bool:
        return bool(value_of(self._connection, _LIVE_SOURCES, self._replaced))

    def _limit_time(self) -> None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._connection.execute(f"SET statement_timeout = {min(int(left * 1000) + 1, (1 << 31) - 1)}")

    def collect(self) -> bool:
        changes = [(output, *change) for output in self.outputs for change in output.changes()]
        for output, diff, row in changes if self._step else ():
            self._report.line(f"  {output.name} {'+' if diff > 0 else '-'}{shown(row)}")
        return bool(changes)

    def _settle(self) -> None:
        """One job's sink may be another's source, so this goes on until nothing moves."""
        while True:
            self._limit_time()
            self._connection.execute("FLUSH")
            if not self.collect() or self._has_live_source():
                return

    def feed(self, mocks: Sequence[Mock], locale: Locale) -> None:
        for mock in mocks:
            self._settle()
            for batch in mock.batches:
                if not self._step:
                    mock.send(batch)
                    continue
                for at, row in enumerate(_texts(batch, mock.fields, locale)):
                    self._report.line(f"{mock.name} {shown(row)}")
                    mock.send(batch.slice(at, at + 1))
                    self._settle()
        timed = {name for (name,) in self._connection.execute("SELECT relation FROM tidewell.watermarks")}
        for mock in (each for each in mocks if folded(each.name.rpartition(".")[2]) in timed):
            self._settle()
            if self._step:
                self._report.line(f"{mock.name} ends")
            call = sql.SQL("CALL tidewell.advance_watermark({}, {})").format(mock.name, _END_OF_TIME)
            self._connection.execute(call)

    def follow(self) -> None:
        """Until the live sources end."""
        while self._has_live_source():
            self._limit_time()
            self.collect()
            if sum(len(output.rows) for output in self.outputs) > MOST_ROWS:
                raise TimeoutError
            time.sleep(_PAUSE_SECONDS)
        self._settle()


def _without_secrets(statements: Sequence[Statement]) -> Iterator[str]:
    for statement in statements:
        text = statement.text
        for name, value in statement.options.items():
            if value.startswith("'") and (masked := shown_value(name, folded(value))) != folded(value):
                text = text.replace(value, sql.quote(masked))
        yield f"{text};"


def _deploy(
    connection: Connection, path: Path, statements: Sequence[Statement], texts: Sequence[str]
) -> None:
    """In one transaction, so that no source starts before all its readers exist."""
    with connection.transaction():
        for statement, text in zip(statements, texts, strict=True):
            if statement.verb != "flush":
                with blamed(path, statement):
                    connection.execute(text)


def _outputs(
    connection: Connection, statements: Sequence[Statement], tables: dict[int, Outside]
) -> list[Output]:
    outputs: list[Output] = []
    filled = {target for (target,) in connection.execute("SELECT target FROM tidewell.jobs")}
    for place, statement in enumerate(statements):
        is_filled = statement.creates == "table" and statement.name in filled
        if place in tables:
            outputs += [SinkOutput(connection, tables[place])] if tables[place].is_sink else []
        elif is_filled or (statement.creates == "view" and "materialized" in statement.tokens.words[:4]):
            outputs.append(Output(connection, statement.written_name))
    return outputs


def debug(
    path: Path,
    params: Mapping[str, str],
    files: Mapping[str, str],
    options: Mapping[str, str],
    timeout: str,
    step: bool,
    report: Report,
) -> None:
    statements = statements_of(path, read_script(path, params))
    with _throwaway() as (connection, work):
        seconds = Options({"--timeout": timeout}).seconds("--timeout") or 0
        tables = outside_tables(statements, work)
        sources = {each.statement.name: each for each in tables.values() if not each.is_sink}
        chosen = {
            name if name in sources else folded(name.rpartition(".")[2]): file for name, file in files.items()
        }
        for name in chosen.keys() - sources.keys():
            known = ", ".join(sources) or "none"
            raise click.ClickException(f'{path} has no source table "{name}". Its sources: {known}.')
        # A lookup table is whole before any row is joined to it.
        chosen = dict(sorted(chosen.items(), key=lambda each: sources[each[0]].option("connector") != "jdbc"))
        report.script(_without_secrets(statements))
        connection.add_notice_handler(lambda each: report.line(f"{each.severity}: {each.message_primary}"))
        _deploy(connection, path, statements, rewritten(statements, tables, chosen))
        locale = Locale(value_of(connection, "SHOW TimeZone"))
        mocks = [
            Mock(connection, sources[name], Input(Path(file), None, options, locale))
            for name, file in chosen.items()
        ]
        for mock in mocks:
            report.line(f"Rows in the mock of {mock.name}: {sum(map(len, mock.batches))}")
        replaced = [each.statement.name for each in tables.values() if each.is_sink] + list(chosen)
        debugger = Debugger(
            connection, _outputs(connection, statements, tables), replaced, seconds, step, report
        )
        if step:
            report.line("\n== Steps")
        try:
            debugger.feed(mocks, locale)
            debugger.follow()
        except (TimeoutError, psycopg.errors.QueryCanceled, KeyboardInterrupt):
            report.warning("Stopped before the sources ended.")
            connection.execute("RESET statement_timeout")
            debugger.collect()
        except psycopg.Error as error:
            _report_errors(connection, report)
            raise click.ClickException(described(error)) from None
        _report_errors(connection, report)
        for output in debugger.outputs:
            report.output(output.name, output.columns, output.rows)


def _report_errors(connection: Connection, report: Report) -> None:
    for relation, kind, message, row in connection.execute(
        "SELECT relation, kind, message, row FROM tidewell.errors"
    ):
        report.warning(f"{relation}: {kind}: {message}: {row}")
    failing = "SELECT name, last_error FROM tidewell.sources WHERE state IN ('failed', 'retrying')"
    for name, error in connection.execute(failing):
        report.warning(f"{name}: {error}")


def source_headers(path: Path, params: Mapping[str, str]) -> dict[str, bytes]:
    """The first line of a mock, for each source table."""
    statements = statements_of(path, read_script(path, params, needs_all=False))
    headers = {}
    with _throwaway() as (connection, work):
        tables = outside_tables(statements, work)
        sources = [each for each in tables.values() if not each.is_sink]
        texts = rewritten(statements, tables, [each.statement.name for each in sources])
        needed = [
            at
            for at, each in enumerate(statements)
            if each.creates in ("schema", "type", "function")
            or each.tokens.match(0, "set search_path")
            or (each.creates in ("table", "source") and "select" not in each.tokens.words)
        ]
        _deploy(connection, path, [statements[at] for at in needed], [texts[at] for at in needed])
        for source in sources:
            statement = source.statement
            fields = stored_fields(connection, statement.written_name)
            spelled = {word.lower(): word for word in reversed(re.findall(r"[(,]\s*`?(\w+)", statement.text))}
            names = [[spelled.get(field.name, field.name)] for field in fields]
            headers[statement.name] = CsvEncoder(fields, Options({}), Locale()).lines(names)[0] + b"\n"
    return headers


def template(path: Path, params: Mapping[str, str], out: Path) -> None:
    if not (headers := source_headers(path, params)):
        raise click.ClickException(f"{path} has no source table")
    for name, header in headers.items():
        target = out / f"{name.replace('/', '_')}.csv"
        try:
            out.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                file.write(header)
            click.echo(f"Wrote {target}")
        except FileExistsError:
            click.echo(f"Kept {target}, which exists")
        except OSError as error:
            raise click.ClickException(str(error)) from None
