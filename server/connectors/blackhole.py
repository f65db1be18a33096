"""The connector `blackhole`, which takes any change and keeps none."""

from ivm.batches.zset import ZSet
from server.connectors.base import Connector, Mode, Sink, Table
from server.connectors.options import Options


class _Discarder(Sink):
    def write(self, batch: ZSet, time: int) -> None:
        pass

    def commit(self, time: int) -> None:
        pass


class Blackhole(Connector):
    writes = tuple(Mode)

    def signs_rows(self, options: Options) -> bool:
        return True

    def open_sink(self, table: Table) -> Sink:
        return _Discarder()


CONNECTOR = Blackhole()
