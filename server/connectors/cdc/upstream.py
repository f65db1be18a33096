"""What the other PostgreSQL's catalog says of its tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from ivm.errors import SqlError
from ivm.identifiers import always_quoted, quoted
from ivm.types import TEXT, SqlType, array_of, definition, type_with_oid
from server.connectors.postgres_client import PostgresClient

Name = tuple[str, str]  # A schema and a table.

LISTING = """
SELECT n.nspname, c.relname, c.relispartition
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' ORDER BY 1, 2
"""

_DESCRIPTION = """
SELECT json_build_object(
  'oid', c.oid::int8, 'schema', n.nspname, 'name', c.relname, 'partitioned', c.relkind = 'p',
  'logged', c.relpersistence = 'p', 'identity', c.relreplident, 'file', c.relfilenode::int8,
  'ancestors', ARRAY(SELECT relid::oid::int8 FROM pg_partition_ancestors(c.oid) WHERE relid <> c.oid),
  'membership', (SELECT r.oid::int8 FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
                 WHERE r.prrelid = c.oid AND p.pubname = $3),
  'leaves', ARRAY(SELECT json_build_array(l.relname, l.relreplident, l.relfilenode::int8)
                  FROM pg_partition_tree(c.oid) t JOIN pg_class l ON l.oid = t.relid
                  WHERE t.isleaf AND t.level > 0 ORDER BY l.oid),
  'keys', ARRAY(SELECT json_build_array(indisprimary, indisreplident, (indkey::int2[])[:indnkeyatts - 1])
                FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique AND i.indimmediate AND i.indisvalid
                AND i.indpred IS NULL AND i.indexprs IS NULL ORDER BY i.indexrelid),
  'columns', ARRAY(
    SELECT json_build_array(a.attnum, a.attname, a.atttypid::int8, a.atttypmod, a.attnotnull, a.xmin::text,
      CASE WHEN a.atthasmissing THEN (a.attmissingval::text::text[])[1] END, t.typcategory = 'A',
      (WITH RECURSIVE base(oid, typmod, depth) AS (
         SELECT a.atttypid, a.atttypmod, 0 UNION ALL
         SELECT d.typbasetype, d.typtypmod, depth + 1 FROM base JOIN pg_type d USING (oid)
         WHERE d.typtype = 'd')
       SELECT json_build_array(oid::int8, typmod) FROM base ORDER BY depth DESC LIMIT 1))
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
    ORDER BY a.attnum)
)::text
FROM unnest($1::text[], $2::text[]) wanted(schema, name)
JOIN pg_namespace n ON n.nspname = wanted.schema
JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.name AND c.relkind IN ('r', 'p')
"""

_VERSIONS = """
SELECT (SELECT sum(xmin::text::int8) FROM pg_class WHERE oid = ANY($1::oid[])),
  (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = ANY($1::oid[]) AND attnum > 0)
"""


class Column(NamedTuple):
    number: int
    name: str
    type: int
    typmod: int
    not_null: bool
    version: str  # Changes with each ALTER of it.
    missing: str | None  # What rows from before it was added have, until the table is rewritten.
    is_array: bool
    base: tuple[int, int]  # The type and modifier under any domains.

    def mirrored_type(self) -> SqlType:
        """What Tidewell lacks, or could not read without the other catalog, comes as text."""
        try:
            if not definition(type_with_oid(self.base[0])).name.lstrip("_").startswith("reg"):
                return SqlType(*self.base)
        except SqlError:
            pass
        return array_of(TEXT) if self.is_array else TEXT


class Key(NamedTuple):
    primary: bool
    identifies: bool
    columns: list[int]


class Leaf(NamedTuple):
    name: str
    identity: str
    file: int


class Upstream(msgspec.Struct, frozen=True):
    oid: int
    schema: str
    name: str
    partitioned: bool
    logged: bool
    identity: str  # pg_class.relreplident
    file: int  # Changes when it is rewritten or truncated.
    ancestors: list[int]
    membership: int | None  # Its entry in our publication.
    leaves: list[Leaf]
    keys: list[Key]
    columns: list[Column]  # But for generated ones, which are not replicated.

    @property
    def title(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.name)}"

    @property
    def reference(self) -> str:
        """Without the tables that inherit from it."""
        return f"{'' if self.partitioned else 'ONLY '}{always_quoted(self.schema)}.{always_quoted(self.name)}"

    @property
    def identity_key(self) -> list[int]:
        """The columns that a deletion comes with, or under FULL the primary key."""
        fits = (key.identifies if self.identity == "i" else key.primary for key in self.keys)
        return next((key.columns for key, fit in zip(self.keys, fits, strict=True) if fit), [])

    def problem(self) -> str | None:
        """Publishing a table without an identity would make PostgreSQL refuse its updates."""
        if not self.logged:
            return f"table {self.title} is unlogged, so its changes cannot be followed"
        if self.identity != "f" and (self.identity == "n" or not self.identity_key):
            return f"table {self.title} has no replica identity: give it a primary key, or {self.remedy}"
        for leaf in self.leaves:
            if leaf.identity != self.identity:
                return f"partition {quoted(leaf.name)} must have the same REPLICA IDENTITY as {self.title}"
        return None

    @property
    def remedy(self) -> str:
        return f"run ALTER TABLE {self.title} REPLICA IDENTITY FULL"


def definitions_stamp(client: PostgresClient, tables: Iterable[Upstream]) -> object:
    """It changes when one of them is altered, and is much quicker to get than their descriptions."""
    return client.query(_VERSIONS, f"{{{','.join(str(table.oid) for table in tables)}}}")


def describe_tables(
    client: PostgresClient, names: Sequence[Name], publication: str = ""
) -> dict[Name, Upstream]:
    """Those that exist."""
    rows = client.query(_DESCRIPTION, [name[0] for name in names], [name[1] for name in names], publication)
    tables = (msgspec.json.decode(text, type=Upstream) for (text,) in rows)
    return {(table.schema, table.name): table for table in tables}
