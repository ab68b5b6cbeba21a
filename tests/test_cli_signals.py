"""The command line's deadline for stopping."""

import subprocess
import sys

STUCK = """
import hashlib, os, signal, threading
from longnote.cli import signals

signals._SECONDS_TO_STOP = 0.1
with signals.stopping_on_signals():
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGTERM)).start()
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
"""


def test_a_command_stops_even_in_a_native_call_that_heeds_no_signal():
    stuck = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, text=True, timeout=60)
    assert stuck.returncode == 143
    assert stuck.stderr == "Stopped by SIGTERM. Run the same command again to resume.\n"
