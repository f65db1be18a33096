"""CREATE FUNCTION, and finding a function by its signature."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from ivm.catalog import Routine, RoutineParameter
from ivm.errors import SqlError, SqlState, unsupported
from ivm.expr.overloads import ANY, PLACEHOLDERS, plain
from ivm.options import duration, invalid_option
from ivm.python.code import DEFAULT_TIMEOUT, Code
from ivm.sql import limits
from ivm.sql.binder import Binder
from ivm.sql.bound.definitions import CreateFunction
from ivm.sql.flink.query_syntax import TABLE_ARGUMENT
from ivm.sql.names import find_routines, find_type, new_place, range_var_of
from ivm.sql.options import option_text
from ivm.sql.parsing.parser import Parsed
from ivm.sql.parsing.process_syntax import ON_TIME, UPDATING_TABLE
from ivm.sql.parsing.tokens import Tokens, tokenize
from ivm.sql.parsing.tree import Node, bodies, error_at, items, literal_text, strings
from ivm.sql.scalars.inlining import STANDARD_BODY_PREFIX, check_body, variadic_element
from ivm.sql.scope import DEFAULT, Scope
from ivm.types import RECORD, SqlType, definition, describe, record_of
from ivm.types.calendar import SECOND

# These only advise a planner that cannot see into the function. Here the body itself is planned.
_ADVICE = ("cost", "rows", "parallel", "leakproof")
_UNSUPPORTED = {"window": "a window function", "transform": "TRANSFORM"}


def _invalid(message: str) -> SqlError:
    return SqlError(SqlState.INVALID_FUNCTION_DEFINITION, message)


def create_function(body: Node, parsed: Parsed, scope: Scope) -> CreateFunction:
    if "is_procedure" in body:
        raise unsupported("CREATE PROCEDURE")
    binder = scope.binder
    schema, name = new_place(binder, range_var_of(strings(body["funcname"])))
    options = _options(body)
    declared = bodies(body.get("parameters"))
    parameters, outputs = _parameters(declared, scope)
    named = [each for each in binder.catalog.routines_by_name.get(name, ()) if each.schema == schema]
    existing = _with_signature(named, [each.type for each in parameters])
    text, offset = _body_text(body, options, parsed)
    routine = Routine(
        existing.id if existing else 0,
        name,
        parameters,
        _result(body, parameters, outputs, binder),
        text,
        standard_body="sql_body" in body,
        outputs=outputs,
        returns_set="setof" in body.get("returnType", ()),
        variadic=any(each["mode"] == "FUNC_PARAM_VARIADIC" for each in declared),
        strict="strict" in options and option_text(options["strict"]) == "true",
        volatility=option_text(options["volatility"]) if "volatility" in options else "volatile",
        comment=existing.comment if existing else None,
        schema=schema,
    )
    if _language(options) == "python":
        routine = _in_python(routine, body)
    if routine.takes_tables:
        _check_table_parameters(routine)
    if routine.standard_body and not PLACEHOLDERS.isdisjoint(each.type for each in parameters):
        raise _invalid("SQL function with unquoted function body cannot have polymorphic arguments")
    if existing and "replace" in body:
        _check_replacement(existing, routine)
    needs = tuple(binder.dependencies)  # As in PostgreSQL, a body in a string adds none.
    binder.catalog = binder.catalog.edited({routine.id: routine})
    fault = None
    try:
        if routine.code is None:
            check_body(binder, routine)
    except SqlError as error:
        error.position = None if offset is None or error.position is None else offset + error.position
        fault = parsed.placed(error.with_traceback(None))
    if routine.standard_body:
        needs = tuple(binder.dependencies)
    return CreateFunction(replace(routine, depends_on=needs), "replace" in body, fault)


def _options(body: Node) -> dict[str, Node]:
    options: dict[str, Node] = {}
    settings = False
    for option in bodies(body.get("options")):
        name = option["defname"]
        if name == "set":
            settings = True
            continue
        if name == "security" and option_text(option) == "true":
            raise unsupported("SECURITY DEFINER", position=option.get("location"))
        if name not in ("as", "language", "strict", "volatility", "security", *_ADVICE):
            raise unsupported(_UNSUPPORTED.get(name, name.upper()), position=option.get("location"))
        if name in options:
            raise error_at(option.get("location"), SqlState.SYNTAX_ERROR, "conflicting or redundant options")
        options[name] = option
    if "language" not in options and "sql_body" not in body:
        raise _invalid("no language specified")
    if (language := _language(options)) not in ("sql", "python"):
        raise unsupported(f"LANGUAGE {language}")
    if settings and language == "sql":
        raise unsupported("a function's SET clause")
    return options


def _language(options: dict[str, Node]) -> str:
    return option_text(options["language"]).lower() if "language" in options else "sql"


def _in_python(routine: Routine, body: Node) -> Routine:
    """Its shape is settled later, by the server, which loads the code."""
    if routine.standard_body:
        raise _invalid("inline SQL function body only valid for language SQL")
    if not PLACEHOLDERS.isdisjoint(each.type for each in routine.parameters):
        raise unsupported("a polymorphic parameter of a Python function")
    settings = {}
    for option in bodies(body["options"]):
        if option["defname"] == "set":
            clause = option["arg"]["VariableSetStmt"]
            if len(clause.get("args", ())) != 1 or "A_Const" not in clause["args"][0]:
                raise unsupported(
                    "a function's SET clause without one value", position=option.get("location")
                )
            settings[clause["name"]] = literal_text(clause["args"][0]["A_Const"]) or ""
    if (timeout := duration(settings, "timeout")) == 0:
        raise invalid_option("timeout", settings["timeout"], "longer than zero")
    seconds = DEFAULT_TIMEOUT if timeout is None else timeout / SECOND
    return replace(
        routine, code=Code(routine.name, routine.body, timeout=seconds, settings=tuple(settings.items()))
    )


def _check_table_parameters(routine: Routine) -> None:
    if routine.code is None:
        raise unsupported("a TABLE parameter of a function that is not in LANGUAGE python")
    if not (routine.returns_set and routine.outputs):
        raise _invalid("a function with a TABLE parameter must be declared RETURNS TABLE (columns)")
    if any(each.table and not each.name for each in routine.parameters):
        raise _invalid("a TABLE parameter must have a name")
    if any(each.name == ON_TIME for each in routine.parameters):
        raise _invalid(f'parameter name "{ON_TIME}" is reserved in a function with a TABLE parameter')
    if routine.strict or routine.variadic:
        raise unsupported(f"{'STRICT' if routine.strict else 'VARIADIC'} with a TABLE parameter")


def _table_marker(type_name: Node) -> str | None:
    name = strings(type_name["names"])[-1]
    return name if name in (TABLE_ARGUMENT, UPDATING_TABLE) else None


def _body_text(body: Node, options: dict[str, Node], parsed: Parsed) -> tuple[str, int | None]:
    """Also what to add to a location in the body to get one in the statement, if it is there as it is."""
    if ("as" in options) == ("sql_body" in body):
        raise _invalid(
            "duplicate function body specified" if "as" in options else "no function body specified"
        )
    if "as" in options:
        text, *more = strings(items(options["as"]["arg"]))
        if more:
            raise _invalid(f'only one AS item needed for language "{_language(options)}"')
        start, prefix = options["as"]["location"], ""
    else:
        tokens = Tokens(tokenize(parsed.text))
        first = min(tokens.find(word, tokens.words.index("(")) for word in ("return", "begin"))
        text = parsed.text[tokens[first].start : tokens[-1].end]
        start, prefix = parsed.location, STANDARD_BODY_PREFIX
    found = parsed.source.edited.encode().find(text.encode(), start)
    return text, found - len(prefix) if found >= 0 else None


def _declared_type(type_name: Node, binder: Binder) -> SqlType:
    if _table_marker(type_name):
        return RECORD
    try:
        return plain(
            find_type(binder, {field: part for field, part in type_name.items() if field != "setof"})
        )
    except SqlError as error:
        error.position = None
        raise


def _parameters(
    declared: Sequence[Node], scope: Scope
) -> tuple[tuple[RoutineParameter, ...], tuple[RoutineParameter, ...]]:
    """Those that a call gives, and those that it returns."""
    if len(declared) > limits.MAX_FUNCTION_ARGUMENTS:
        message = f"functions cannot have more than {limits.MAX_FUNCTION_ARGUMENTS} arguments"
        raise SqlError(SqlState.TOO_MANY_ARGUMENTS, message)
    inputs: list[RoutineParameter] = []
    outputs: list[RoutineParameter] = []
    after_variadic = False
    for each in declared:
        mode = each["mode"].removeprefix("FUNC_PARAM_")
        if "setof" in each["argType"]:
            raise _invalid("functions cannot accept set arguments")
        parameter = RoutineParameter(each.get("name"), _declared_type(each["argType"], scope.binder))
        if marker := _table_marker(each["argType"]):
            if mode not in ("DEFAULT", "IN") or "defexpr" in each:
                raise _invalid("a TABLE parameter must be a plain input parameter")
            parameter = replace(parameter, table=True, retractions=marker == UPDATING_TABLE)
        if mode in ("OUT", "INOUT", "TABLE"):
            _add(outputs, parameter)
        if mode in ("OUT", "TABLE"):
            if "defexpr" in each:
                raise _invalid("only input parameters can have default values")
            continue
        if _is_pseudo(parameter.type) and not parameter.table:
            raise _invalid(f"SQL functions cannot have arguments of type {describe(parameter.type)}")
        if after_variadic:
            raise _invalid("VARIADIC parameter must be the last input parameter")
        if after_variadic := mode == "VARIADIC":
            variadic_element(parameter.type)
        if "defexpr" in each:
            default = scope.at(DEFAULT).expr(each["defexpr"])
            if parameter.type not in PLACEHOLDERS:
                default = scope.binder.require(default, parameter.type, "DEFAULT")
            parameter = replace(parameter, default=default)
        elif inputs and inputs[-1].default:
            raise _invalid("input parameters after one with a default value must also have defaults")
        _add(inputs, parameter)
    return tuple(inputs), tuple(outputs)


def _add(parameters: list[RoutineParameter], parameter: RoutineParameter) -> None:
    if parameter.name and any(each.name == parameter.name for each in parameters):
        raise _invalid(f'parameter name "{parameter.name}" used more than once')
    parameters.append(parameter)


def _is_pseudo(type: SqlType) -> bool:
    """Whether no call could settle what its values are."""
    vague = definition(type).category in ("P", "X") and type.fields is None
    return type == ANY or (vague and type not in PLACEHOLDERS)


def _result(
    body: Node, inputs: Sequence[RoutineParameter], outputs: Sequence[RoutineParameter], binder: Binder
) -> SqlType:
    stated = _declared_type(body["returnType"], binder) if "returnType" in body else None
    if not outputs:
        if stated is None:
            raise _invalid("function result type must be specified")
        if _is_pseudo(stated):
            hint = (
                "Name the result's columns with OUT parameters or RETURNS TABLE."
                if stated == RECORD
                else None
            )
            raise unsupported(f"a function that returns {describe(stated)}", hint=hint)
        types, result = [stated], stated
    else:
        types = [each.type for each in outputs]
        implied = RECORD if len(types) > 1 else types[0]
        if stated not in (None, implied):
            raise _invalid(f"function result type must be {describe(implied)} because of OUT parameters")
        named = [(each.name or f"column{place}", each.type) for place, each in enumerate(outputs, 1)]
        result = record_of(named) if len(types) > 1 else implied
    if not PLACEHOLDERS.isdisjoint(types) and PLACEHOLDERS.isdisjoint(each.type for each in inputs):
        raise _invalid("cannot determine result data type")
    return result


def _with_signature(named: Sequence[Routine], types: Sequence[SqlType]) -> Routine | None:
    return next((each for each in named if [one.type for one in each.parameters] == list(types)), None)


def _check_replacement(old: Routine, new: Routine) -> None:
    if (old.result, old.returns_set) != (new.result, new.returns_set):
        raise _invalid("cannot change return type of existing function")
    for before, after in zip(old.parameters, new.parameters, strict=True):
        if before.name not in (None, after.name):
            raise _invalid(f'cannot change name of input parameter "{before.name}"')
        if before.default and not after.default:
            raise _invalid("cannot remove parameter defaults from existing function")


def find_routine(binder: Binder, reference: Node) -> Routine:
    parts = strings(reference["objname"])
    name, named = ".".join(parts), find_routines(binder, parts)
    if "args_unspecified" not in reference:
        types = [_declared_type(each, binder) for each in bodies(reference.get("objargs"))]
        if found := _with_signature(named, types):
            return found
        message = f"function {name}({', '.join(map(describe, types))}) does not exist"
        raise SqlError(SqlState.UNDEFINED_FUNCTION, message)
    if not named:
        raise SqlError(SqlState.UNDEFINED_FUNCTION, f'could not find a function named "{name}"')
    if len(named) > 1:
        hint = "Specify the argument list to select the function unambiguously."
        raise SqlError(SqlState.AMBIGUOUS_FUNCTION, f'function name "{name}" is not unique', hint=hint)
    return named[0]
