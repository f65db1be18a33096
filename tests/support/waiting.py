import time
from concurrent.futures import ThreadPoolExecutor


def eventually(condition, seconds=60):
    """Polls until the condition holds. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def in_background(function, *arguments):
    """A future for a call on a thread of its own."""
    executor = ThreadPoolExecutor(1)
    future = executor.submit(function, *arguments)
    executor.shutdown(wait=False)
    return future
