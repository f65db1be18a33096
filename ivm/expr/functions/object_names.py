"""Casts to and from the reg* types, and the functions that look a name up."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

from ivm.catalog.namespace import Namespace
from ivm.environment import Environment
from ivm.expr.functions import casts
from ivm.expr.functions.casts import ASSIGNMENT, EXPLICIT, IMPLICIT
from ivm.expr.functions.session import STABLE, session_of
from ivm.expr.implementation import Implementation
from ivm.expr.registry import Family, Form, Options
from ivm.system.directories import DIRECTORIES, Classes, Functions, NotFound, Types
from ivm.system.viewpoint import namespace_of
from ivm.types import SqlType, definition
from ivm.types.object_names import DEFINITIONS, ObjectName, ObjectNameType

family = Family("The catalog")


def catalog_function(*signatures: str, **options: Unpack[Options]) -> Callable[[Form], Form]:
    """Declares a function that takes the session's Namespace first."""

    def declare(row: Form) -> Form:
        def in_session(environment: Environment, *args: Any) -> Any:
            return row(namespace_of(session_of(environment)), *args)

        for signature in signatures:
            family.add(signature, row.__doc__ or "", in_session, **(options | {"volatility": STABLE}))
        return row

    return declare


def _in_session(form: ObjectNameType, environment: Environment) -> ObjectNameType:
    return form.within(DIRECTORIES[form.name](namespace_of(session_of(environment))))


def _from_number(form: ObjectNameType, to_oid: Form, environment: Environment, value: int) -> ObjectName:
    return _in_session(form, environment).of_oid(to_oid(value))


def _from_text(form: ObjectNameType, environment: Environment, text: str) -> ObjectName:
    return _in_session(form, environment).parse(text, environment.locale)


def _if_found(form: ObjectNameType, environment: Environment, text: str) -> ObjectName | None:
    """Unlike a cast, it takes digits for a name."""
    directory = DIRECTORIES[form.name](namespace_of(session_of(environment)))
    try:
        return form.within(directory).of_oid(directory.find(text))
    except NotFound:
        return None


def _declare(form: ObjectNameType) -> None:
    name, cast = form.name, casts.family.cast
    numbers: dict[str, Form] = {
        "oid": int,
        "int2": casts.integer_to_oid,
        "int4": casts.integer_to_oid,
        "int8": casts.bigint_to_oid,
    }
    for source, to_oid in numbers.items():
        convert = partial(_from_number, form, to_oid)
        cast(source, name, IMPLICIT, convert, volatility=STABLE, can_raise=source == "int8")
    for source in ("text", "varchar", "bpchar", "name"):
        context = IMPLICIT if name == "regclass" and source in ("text", "varchar") else EXPLICIT
        cast(source, name, context, partial(_from_text, form), volatility=STABLE)
    cast(name, "oid", IMPLICIT, lambda value: value.oid, can_raise=False)
    cast(name, "int4", ASSIGNMENT, lambda value: casts.oid_to_integer(value.oid), can_raise=False)
    cast(name, "int8", ASSIGNMENT, lambda value: value.oid, can_raise=False)
    doc = "The object of that name, or null."
    family.add(f"to_{name}(text) -> {name}", doc, partial(_if_found, form), volatility=STABLE)


def _declare_visibility(noun: str, directory: type[Classes | Types | Functions]) -> None:
    @catalog_function(f"pg_{noun}_is_visible(oid) -> bool", can_raise=False)
    def is_visible(namespace: Namespace, oid: int) -> bool | None:
        """Whether its name finds it without a schema."""
        objects: Any = directory(namespace)
        return None if (found := objects.get(oid)) is None else objects.is_visible(found)


for _form in DEFINITIONS:
    _declare(_form)
_declare_visibility("table", Classes)
_declare_visibility("type", Types)
_declare_visibility("function", Functions)
for _noun in ("collation", "conversion", "opclass", "opfamily", "statistics_obj"):
    family.add(
        f"pg_{_noun}_is_visible(oid) -> bool", "True: none can be created.", lambda oid: True, can_raise=False
    )
for _name, _other in (("regproc", DEFINITIONS[1]), ("regprocedure", DEFINITIONS[0])):
    _convert = partial(_from_number, _other, lambda value: value.oid)
    casts.family.cast(_name, _other.name, IMPLICIT, _convert, volatility=STABLE, can_raise=False)
casts.family.cast("pg_node_tree", "text", IMPLICIT)


@family.generic("pg_typeof(any) -> regtype")
def pg_typeof(args: tuple[SqlType, ...], result: SqlType) -> Implementation:
    """The argument's type."""
    name = ObjectName(args[0].oid, definition(args[0]).sql_name)
    return Implementation(lambda value: name, strict=False, can_raise=False)


@catalog_function("format_type(oid, int4) -> text", strict=False, can_raise=False)
def format_type(namespace: Namespace, oid: int | None, typmod: int | None) -> str | None:
    """A type's name in SQL, with its modifier."""
    if not oid:
        return None if oid is None else "-"
    name = Types(namespace).name(oid, -1 if typmod is None else typmod) or "???"
    # A bare "character" would mean a length of one.
    return name if typmod is None else re.sub(r"^character(?=$|\[)", "bpchar", name)
