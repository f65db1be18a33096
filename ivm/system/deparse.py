"""A bound expression as SQL, spelled as PostgreSQL spells it: clients compare and parse this text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import IntEnum

from msgspec.structs import replace

from ivm.catalog import Routine
from ivm.catalog.namespace import Namespace
from ivm.environment import Locale
from ivm.expr.functions import variadic
from ivm.expr.nodes import And, Call, Case, Coalesce, Column, Const, Expr, IsNull, Not, Or, Param, Relabel
from ivm.expr.registry import display_name
from ivm.identifiers import quoted, quoted_text
from ivm.python.keys import callee_of, is_python
from ivm.system.directories import Types, definition_within, in_schema
from ivm.types import BOOL, INT4, NUMERIC, UNKNOWN, definition
from ivm.types.arrays import NO_LOWER_BOUND, NO_UPPER_BOUND
from ivm.types.object_names import ObjectNameType

_CONVERSIONS = ("cast", "cast_parts", "fit", "cut")
_WITHOUT_BRACKETS = re.compile(
    r"current_(date|timestamp|user|role|catalog)|localtime(stamp)?|(session_)?user"
)
_KEYWORDS = {"greatest": "GREATEST", "least": "LEAST", "nullif": "NULLIF", "make_record": "ROW"}


class _Binding(IntEnum):
    """How tightly a piece of text holds together."""

    QUANTIFIER = 1
    OR = 2
    AND = 3
    NOT = 4
    OPERATOR = 5
    SUM = 6
    PRODUCT = 7
    WHOLE = 8


_ARITHMETIC = dict.fromkeys("+-", _Binding.SUM) | dict.fromkeys("*/%", _Binding.PRODUCT)


def is_cast(expr: Expr) -> bool:
    if isinstance(expr, Call) and len(expr.args) == 1:
        return display_name(expr.function) in (*_CONVERSIONS, definition(expr.type).name)
    return isinstance(expr, Relabel)


def without_casts(expr: Expr) -> Expr:
    """A default is shown without the conversion to its column's type."""
    while isinstance(expr, Call | Relabel) and is_cast(expr):
        expr = expr.args[0]
    return expr


