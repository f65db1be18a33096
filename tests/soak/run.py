"""Every feature at once, under kill -9, against PostgreSQL."""

import random
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import suppress

from tests.soak import lanes
from tests.soak.clients import RECEIPTS, Mirror
from tests.support.kafka import Kafka
from tests.support.postgres import Postgres
from tests.support.server import Server
from tests.support.waiting import in_background

ROUND_SECONDS = 15
STALL_SECONDS = 90
COMPLAINT = re.compile(r"Traceback|internal error|has failed|Fatal Python")


class Victim(Server):
    """Its clients connect only while it is up, since another process may get the port that it had."""

    def __init__(self, directory, profile):
        super().__init__(directory, profile)
        self.up, self.given_up = threading.Event(), False

    def start(self):
        super().start()
        self.up.set()

    def kill(self):
        self.up.clear()
        super().kill()

    def connect(self, **options):
        while not (self.up.wait(0.1) or self.given_up):
            pass
        assert not self.given_up, "the soak has ended"
        return super().connect(**options)


class Lane:
    def __init__(self, name, steps):
        self.name, self.steps, self.done = name, steps, 0

    def run(self, resting):
        while not resting.is_set():
            next(self.steps)
            self.done += 1

    def finish(self):
        with suppress(StopIteration):
            self.steps.send(True)


def play_round(server, all_lanes, chance, seconds):
    """Returns the number of kills."""
    resting, kills, end = threading.Event(), 0, time.monotonic() + seconds
    running = [in_background(lane.run, resting) for lane in all_lanes]

    def pass_time(seconds):
        for ended in wait(running, seconds, FIRST_EXCEPTION).done:
            ended.result()
        assert server.running, "the server died by itself"

    def let_each_step():
        before, limit = [lane.done for lane in all_lanes], time.monotonic() + STALL_SECONDS
        while stuck := [lane.name for lane, done in zip(all_lanes, before, strict=True) if lane.done == done]:
            assert time.monotonic() < limit, f"no progress in {stuck}"
            pass_time(0.02)

    try:
        while not kills or time.monotonic() < end:
            # Mostly every lane gets somewhere first. The other kills land while the server is resuming.
            if not kills or chance.random() < 0.7:
                for _ in range(chance.choice([1, 3, 20])):
                    let_each_step()
                    if time.monotonic() > end:
                        break
            pass_time(chance.choice([0.05, 0.5, 1.5]) * chance.random())
            server.restart(kill=True)
            kills += 1
    finally:
        resting.set()
    pass_time(STALL_SECONDS)
    assert all(each.done() for each in running), "a lane is stuck"
    return kills


def soak(seed, seconds, profile, directory, events=60):
    """Returns how many steps each lane took."""
    print(f"seed {seed}, {profile} sizes", flush=True)
    chance = random.Random(seed)
    settings = {"fsync": "off", "wal_level": "logical"}
    with Postgres(**settings) as cluster, Victim(directory / "data", profile) as server:

        def client(name, schema=None):
            return Mirror(server, schema or name, cluster, random.Random(f"{seed} {name}"))

        try:
            (owner := client("bank")).rows(RECEIPTS)
            bank = lanes.Bank(owner, Kafka(), cluster, directory)
            workloads = {
                "views": lanes.random_views(client("views")),
                "windows": lanes.time_windows(client("windows"), events),
                "transfers": bank.transfers(client("transfers", "bank")),
                "rivals": bank.transfers(client("rivals", "bank")),
                "redefinitions": bank.redefinitions(client("redefinitions", "bank")),
            }
            all_lanes, kills = [Lane(*each) for each in workloads.items()], 0
            end = time.monotonic() + seconds
            while not kills or time.monotonic() < end:
                kills += play_round(server, all_lanes, chance, min(ROUND_SECONDS, end - time.monotonic()))
                bank.check()
                assert not COMPLAINT.search(server.output), "the server's log has a complaint"
                steps = {lane.name: lane.done for lane in all_lanes}
                print(f"{kills} kills, and all is as in PostgreSQL after these steps: {steps}", flush=True)
            for lane in all_lanes:
                lane.finish()
            for follower in bank.followers.values():
                follower.stop()
        finally:
            server.given_up = True
        server.stop()
    command = [sys.executable, "-m", "tidewell", "check", "--data", server.directory]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    return steps
