import subprocess
import sys

DROPPED_IN_A_FINALIZER = """
import signal, time
from tidewell.commands.interrupts import interruptible

class Unlucky:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

try:
    with interruptible():
        Unlucky()
        time.sleep(30)
except KeyboardInterrupt:
    print("stopped")
"""


def test_a_signal_that_python_drops_still_stops_the_command():
    done = subprocess.run([sys.executable, "-c", DROPPED_IN_A_FINALIZER], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("stopped\n", "")