class Deparser:
    """Every operation is put in brackets, unless `pretty` asks for only those that precedence needs."""

    def __init__(self, namespace: Namespace, locale: Locale, pretty: bool, names: Iterable[str] = ()) -> None:
        self._namespace = namespace
        self._locale = locale
        self._pretty = pretty
        self._names = dict(enumerate(names))  # Of the relation's columns, which may have been renamed.

    def text(self, expr: Expr, within: int = 0) -> str:
        """In a place that needs a binding tighter than `within`."""
        text, binding = self._parts(expr)
        bracketed = binding is not _Binding.WHOLE and (binding <= within or not self._pretty)
        return f"({text})" if bracketed else text

    def listed(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self.text, exprs))

    def _operand(self, expr: Expr) -> str:
        return self.text(expr, _Binding.PRODUCT)

    def _parts(self, expr: Expr) -> tuple[str, _Binding]:
        match expr:
            case Column():
                return quoted(self._names.get(expr.id, expr.name)), _Binding.WHOLE
            case Const():
                return self._constant(expr), _Binding.WHOLE
            case Param():
                return f"${expr.index + 1}", _Binding.WHOLE
            case And() | Or():
                return self._connective(expr)
            case IsNull(args=(value,)) | Not(args=(IsNull(args=(value,)),)):
                return f"{self._operand(value)} IS {'NOT ' * isinstance(expr, Not)}NULL", _Binding.OPERATOR
            case Not(args=(value,)):
                return f"NOT {self.text(value, _Binding.NOT)}", _Binding.NOT
            case Coalesce():
                return f"COALESCE({self.listed(expr.args)})", _Binding.WHOLE
            case Case(args=(Call(args=(value, other)) as test, Const(stored=None), otherwise)) if (
                value == otherwise and display_name(test.function) == "="
            ):
                return f"NULLIF({self.listed((value, other))})", _Binding.WHOLE
            case Case(args=(_, _, IsNull(args=(Call() as found,)), missing, Coalesce(args=(_, failed)))) if (
                display_name(found.function) == "json_value"
            ):
                rules = f" {self._behaviour(missing)} ON EMPTY {self._behaviour(failed)} ON ERROR"
                return self._json_value(found, f" RETURNING {self._type(expr)}{rules}"), _Binding.WHOLE
            case Case():
                *arms, last = map(self.text, expr.args)
                whens = (
                    f"\n    WHEN {test} THEN {value}"
                    for test, value in zip(arms[::2], arms[1::2], strict=True)
                )
                return f"\nCASE{''.join(whens)}\n    ELSE {last}\nEND", _Binding.WHOLE
            case Call() if not is_cast(expr):
                return self._call(expr)
        return self._cast(expr, expr.args[0]), _Binding.WHOLE

    def _type(self, expr: Expr) -> str:
        return Types(self._namespace).declared(expr.type)

    def _constant(self, constant: Const) -> str:
        type, value = constant.type, constant.value
        if value is None:
            return "NULL" if type == UNKNOWN else f"NULL::{self._type(constant)}"
        if type == BOOL:
            return str(value).lower()
        form = definition_within(self._namespace, type)
        text = form.format(
            form.of_oid(value.oid) if isinstance(form, ObjectNameType) else value, self._locale
        )
        if (type == INT4 and value >= 0) or (type.oid == NUMERIC.oid and text[0].isdigit() and "." in text):
            return text
        literal = quoted_text(text)
        return literal if type == UNKNOWN else f"{literal}::{self._type(constant)}"

    def _cast(self, expr: Expr, source: Expr) -> str:
        if isinstance(source, Call) and replace(expr.type, typmod=-1) == source.type and is_cast(source):
            source = source.args[0]  # A conversion and then a modifier were written as one cast.
        text = self._operand(source) if self._pretty else f"({self.text(source)})"
        return f"{text}::{self._type(expr)}"

    def _connective(self, expr: And | Or) -> tuple[str, _Binding]:
        word, test, quantifier = ("AND", "<>", "ALL") if isinstance(expr, And) else ("OR", "=", "ANY")
        tests = [
            arg.args for arg in expr.args if isinstance(arg, Call) and display_name(arg.function) == test
        ]
        if len(tests) == len(expr.args) and all(
            left == tests[0][0] and isinstance(without_casts(right), Const) and right.type == tests[0][1].type
            for left, right in tests
        ):  # What IN became.
            values = self.listed(right for _, right in tests)
            return f"{self._operand(tests[0][0])} {test} {quantifier} (ARRAY[{values}])", _Binding.QUANTIFIER
        binding = _Binding[word]
        return f" {word} ".join(self.text(arg, binding - 1) for arg in expr.args), binding

    def _call(self, call: Call) -> tuple[str, _Binding]:
        name, args = display_name(call.function), call.args
        if is_python(call.function):
            routine = self._namespace.catalog.entries[callee_of(call.function).routine]
            assert isinstance(routine, Routine)
            is_visible = self._namespace.is_visible(routine)
            name = quoted(routine.name) if is_visible else in_schema(self._namespace, routine, routine.name)
            return f"{name}({self.listed(args)})", _Binding.WHOLE
        if name in ("any", "all") and isinstance(key := args[2], Const):
            test = f"{display_name(key.stored)} {name.upper()}"
            return f"{self._operand(args[0])} {test} ({self.text(args[1])})", _Binding.QUANTIFIER
        if name[0].isalpha() and name != "is_distinct_from":
            return self._function(name, call), _Binding.WHOLE
        if len(args) == 1:
            return f"{name} {self._operand(args[0])}", _Binding.OPERATOR
        binding = _ARITHMETIC.get(name, _Binding.OPERATOR)
        left, right = (binding - 1, binding) if name in _ARITHMETIC else (_Binding.PRODUCT,) * 2
        symbol = name.replace("_", " ").upper()
        return f"{self.text(args[0], left)} {symbol} {self.text(args[1], right)}", binding

    def _function(self, name: str, call: Call) -> str:
        match name, call.args:
            case "make_array" | "nest_arrays", args:
                return f"ARRAY[{self.listed(args)}]" + ("" if args else f"::{self._type(call)}")
            case "element" | "member" | "entry", (container, *indexes):
                return self._container(container) + "".join(f"[{self.text(each)}]" for each in indexes)
            case "slice", (container, *bounds):
                omitted = (Const(INT4, NO_LOWER_BOUND), Const(INT4, NO_UPPER_BOUND))
                texts = ["" if each in omitted else self.text(each) for each in bounds]
                pairs = zip(texts[::2], texts[1::2], strict=True)
                return self._container(container) + "".join(f"[{low}:{high}]" for low, high in pairs)
            case "field", (record, Const(stored=place)) if record.type.fields:
                return f"({self.text(record)}).{quoted(record.type.fields[place].name)}"
            case "extract", (Const(stored=unit), value):
                return f"EXTRACT({unit} FROM {self.text(value)})"
            case "try_cast", (value,):
                return f"TRY_CAST({self.text(value)} AS {self._type(call)})"
            case "json_value", _:
                return self._json_value(call)
            case "timestampadd" | "timestampdiff", (Const(stored=unit), *others):
                return f"{name.upper()}({unit.upper()}, {self.listed(others)})"
            case "read_timestamp", args:
                return f"to_timestamp({self.listed(args)})"
            case _, (*fixed, array) if call.function in variadic.KEYS.values():
                listed = ", ".join([*map(self.text, fixed), f"VARIADIC {self.text(array)}"])
                return f"{name}({listed})"
            case _, () if _WITHOUT_BRACKETS.fullmatch(name):
                return name.upper()
        return f"{_KEYWORDS.get(name) or quoted(name)}({self.listed(call.args)})"

    def _json_value(self, call: Call, clauses: str = "") -> str:
        document, path = call.args
        assert isinstance(path, Const)
        return f"JSON_VALUE({self.text(document)}, {quoted_text(path.stored)}{clauses})"

    def _behaviour(self, expr: Expr) -> str:
        if isinstance(expr, Call) and display_name(expr.function) == "no_json_value":
            return "ERROR"
        return "NULL" if expr == Const(expr.type, None) else f"DEFAULT {self.text(expr)}"

    def _container(self, expr: Expr) -> str:
        return self.text(expr) if isinstance(expr, Column) else f"({self.text(expr)})"
