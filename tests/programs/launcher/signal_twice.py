"""Sends SIGTERM as timeout(1) does: to a process and, once it has taken that, to its group.

Prints "together" if the second followed the first at once, and otherwise "apart".
"""

import os
import signal
import sys
import time
from pathlib import Path

pid = int(sys.argv[1])
start = time.monotonic()
os.kill(pid, signal.SIGTERM)
while "ShdPnd:\t0000000000000000" not in Path(f"/proc/{pid}/status").read_text():
    os.sched_yield()
os.killpg(pid, signal.SIGTERM)
print("together" if time.monotonic() - start < 0.01 else "apart")
