"""From a table in the catalog to the one that its connector sees, and whether that can work."""

from __future__ import annotations

from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from ivm.catalog import Attribute, Relation
from ivm.errors import SqlError, SqlState
from ivm.types import INT8
from server.connectors.base import Connector, Field, Mode, Table
from server.connectors.formats import format_named
from server.connectors.options import Options, invalid_table
from server.connectors.registry import connector_for

DIFF = Field("tw_diff", INT8, not_null=True)
IDLE_TIMEOUT = "scan.watermark.idle-timeout"
# Flink's ways to tune a connector, and what applies instead.
WITHOUT_EFFECT = {
    **dict.fromkeys(("scan.parallelism", "sink.parallelism"), "one thread serves each source and each sink"),
    **dict.fromkeys(
        ("sink.buffer-flush.max-rows", "sink.buffer-flush.interval"), "a sink sends all the ticks that wait"
    ),
    **dict.fromkeys(("sink.max-retries", "lookup.max-retries"), "what fails is retried until it succeeds"),
}
_COMMON_OPTIONS = ("connector", "changelog.mode", IDLE_TIMEOUT, *WITHOUT_EFFECT)


class Site(NamedTuple):
    """What connectors need to know of the data directory."""

    secrets: Path
    server: str


class Linked:
    def __init__(self, relation: Relation, site: Site) -> None:
        assert relation.link is not None
        self.relation = relation
        self.locale = relation.link.locale
        self.options = options = Options(dict(relation.link.options), site.secrets)
        self.connector = connector_for(options)
        self._site = site
        self.fields = [at for at, each in enumerate(relation.attributes) if _is_field(each)]
        self.key = [] if relation.numbered else [key.position for key in relation.indexes[0].keys]
        self.signs_rows = signs_rows(self.connector, options)
        usual = Mode.UPSERT if self.key else Mode.RETRACT if self.signs_rows else Mode.APPEND
        self.mode = Mode(options.choice("changelog.mode", tuple(Mode), usual))
        self.has_diff = self.mode is Mode.RETRACT and not self.signs_rows

    def metadata(self, *, writing: bool) -> list[int]:
        attributes = enumerate(self.relation.attributes)
        return [at for at, each in attributes if each.metadata and not (writing and each.virtual)]

    def table(self, job: int | None = None, unread: Container[int] = ()) -> Table:
        """For reading, unless for a job that writes it."""
        attributes = self.relation.attributes
        fields = [
            Field(each.spelling or each.name, each.type, each.not_null, at not in unread)
            for at, each in enumerate(attributes)
            if _is_field(each)
        ]
        metadata = (attributes[at] for at in self.metadata(writing=job is not None))
        return Table(
            self.relation.name,
            (*fields, *[DIFF] * self.has_diff),
            self.options,
            tuple(map(self._metadata_field, metadata)),
            () if self.has_diff else tuple(map(self.fields.index, self.key)),
            Mode.APPEND if self.has_diff else self.mode,
            self.locale,
            self._site.server,
            job or self.relation.id,
        )

    def _metadata_field(self, attribute: Attribute) -> Field:
        given = self.connector.metadata[key := attribute.metadata or ""]
        return Field(key, attribute.type if attribute.type.oid == given.oid else given)

    def check(self) -> None:
        name = self.options.text("connector")
        check_options(self.connector, self.options)
        for each in self.relation.attributes:
            if each.metadata and each.metadata not in self.connector.metadata:
                known = ", ".join(self.connector.metadata)
                hint = f"Its keys are {known}." if known else None
                raise invalid_table(f'connector "{name}" has no metadata "{each.metadata}"', hint)
        if not set(self.key).issubset(self.fields):
            raise invalid_table("a primary key cannot have a computed or METADATA column")
        if self.mode is Mode.UPSERT and not self.key:
            raise invalid_table("upserts need a primary key", "Add PRIMARY KEY (columns) NOT ENFORCED.")
        self.connector.check(self.table())

    def check_readable(self) -> None:
        if not self.connector.reads:
            raise self._wrong_way("read")

    def check_writable(self) -> None:
        assert self.relation.link is not None
        if self.relation.link.read_only:
            raise SqlError(SqlState.WRONG_OBJECT_TYPE, f'cannot write to source "{self.relation.name}"')
        if not self.connector.writes:
            raise self._wrong_way("written")
        if not self._writes(self.mode):
            message = f'connector "{self.options.text("connector")}" cannot write in {self.mode} mode'
            raise invalid_table(message, self.other_modes())
        for each in (self.relation.attributes[at] for at in self.metadata(writing=True)):
            if each.metadata not in self.connector.writable_metadata:
                hint = f'Declare column "{each.name}" as VIRTUAL.'
                raise invalid_table(f'metadata "{each.metadata}" cannot be written', hint)
        self.connector.check_sink(self.table(job=self.relation.id))

    def _writes(self, mode: Mode) -> bool:
        """Retractions that the connector cannot sign are appended, with a field for the sign."""
        return (
            Mode.APPEND if mode is Mode.RETRACT and not self.signs_rows else mode
        ) in self.connector.writes

    def other_modes(self) -> str:
        """A hint, for a sink whose own mode will not do."""
        modes = [f"'{mode}'" for mode in Mode if mode is not self.mode and self._writes(mode)]
        return f"Set 'changelog.mode' to {' or '.join(modes)}."

    def _wrong_way(self, done: str) -> SqlError:
        subject = f'table "{self.relation.name}" has the connector "{self.options.text("connector")}"'
        return SqlError(SqlState.WRONG_OBJECT_TYPE, f"{subject}, which cannot be {done}")


def _is_field(attribute: Attribute) -> bool:
    return not attribute.generated and not attribute.metadata


def _formats(connector: Connector, options: Options) -> Iterator[tuple[str, str]]:
    """Each with the prefix of its own options."""
    for name in connector.options:
        if name.rpartition(".")[2] == "format" and name in options:
            yield name.removesuffix("format"), options.text(name)


def signs_rows(connector: Connector, options: Options) -> bool:
    formats = (format_named(name) for _, name in _formats(connector, options))
    return connector.signs_rows(options) or any(each.carries_changes for each in formats)


def check_options(connector: Connector, options: Options) -> None:
    own = (
        prefix + each for prefix, name in _formats(connector, options) for each in format_named(name).options
    )
    options.check_known([*_COMMON_OPTIONS, *connector.options, *own])
    options.flink_seconds(IDLE_TIMEOUT)
    for name in options.names():
        options.get(name)  # Its secret exists.


def explained(error: BaseException, options: Options) -> SqlError:
    """Anything that a connector raises, fit to be shown."""
    if not isinstance(error, SqlError):
        return SqlError(SqlState.CONNECTION_EXCEPTION, options.scrub(str(error).strip() or repr(error)))
    detail, hint = (text and options.scrub(text) for text in (error.detail, error.hint))
    return SqlError(error.state, options.scrub(error.message), detail=detail, hint=hint)
