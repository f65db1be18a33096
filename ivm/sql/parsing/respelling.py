"""A stored query's text, edited so that it means now what it meant when it was written.

A name that no longer finds its object is replaced. A relation whose columns have changed is given back those
that the query knew, by an alias where that is enough, and otherwise by a WITH query:

    SELECT a FROM t    =>  SELECT a FROM u AS t (a, b)
    TABLE t            =>  WITH t (a, b) AS (SELECT a2, b FROM public.u) TABLE t
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from ivm.catalog import Member, Relation, Routine
from ivm.catalog.namespace import NO_PATH, TEMPORARY_ALIAS, Namespace
from ivm.catalog.wording import Named, Wording
from ivm.errors import SqlError
from ivm.identifiers import dotted_parts, quoted, quoted_text
from ivm.sql.flink.query_syntax import WINDOWS
from ivm.sql.parsing.parser import parse
from ivm.sql.parsing.tokens import Tokens, tokenize
from ivm.sql.parsing.tree import Node, bodies, descendants, possible_row_names, relation_references, strings

ON_CLOSE = re.compile(r"\s+emit\s+on\s+window\s+close\Z", re.IGNORECASE)


def query_text(view: Relation, namespace: Namespace) -> str | None:
    return view.sql and respelled(view.sql, view.wording, namespace)


def body_text(routine: Routine, namespace: Namespace) -> str:
    body, wording = routine.body, routine.wording
    if all(_is_as_it_was(each, namespace) for each in wording.named):
        return body
    tokens = Tokens(tokenize(body))
    if tokens.word(0) == "return":
        query = respelled(f"SELECT {body[tokens[1].start :]}", wording, namespace)
        return "RETURN" + (query.removeprefix("SELECT") if query.startswith("SELECT") else f" ({query})")
    inner = [at for at in range(2, len(tokens) - 1) if tokens.word(at) != ";"]  # Within BEGIN ATOMIC ... END.
    if not inner or tokens.word(inner[0]) == "return" or inner[-1] - inner[0] >= len(inner):
        return body  # It is not one query, so it cannot be called.
    start, end = tokens[inner[0]].start, tokens[inner[-1]].end
    return body[:start] + respelled(body[start:end], wording, namespace) + body[end:]


def respelled(sql: str, wording: Wording, namespace: Namespace) -> str:
    if all(_is_as_it_was(each, namespace) for each in wording.named):
        return sql
    query = ON_CLOSE.sub("", sql)
    return _Respelling(query, wording, namespace).text() + sql[len(query) :]


def _member(named: Named, namespace: Namespace) -> Member | None:
    """None for a view that a job has copied, if that is gone, another by now, or one session's."""
    member = namespace.catalog.entries.get(named.id)
    if isinstance(member, Relation) and named.query:
        is_kept = member.sql == named.query[0] and not namespace.catalog.is_temporary(member)
        return member if is_kept else None
    return member if isinstance(member, Member) else None


def _has_its_columns(named: Named, member: Member) -> bool:
    columns = tuple(each.name for each in member.attributes) if isinstance(member, Relation) else ()
    return columns == named.columns and named.places == tuple(range(len(columns)))


def _is_as_it_was(named: Named, namespace: Namespace) -> bool:
    if (member := _member(named, namespace)) is None:
        return named.query is None
    is_in_place = (_schema(member, namespace), member.name) == (named.schema, named.name)
    return is_in_place and namespace.is_visible(member) >= named.visible and _has_its_columns(named, member)


def _schema(member: Member, namespace: Namespace) -> str:
    """A job's copy of a temporary table is made from one."""
    is_copy = isinstance(member, Relation) and member.owner
    return TEMPORARY_ALIAS if is_copy else namespace.catalog.schemas[member.schema].name


def _listed(names: Sequence[str]) -> str:
    return f" ({', '.join(map(quoted, names))})" if names else ""


