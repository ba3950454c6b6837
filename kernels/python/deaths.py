"""Workers that die, and workers that are ended in the ordinary way. Runs on any driver."""

import ctypes
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.synchronize import Event

PTX = b""".version 7.0
.target sm_52
.address_size 64
.visible .entry idle() { ret; }
"""


def use_gpu() -> ctypes.CDLL:
    driver = ctypes.CDLL("libcuda.so.1")
    context, buffer = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuMemAlloc_v2(ctypes.byref(buffer), ctypes.c_size_t(4096)) == 0
    return driver


def be_killed() -> None:
    """As by the kernel: no call to kill() tells of it."""
    signal.raise_signal(signal.SIGKILL)


def work_and_be_killed() -> None:
    use_gpu()
    be_killed()


def crash_loading() -> None:
    """The driver crashes as it stores the handle."""
    use_gpu().cuModuleLoadData(ctypes.c_void_p(8), PTX)


def work(_: object) -> None:
    use_gpu()


def stay(ready: Event) -> None:
    use_gpu()
    ready.set()
    time.sleep(60)


def run_worker(method: str, target: Callable[[], None]) -> int:
    context = multiprocessing.get_context(method)
    worker = context.Process(target=target)  # type: ignore[attr-defined]
    worker.start()
    print("worker:", worker.pid)
    worker.join()
    return 1 if worker.exitcode else 0


def loader_killed(method: str) -> int:
    use_gpu()
    return run_worker(method, be_killed)


def ordinary(method: str) -> int:
    context = multiprocessing.get_context(method)
    with context.Pool(2) as pool:
        pool.map(work, range(4))
    for end in "terminate", "kill":
        ready = context.Event()
        worker = context.Process(target=stay, args=(ready,))  # type: ignore[attr-defined]
        worker.start()
        ready.wait()
        getattr(worker, end)()
        worker.join()
        print(end, worker.exitcode)
    return 0


def collate_and_be_killed(_: object) -> None:
    print("worker:", os.getpid(), flush=True)
    be_killed()


def torch_loader_killed(method: str) -> int:
    import torch

    torch.ones(4, device="cuda").sum().item()
    loader = torch.utils.data.DataLoader(
        range(1), num_workers=1, collate_fn=collate_and_be_killed, multiprocessing_context=method
    )
    return len(list(loader))


SCENARIOS: dict[str, Callable[[str], int]] = {
    "killed": lambda method: run_worker(method, work_and_be_killed),
    "crash-loading": lambda method: run_worker(method, crash_loading),
    "loader-killed": loader_killed,
    "torch-loader-killed": torch_loader_killed,
    "ordinary": ordinary,
}

if __name__ == "__main__":
    sys.exit(SCENARIOS[sys.argv[1]](sys.argv[2]))
