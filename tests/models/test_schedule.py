"""The rules for retries, with a clock that the test moves."""

from ivm.errors import SqlError, SqlState
from server.models.schedule import Item, Order, Schedule
from server.models.services import Limits
from server.python.child.awaiting import Failure

ERROR = SqlError(SqlState.EXTERNAL_ROUTINE_EXCEPTION, "no")


def ordered(rows, **limits):
    usual = Limits(concurrency=2, batch_size=1, timeout=10, retries=3, retry_delay=1)
    schedule = Schedule(usual._replace(**limits), lambda error: error)
    order = Order(lambda: None, set(range(rows)))
    schedule.new.extend(Item(order, row, (row,)) for row in range(rows))
    return schedule, order


def test_each_retry_waits_about_twice_as_long():
    schedule, order = ordered(1, retries=8)
    now = 0.0
    for longest in (1, 2, 4, 8, 16, 30, 30, 30):
        ((number, _),) = schedule.start(now)
        schedule.ended(number, Failure(ERROR), now)
        assert schedule.start(now) == [] and longest / 2 <= schedule.next_time(now) - now <= longest
        now = schedule.next_time(now)
    schedule.ended(schedule.start(now)[0][0], Failure(ERROR), now)
    assert (list(order.finished), schedule.is_idle) == ([(0, ERROR)], True)


def test_a_rate_limit_pauses_all_calls_and_uses_up_no_retries_while_others_succeed():
    schedule, order = ordered(20, retries=1)
    for now in range(0, 50, 5):
        (limited, rows), (other, _) = schedule.start(now)
        assert rows == [(0,)]
        schedule.ended(limited, Failure(ERROR, retry_after=5), now)
        schedule.ended(other, ["yes"], now)
        assert (schedule.start(now + 4.9), schedule.next_time(now)) == ([], now + 5)
    assert list(order.finished) == [(row, "yes") for row in range(1, 11)]


def test_after_a_crash_its_calls_run_one_at_a_time():
    schedule, order = ordered(3, retries=0)
    assert len(schedule.start(0)) == 2
    schedule.lost(ERROR, 1)
    assert [rows for _, rows in schedule.start(1)] == [[(0,)]]
    schedule.lost(ERROR, 2)
    ((number, rows),) = schedule.start(2)
    schedule.ended(number, ["yes"], 3)
    assert (rows, list(order.finished)) == ([(1,)], [(0, ERROR), (1, "yes")])
    assert [rows for _, rows in schedule.start(3)] == [[(2,)]]
