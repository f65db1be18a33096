"""CREATE SEQUENCE and ALTER SEQUENCE, and the sequences of serial and identity columns."""

from __future__ import annotations

from msgspec.structs import replace

from ivm.catalog import Relation, SequenceGenerator
from ivm.errors import SqlError, SqlState
from ivm.sql.bound.tables import AlterSequence, CreateSequence, Place, SequenceOptions
from ivm.types import INT2, INT4, INT8, describe
from ivm.types.base import invalid_parameter
from server.definitions.draft import Draft
from server.definitions.names import claim, free_name, settled

_LARGEST = {INT2: 2**15 - 1, INT4: 2**31 - 1, INT8: 2**63 - 1}


def create_sequence(statement: CreateSequence, draft: Draft) -> str:
    place = settled(draft, statement.place)
    if claim(draft, place, statement.if_not_exists):
        _create(draft, place, statement.options, identity=False)
    return "CREATE SEQUENCE"


def alter_sequence(statement: AlterSequence, draft: Draft) -> str:
    sequence = draft.catalog.sequences[statement.sequence]
    if sequence.identity and "owner" in statement.options:
        raise SqlError(SqlState.FEATURE_NOT_SUPPORTED, "cannot change ownership of identity sequence")
    reconfigure(draft, sequence, statement.options)
    return "ALTER SEQUENCE"


def column_sequence(
    draft: Draft, table: Relation, position: int, options: SequenceOptions, name: str | None
) -> SequenceGenerator:
    attribute = table.attributes[position]
    place = Place(table.schema, name or free_name(draft, table, [attribute.name], "seq"))
    claim(draft, place)
    options = {**options, "type": attribute.type, "owner": (table.id, position)}
    return _create(draft, place, options, identity=attribute.identity is not None)


def _create(draft: Draft, place: Place, options: SequenceOptions, *, identity: bool) -> SequenceGenerator:
    id = draft.new_id()
    blank = SequenceGenerator(id, place.name, INT8, 1, 1, 1, 1, id, 1, identity=identity, schema=place.schema)
    sequence = _bounded(draft, blank, {"minimum": None, "maximum": None, **options})
    start = options.get("start", sequence.minimum if sequence.increment > 0 else sequence.maximum)
    first = start if (restart := options.get("restart")) is None else restart
    return _put(draft, replace(sequence, start=start, first=first), first)


def reconfigure(draft: Draft, old: SequenceGenerator, options: SequenceOptions) -> None:
    sequence = replace(_bounded(draft, old, options), start=options.get("start", old.start))
    if "restart" in options:
        value = sequence.start if options["restart"] is None else options["restart"]
        sequence = replace(sequence, counter=draft.new_id(), first=value)
    else:
        value, _ = draft.sequences.state(old)
    _put(draft, sequence, value)


def _bounded(draft: Draft, old: SequenceGenerator, options: SequenceOptions) -> SequenceGenerator:
    """With all the options but where it starts."""
    type, increment = options.get("type", old.type), options.get("increment", old.increment)
    if type not in _LARGEST:
        subject = "identity column" if old.identity else "sequence"
        raise invalid_parameter(f"{subject} type must be smallint, integer, or bigint")
    if not increment:
        raise invalid_parameter("INCREMENT must not be zero")
    largest, was_largest = _LARGEST[type], _LARGEST[old.type]
    # A bound that was its type's own follows the type.
    maximum = options.get("maximum", largest if old.maximum == was_largest else old.maximum)
    minimum = options.get("minimum", ~largest if old.minimum == ~was_largest else old.minimum)
    maximum = (largest if increment > 0 else -1) if maximum is None else maximum
    minimum = (1 if increment > 0 else ~largest) if minimum is None else minimum
    for word, bound in ("MAXVALUE", maximum), ("MINVALUE", minimum):
        if not ~largest <= bound <= largest:
            raise invalid_parameter(
                f"{word} ({bound}) is out of range for sequence data type {describe(type)}"
            )
    if minimum >= maximum:
        raise invalid_parameter(f"MINVALUE ({minimum}) must be less than MAXVALUE ({maximum})")
    if (cache := options.get("cache", old.cache)) < 1:
        raise invalid_parameter(f"CACHE ({cache}) must be greater than zero")
    new = replace(old, type=type, increment=increment, minimum=minimum, maximum=maximum, cache=cache)
    if "owner" in options:
        table, column = options["owner"] or (None, None)
        if table is not None and draft.catalog.relations[table].schema != old.schema:
            message = "sequence must be in same schema as table it is linked to"
            raise SqlError(SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        draft.share([table] if table else ())
        new = replace(new, table=table, column=column)
    return replace(new, cycle=options.get("cycle", old.cycle))


def _put(draft: Draft, sequence: SequenceGenerator, current: int) -> SequenceGenerator:
    for word, value in ("START", sequence.start), ("RESTART", current):
        if value < sequence.minimum:
            raise invalid_parameter(
                f"{word} value ({value}) cannot be less than MINVALUE ({sequence.minimum})"
            )
        if value > sequence.maximum:
            raise invalid_parameter(
                f"{word} value ({value}) cannot be greater than MAXVALUE ({sequence.maximum})"
            )
    draft.put(sequence)
    return sequence
