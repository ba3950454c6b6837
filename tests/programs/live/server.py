"""Does the steps that its arguments name, and survives their errors. Every wait is bounded."""

import ctypes
import os
import signal
import subprocess
import sys
import time

gpu = ctypes.CDLL("libsuite.so")


def wait_for(name):
    deadline = time.monotonic() + 60
    while not os.path.exists(name) and time.monotonic() < deadline:
        time.sleep(0.02)


def step(name):
    if name.startswith("until-"):
        wait_for(name.removeprefix("until-"))
    elif name.startswith("worker-"):
        subprocess.run([sys.executable, __file__, *name.split("-")[1:]], check=False)
    elif name == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif name == "ready":
        open("ready", "w").close()
    else:
        getattr(gpu, f"suite_{name}")()


for name in sys.argv[1:]:
    step(name)
