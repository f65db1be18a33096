"""From a bound statement to one that a transaction can run."""

from ivm.catalog import Catalog
from ivm.dataflow import scanned
from ivm.sql import statements as sql
from server.backup import CompiledBackup
from server.connectors.statements import CompiledFirstSubscribe, CompiledInsert
from server.definitions import CompiledDefinition
from server.definitions.links import tables_to_start
from server.definitions.routines import CompiledFunction
from server.explain import CompiledExplain
from server.feeds.statements import CompiledAcknowledge, CompiledSubscribe
from server.queries import CompiledSelect
from server.transaction import Compiled
from server.watermarks import CompiledAdvance
from server.writes import CompiledCopy, CompiledWrite
from server.writing_with import CompiledWritingWith

__all__ = ["Compiled", "compile_statement"]


def compile_statement(statement: sql.Statement, catalog: Catalog) -> Compiled:
    match statement:
        case sql.Select():
            return CompiledSelect(statement, catalog)
        case sql.Insert() if statement.origin is not None:
            return CompiledInsert(statement, catalog)
        case sql.Insert() | sql.Update() | sql.Delete():
            return CompiledWrite(statement, catalog)
        case sql.WritingWith():
            return CompiledWritingWith(statement, catalog)
        case sql.CopyFrom():
            return CompiledCopy(statement, catalog)
        case sql.Subscribe() if tables := tables_to_start(catalog, scanned(statement.query)):
            return CompiledFirstSubscribe(statement, catalog, tables)
        case sql.Subscribe():
            return CompiledSubscribe(statement, catalog)
        case sql.Acknowledge():
            return CompiledAcknowledge(statement, catalog)
        case sql.AdvanceWatermark():
            return CompiledAdvance(statement, catalog)
        case sql.CreateFunction():
            return CompiledFunction(statement, catalog)
        case sql.Backup():
            return CompiledBackup(statement, catalog)
        case sql.Explain():
            return CompiledExplain(statement, catalog)
    return CompiledDefinition(statement, catalog)