def _leaves(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        match node:
            case {"JoinExpr": {"larg": left, "rarg": right}}:
                yield from _leaves([left, right])
            case {"RangeTableSample": {"relation": inner}}:  # FOR SYSTEM_TIME AS OF
                yield inner
            case _:
                yield node


class _Respelling:
    def __init__(self, sql: str, wording: Wording, namespace: Namespace) -> None:
        self._sql, self._named, self._namespace = sql, wording.named, namespace
        (self._parsed,), self._tokens = parse(sql), Tokens(tokenize(sql))
        self._places = {self._tokens[at].start: at for at in range(len(self._tokens))}
        self._words = {word.strip('"') for word in self._tokens.words}
        self._nodes = list(descendants(self._parsed.body))
        self._edits: dict[tuple[int, int], str] = {}  # By range of tokens.
        self._stand_ins: dict[int, tuple[str, str]] = {}  # WITH queries, by relation: name and definition.

    def text(self) -> str:
        body = self._parsed.body
        unshadowed = {id(each) for each in relation_references(body)}
        for node in self._nodes:
            for leaf in _leaves(node.get("fromClause", ())):
                if (table := leaf.get("RangeVar")) and ("schemaname" in table or id(table) in unshadowed):
                    self._in_from(table, node)
            self._in_expression(node)
        if self._parsed.kind == "InsertStmt":
            self._target(body)
        self._add_stand_ins()
        sql, tokens = self._sql, self._tokens
        for (first, stop), text in sorted(self._edits.items(), reverse=True):
            start = tokens[first].start if stop > first else tokens[first - 1].end if first else 0
            sql = sql[:start] + text + sql[tokens[stop - 1].end if stop > first else start :]
        return sql

    def _span(self, node: Node) -> tuple[int, int]:
        """Of the dotted name at its location."""
        first = stop = self._places[self._parsed.source.locate(node.get("location", 0))]
        while self._tokens.word(stop + 1) == ".":
            stop += 2
        return first, stop + 1

    def _find(self, spaces: Collection[str], parts: Sequence[str]) -> Named | None:
        schema = parts[-2] if len(parts) > 1 else None
        for each in self._named:
            is_temporary = schema == TEMPORARY_ALIAS and each.schema.startswith(TEMPORARY_ALIAS)
            in_scope = each.visible if schema is None else each.schema == schema or is_temporary
            if each.space in spaces and each.name == parts[-1] and in_scope:
                return each
        return None

    def _spelled(self, member: Member, parts: Sequence[str]) -> str:
        if len(parts) == 1 and self._namespace.is_visible(member) and self._is_free(member.name, parts[0]):
            return quoted(member.name)
        return f"{quoted(_schema(member, self._namespace))}.{quoted(member.name)}"

    def _is_free(self, name: str, written: str) -> bool:
        """Whether no WITH query can take a relation's new name."""
        return name == written or not any(each.get("ctename") == name for each in self._nodes)

    def _rename(
        self, spaces: Collection[str], parts: Sequence[str], node: Node, write: Callable[[str], str] = str
    ) -> None:
        member = (named := self._find(spaces, parts)) and _member(named, self._namespace)
        if member and (spelled := self._spelled(member, parts)) != ".".join(map(quoted, parts)):
            self._edits[self._span(node)] = write(spelled)

    def _in_expression(self, node: Node) -> None:
        match node:
            case {"typeName": {"names": names} as name}:
                self._rename(("type", "relation"), strings(names), name)
                if strings(names)[-1] == "regclass":
                    self._in_string(node.get("arg", {}))
            case {"FuncCall": {"funcname": names} as call}:
                parts = strings(names)
                self._rename(("function",), parts, call)
                arguments = [each.get("NamedArgExpr", {"arg": each}) for each in call.get("args", ())]
                for place, each in enumerate(arguments):
                    self._in_argument(parts[-1], each.get("name", place), each["arg"])

    def _in_argument(self, function: str, parameter: str | int, node: Node) -> None:
        if function in ("nextval", "currval", "setval") and parameter == 0:
            self._in_string(node)
        elif (name := node.get("ColumnRef")) and "String" in name["fields"][-1]:
            if function == "ml_predict" and parameter in (1, "model"):
                self._rename(("model",), strings(name["fields"]), name)
            elif function in (*WINDOWS, "ml_predict") and parameter in (0, "data", "input"):
                self._without_alias(strings(name["fields"]), name)

    def _in_string(self, node: Node) -> None:
        match node:
            case {"A_Const": {"sval": {"sval": text}} as constant}:
                try:
                    self._rename(("relation",), dotted_parts(text), constant, quoted_text)
                except SqlError:
                    return  # It is no name.

    def _target(self, insert: Node) -> None:
        table = insert["relation"]
        parts = [table[each] for each in ("schemaname", "relname") if each in table]
        self._rename(("relation",), parts, table)
        named = self._find(("relation",), parts)
        if named and isinstance(relation := _member(named, self._namespace), Relation):
            for column in bodies(insert.get("cols")):
                name = relation.attributes[named.places[named.columns.index(column["name"])]].name
                if name != column["name"]:
                    self._edits[self._span(column)] = quoted(name)

    def _in_from(self, table: Node, select: Node) -> None:
        parts = [table[each] for each in ("schemaname", "relname") if each in table]
        first, stop = self._span(table)
        if any(each.get("location", 0) < 0 for each in bodies(select.get("targetList"))):  # TABLE t
            self._without_alias(parts, table)
        elif named := self._find(("relation",), parts):
            alias = table.get("alias", {"aliasname": named.name})
            relation, names = _member(named, self._namespace), list[str]()
            if isinstance(relation, Relation) and not _has_its_columns(named, relation):
                names = self._aliases(named, relation, alias, select)
                relation = relation if names else None
            name = self._spelled(relation, parts) if relation else quoted(self._stand_in(named))
            if name != ".".join(map(quoted, parts)):
                self._edits[first, stop] = name
            now = _words_of(relation) if isinstance(relation, Relation) else []
            names = [] if names == now[: len(names)] else names
            is_renamed = (relation.name if relation else self._stand_in(named)) != named.name
            if "alias" in table:
                self._edits[(self._after_alias(stop),) * 2] = _listed(names)
            elif names or is_renamed or (len(parts) > 1 and (first, stop) in self._edits):
                place = self._after_time(stop)
                self._edits[place, place] = f" AS {quoted(named.name)}{_listed(names)}"
                self._drop_qualifiers(named)

    def _aliases(self, named: Named, relation: Relation, alias: Node, select: Node) -> list[str]:
        """For its present columns, if that is enough. A star that would see new ones is written out."""
        if "colnames" in alias or any(each.get("isNatural") for each in self._nodes):
            return []
        known = dict(zip(named.places, named.columns, strict=True))
        if named.places != tuple(range(len(relation.attributes))):
            targets = [each for each in bodies(select.get("targetList")) if "ColumnRef" in each["val"]]
            qualifiers = {id(each): each["val"]["ColumnRef"]["fields"] for each in targets}
            stars = [each for each in targets if "A_Star" in qualifiers[id(each)][-1]]
            stars = [
                each for each in stars if strings(qualifiers[id(each)][-2:-1]) in ([], [alias["aliasname"]])
            ]
            is_alone = len(list(_leaves(select["fromClause"]))) == 1
            others = {
                **select,
                "targetList": [each for each in bodies(select.get("targetList")) if each not in stars],
            }
            if alias["aliasname"] in possible_row_names(others) or any(
                len(qualifiers[id(each)]) == 1 and not is_alone for each in stars
            ):
                return []
            if any("alias" in each.get("JoinExpr", ()) for each in self._nodes) or (
                -1 in named.places and stars
            ):
                return []
            for each in stars:
                columns = (f"{quoted(alias['aliasname'])}.{quoted(name)}" for name in named.columns)
                self._edits[self._span(each)] = ", ".join(columns)
        names: list[str] = []
        for at, name in enumerate(_words_of(relation)):
            names.append(known.get(at) or self._unused(name, [*named.columns, *names]))
        return names

    def _unused(self, name: str, taken: Collection[str]) -> str:
        number, free = 1, name
        while free.lower() in self._words or free in taken:
            free = f"{name[:14]}_{(number := number + 1)}"
        return free

    def _after_time(self, at: int) -> int:
        """Where an alias goes, given the end of a relation's name."""
        if not self._tokens.match(at, "for system_time as of"):
            return at
        at += 5
        while self._tokens.word(at) in (".", "("):
            at = at + 2 if self._tokens.word(at) == "." else self._tokens.after_group(at)
        return at

    def _after_alias(self, at: int) -> int:
        at = self._after_time(at)
        return at + 1 + (self._tokens.word(at) == "as")

    def _drop_qualifiers(self, named: Named) -> None:
        """schema.t.column => t.column, which an alias answers to."""
        for column in (each["ColumnRef"] for each in self._nodes if "ColumnRef" in each):
            if strings(column["fields"][:-1])[-2:] == [named.schema, named.name]:
                first, stop = self._span(column)
                if (first, stop) not in self._edits:
                    self._edits[first, stop - 3] = ""

    def _without_alias(self, parts: Sequence[str], node: Node) -> None:
        """TABLE t, or the table that a function is given."""
        if (named := self._find(("relation",), parts)) is None:
            return
        member = _member(named, self._namespace)
        qualifies = any(strings(each["fields"][:1]) == [named.name] for each in self._qualified_columns())
        if member and _has_its_columns(named, member) and not (qualifies and member.name != named.name):
            self._rename(("relation",), parts, node)
        else:
            self._edits[self._span(node)] = quoted(self._stand_in(named))

    def _qualified_columns(self) -> Iterator[Node]:
        return (
            each["ColumnRef"] for each in self._nodes if len(each.get("ColumnRef", {}).get("fields", ())) > 1
        )

    def _stand_in(self, named: Named) -> str:
        """The name of a WITH query that is the relation as it was."""
        if named.id not in self._stand_ins:
            taken = [name for name, _ in self._stand_ins.values()]
            taken += (each["ctename"] for each in self._nodes if "ctename" in each)
            taken += (self._name_now(each) for each in self._named if each is not named)
            name = self._unused(named.name, taken) if named.name in taken else named.name
            self._stand_ins[named.id] = (
                name,
                f"{quoted(name)}{_listed(named.columns)} AS ({self._as_it_was(named)})",
            )
        return self._stand_ins[named.id][0]

    def _name_now(self, named: Named) -> str:
        member = _member(named, self._namespace)
        return member.name if member and not isinstance(member, Routine) else ""

    def _as_it_was(self, named: Named) -> str:
        relation = _member(named, self._namespace)
        if not isinstance(relation, Relation):
            assert named.query is not None
            return respelled(*named.query, Namespace(self._namespace.catalog, NO_PATH))
        columns = ("NULL" if at < 0 else quoted(relation.attributes[at].name) for at in named.places)
        return f"SELECT {', '.join(columns)} FROM {self._spelled(relation, (named.schema, named.name))}"

    def _add_stand_ins(self) -> None:
        if definitions := ", ".join(definition for _, definition in self._stand_ins.values()):
            words = self._tokens.words
            place = next(at for at, word in enumerate(words) if word != "(")
            if words[place] == "with" and "withClause" in self._parsed.body:
                place += 1 + (words[place + 1] == "recursive")
                self._edits[place, place] = f" {definitions},"
            else:
                self._edits[0, 0] = f"WITH {definitions} "


def _words_of(relation: Relation) -> list[str]:
    return [each.name for each in relation.attributes]
