import asyncio
import socket
from collections import Counter
from contextlib import suppress
from itertools import islice

import pytest

import tidewell
from tests.support.waiting import in_background


class Relay:
    """One address for a server whose port changes. It cuts each connection after `budget` bytes."""

    def __init__(self, server):
        self.server, self.budget, self.cuts = server, None, 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.dsn = f"postgresql://tidewell@127.0.0.1:{self._listener.getsockname()[1]}/tidewell"
        in_background(self._accept)

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            in_background(self._serve, client, self.budget)

    def _serve(self, client, budget):
        with client, socket.create_connection((self.server.host, self.server.port)) as server:
            in_background(self._pass, client, server, None)
            self._pass(server, client, budget)

    def _pass(self, source, target, budget):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data[:budget])
                if budget is not None and (budget := budget - len(data)) <= 0:
                    self.cuts += 1
                    self.budget *= 2
                    break
        target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


@pytest.fixture
def relay(tidewell_server):
    yield (relay := Relay(tidewell_server))
    relay.close()


def test_nothing_is_lost_or_repeated_across_cuts_and_restarts(relay, tidewell_server, monkeypatch):
    monkeypatch.setattr("tidewell.api.feed._FETCH_ROWS", 40)  # Cuts then fall within ticks.
    monkeypatch.setattr("tidewell.api.feed._LONGEST_PAUSE_SECONDS", 0.05)

    def write(first):
        with tidewell_server.connect() as connection:
            connection.execute(f"INSERT INTO t SELECT generate_series({first}, {first + 299})")

    with tidewell.connect(relay.dsn) as db:
        table = db.create_table("t", {"n": range(300)})
        relay.budget = 3000
        feed = table.filter(table.n % 3 > 0).subscribe()
        seen = list(islice(feed, 200))
        write(300)
        write(600)
        tidewell_server.restart(kill=True)
        write(900)
        seen += islice(feed, 250)
        tidewell_server.restart()
        write(1200)
        seen += islice(feed, 550)
        assert relay.cuts > 1 and feed.poll(0) == []
        assert Counter((each.diff, each.row["n"]) for each in seen) == {
            (1, n): 1 for n in range(1500) if n % 3
        }
        with pytest.raises(tidewell.Error):  # Its own connection was lost too, and it says so once.
            table.to_list()
        assert len(table.to_list()) == 1500


def test_a_feeds_time_is_where_another_goes_on(db):
    table = db.create_table("t", {"n": [1]})
    feed = table.subscribe(snapshot=False)
    table.insert({"n": [2, 3]})
    db.execute("DELETE FROM t WHERE n = 1")
    before, first = feed.time, next(feed)
    assert before <= feed.time < first.time
    assert (next(feed).row, feed.time >= first.time) == ({"n": 3}, True)
    assert [each[1:] for each in table.subscribe(after=feed.time).poll()] == [(-1, {"n": 1})]
    db.execute("DROP TABLE t")
    assert next(feed).diff == -1
    with pytest.raises(tidewell.Error, match="was dropped"):
        next(feed)


def test_async_iteration_leaves_the_loop_free_and_survives_cancelling(db):
    async def main():
        table = db.create_table("t", {"n": [1]})
        async with table.subscribe() as feed:
            assert (await anext(feed)).row == {"n": 1}
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(feed), 0.02)
            table.insert({"n": [2]})
            seen = []
            async for change in feed:
                seen.append(change.row)
                asyncio.get_running_loop().call_soon(db.close)
        assert seen == [{"n": 2}]

    asyncio.run(main())
