"""Sets pytest's variable as pytest does, for more tests than a real run has time for."""

import ctypes
import os
import sys
import threading

gpu = ctypes.CDLL("libsuite.so")


def run(name, action):
    for phase in ("setup", "call", "teardown"):
        os.environ["PYTEST_CURRENT_TEST"] = f"{name} ({phase})"
        if phase == "call":
            action()
    del os.environ["PYTEST_CURRENT_TEST"]


def errors(count):
    for number in range(count):
        run(f"refused[{number}]", gpu.suite_refused_launch)


def victims(count):
    run("culprit" + "é" * 1000, gpu.suite_fault)
    for number in range(count):
        run(f"victim[{number}]", gpu.suite_sync)


def race(count):
    """Threads launch while another makes libc move the environment."""
    gpu.suite_work()
    workers = [threading.Thread(target=gpu.suite_work) for _ in range(8)]
    os.environ["PYTEST_CURRENT_TEST"] = "racing (call)"
    for worker in workers:
        worker.start()
    for number in range(count):
        os.environ[f"VARIABLE_{number}"] = "1"
    for worker in workers:
        worker.join()
    gpu.suite_fault()
    gpu.suite_sync()


globals()[sys.argv[1]](int(sys.argv[2]))
