"""What the parts of a dump have in common: its steps, and how it spells names, options and settings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from ivm.catalog import Catalog, Member, Relation, Routine
from ivm.catalog.namespace import NO_PATH, TEMPORARY_ALIAS, Namespace
from ivm.environment import Locale
from ivm.identifiers import quoted, quoted_text
from ivm.secrets import SECRET_MARK, shown_value
from ivm.system.definitions import Definitions
from ivm.system.directories import Types
from ivm.types import INTERVAL, Interval, definition
from ivm.types.calendar import DAY


class Copy(NamedTuple):
    statement: str  # COPY ... FROM stdin
    source: str  # The COPY ... TO STDOUT that gives its rows.


class Caveat(NamedTuple):
    """Something that a restored server will lack, for the person who makes the dump."""

    text: str


Step: TypeAlias = str | Copy | Caveat


class Speller:
    """Names get their schemas, so that they mean the same under any search path."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.namespace = Namespace(catalog, NO_PATH)
        self.definitions = Definitions(self.namespace, Locale(), pretty=False)
        self.type = Types(self.namespace).declared

    def name(self, member: Member, name: str | None = None) -> str:
        """Its own, or that of one of its indexes."""
        is_copy = isinstance(member, Relation) and member.owner
        schema = TEMPORARY_ALIAS if is_copy else quoted(self.catalog.schemas[member.schema].name)
        return f"{schema}.{quoted(name or member.name)}"

    def signature(self, member: Member) -> str:
        if isinstance(member, Routine):
            return f"{self.name(member)}({self.definitions.arguments(member, defaults=False)})"
        return self.name(member)


def interval(microseconds: int | None) -> str | None:
    if microseconds is None:
        return None
    return definition(INTERVAL).format(Interval(0, *divmod(microseconds, DAY)), Locale())


def with_options(own: Mapping[str, str | None], outside: Iterable[tuple[str, str]] = ()) -> str:
    """Those of `own` that are not None, and a connector's or a model's without their passwords."""
    options = [f"{name} = {quoted_text(value)}" for name, value in own.items() if value is not None]
    for name, value in outside:
        is_named = value.startswith(SECRET_MARK)
        shown = f"SECRET {quoted(value[1:])}" if is_named else quoted_text(shown_value(name, value))
        options.append(f"{quoted_text(name)} = {shown}")
    return f" WITH ({', '.join(options)})" if options else ""


def hidden_options(subject: str, options: Iterable[tuple[str, str]]) -> Iterator[Caveat]:
    for name, value in options:
        if not value.startswith(SECRET_MARK) and shown_value(name, value) != value:
            yield Caveat(f"the password in option '{name}' of {subject} is left out: write it into the dump")


def settings_of(locale: Locale, path: str = "public") -> dict[str, str]:
    return {
        "TimeZone": quoted_text(locale.time_zone),
        "DateStyle": quoted_text(f"ISO, {locale.date_order}"),
        "extra_float_digits": str(locale.extra_float_digits),
        "search_path": path,
    }


USUAL_SETTINGS = settings_of(Locale())


def under(settings: Mapping[str, str], statement: str) -> Iterator[str]:
    unusual = [name for name, value in settings.items() if value != USUAL_SETTINGS[name]]
    yield from (f"SET {name} = {settings[name]}" for name in unusual)
    yield statement
    yield from (f"SET {name} = {USUAL_SETTINGS[name]}" for name in unusual)


def restore_call(kind: str, name: str, state: str) -> str:
    return f"CALL tidewell.restore('{kind}', {quoted_text(name)}, {quoted_text(state)})"
