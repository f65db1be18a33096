"""From a bound statement to one that a transaction can run."""

from ivm.catalog import Catalog
from ivm.sql.bound import definitions as ddl
from ivm.sql.bound import rows as dml
from ivm.sql.bound import statements
from ivm.views.view import scanned
from server.connectors.statements import CompiledFirstSubscribe, CompiledInsert
from server.definitions import CompiledDefinition
from server.definitions.links import tables_to_start
from server.definitions.routines import CompiledFunction
from server.feeds.statements import CompiledAcknowledge, CompiledSubscribe
from server.operations.backup import CompiledBackup
from server.statements.explain import CompiledExplain
from server.statements.queries import CompiledSelect
from server.statements.writes import CompiledCopy, CompiledWrite
from server.statements.writing_with import CompiledWritingWith
from server.ticks.watermarks import CompiledAdvance
from server.transactions.transaction import Compiled

__all__ = ["Compiled", "compile_statement"]


def compile_statement(statement: statements.Statement, catalog: Catalog) -> Compiled:
    match statement:
        case dml.Select():
            return CompiledSelect(statement, catalog)
        case dml.Insert() if statement.origin is not None:
            return CompiledInsert(statement, catalog)
        case dml.Insert() | dml.Update() | dml.Delete():
            return CompiledWrite(statement, catalog)
        case dml.WritingWith():
            return CompiledWritingWith(statement, catalog)
        case dml.CopyFrom():
            return CompiledCopy(statement, catalog)
        case dml.Subscribe() if tables := tables_to_start(catalog, scanned(statement.query)):
            return CompiledFirstSubscribe(statement, catalog, tables)
        case dml.Subscribe():
            return CompiledSubscribe(statement, catalog)
        case dml.Acknowledge():
            return CompiledAcknowledge(statement, catalog)
        case dml.AdvanceWatermark():
            return CompiledAdvance(statement, catalog)
        case ddl.CreateFunction():
            return CompiledFunction(statement, catalog)
        case dml.Backup():
            return CompiledBackup(statement, catalog)
        case statements.Explain():
            return CompiledExplain(statement, catalog)
    return CompiledDefinition(statement, catalog)
