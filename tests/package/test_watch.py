import os
import pty
import signal
import subprocess

from tidewell.child import OWN_COMMAND

SCHEMA = r"""
CREATE TABLE "[red]t" ("[b]n" int, s text);
INSERT INTO "[red]t" VALUES (10, E'\x1b]0;title\x07[blink]:smile:\n\u202e'), (9, NULL)"""
ESCAPED = rb"\x1b]0;title\x07[blink]:smile:\n\u202e"


def read_until(descriptor, wanted):
    output = b""
    while wanted not in output:
        output += (more := os.read(descriptor, 65536))
        assert more, output
    return output


def test_watch_follows_in_a_terminal_and_in_a_pipe(tidewell, tidewell_server):
    tidewell.execute(SCHEMA)
    command, (screen, terminal) = (
        [*OWN_COMMAND, "watch", '"[red]t"', "--dsn", tidewell_server.dsn],
        pty.openpty(),
    )
    environment = {"TERM": "xterm", "COLUMNS": "100", "LINES": "9", "LANG": "C.UTF-8"}
    with (
        subprocess.Popen(command, stdout=terminal, env=environment) as live,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as piped,
    ):
        try:
            first = read_until(screen, b'"[red]t": 2 rows').rpartition(b"[b]n")[2]
            assert first.index(b"null") < first.index(ESCAPED) and b"\x1b]" not in first
            read_until(piped.stdout.fileno(), b"diff\t[b]n\ts\n+1\t10\t" + ESCAPED + b"\n+1\t9\t\\N\n")
            tidewell.execute('INSERT INTO "[red]t" VALUES (1), (1)')
            assert b"blink" not in read_until(screen, b"the first 3 of 4 rows").rpartition(b"[b]n")[2]
            live.send_signal(signal.SIGINT)
            read_until(screen, b"\x1b[?25h")  # The cursor is back.
            assert live.wait() == 0
            tidewell.execute('DROP TABLE "[red]t"')
            output, errors = piped.communicate()
            assert (piped.returncode, output) == (1, b"+2\t1\t\\N\n") and b"was dropped" in errors
        finally:
            live.kill()
            piped.kill()
            os.close(screen)
            os.close(terminal)
