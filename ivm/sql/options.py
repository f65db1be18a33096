"""Option lists, as in WITH (...), COPY and EXPLAIN."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Sequence

from ivm.errors import SqlError, SqlState
from ivm.secrets import SECRET_MARK
from ivm.sql.parsing.job_syntax import SECRET
from ivm.sql.parsing.tree import Node, bodies, error_at, strings, unwrap

_BOOLEANS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


def option_text(option: Node) -> str:
    """A DefElem's value. One that has none is "true"."""
    if "arg" not in option:
        return "true"
    kind, body = unwrap(option["arg"])
    match kind:
        case "String":
            return str(body.get("sval", ""))
        case "Integer":
            return str(body.get("ival", 0))
        case "Float":
            return str(body["fval"])
        case "Boolean":
            return "true" if body else "false"
        case "TypeName":
            names = strings(body["names"])
            return (
                SECRET_MARK + names[-1] if names[0] == SECRET else ".".join(names).removeprefix("pg_catalog.")
            )
    raise error_at(option, SqlState.SYNTAX_ERROR, f"{option['defname']} requires a single value")


def boolean_option(name: str, text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise SqlError(SqlState.SYNTAX_ERROR, f"{name} requires a Boolean value")
    return _BOOLEANS[text.lower()]


def relation_options(nodes: Sequence[Node] | None) -> dict[str, str]:
    options = {}
    for option in bodies(nodes):
        name = ".".join(option[part] for part in ("defnamespace", "defname") if part in option)
        if name in options:
            raise SqlError(SqlState.INVALID_PARAMETER_VALUE, f'parameter "{name}" specified more than once')
        options[name] = option_text(option)
    return options


def check_names(options: Collection[str], known: Collection[str], statement: str) -> None:
    for name in options:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f'Perhaps you meant "{close[0]}".' if close else None
            raise SqlError(SqlState.SYNTAX_ERROR, f'unrecognized {statement} option "{name}"', hint=hint)
