"""The connector `upsert-kafka`: the same as `kafka`, but only ever in upsert mode."""

from ivm.errors import SqlError, SqlState
from server.connectors.base import Mode, Table
from server.connectors.kafka.plain import Kafka


class UpsertKafka(Kafka):
    writes = (Mode.UPSERT,)

    def check(self, table: Table) -> None:
        if table.mode is not Mode.UPSERT:
            hint = "Add PRIMARY KEY (columns) NOT ENFORCED."
            raise SqlError(SqlState.INVALID_TABLE_DEFINITION, "upsert-kafka needs a primary key", hint=hint)
        super().check(table)


CONNECTOR = UpsertKafka()
