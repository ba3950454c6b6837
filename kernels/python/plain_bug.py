"""Healthy GPU work that ends in a plain Python bug. Usage: plain_bug.py FRAMEWORK early|late

Each framework is a generator that yields once it has started, and again after each step.
"""

import argparse
import contextlib
import datetime
import itertools
import logging
import os
import signal
from collections.abc import Callable, Iterator
from typing import Any

STEPS = {"early": 0, "late": 30}


def nccl() -> Iterator[None]:
    """Under torchrun. Two ranks can share a GPU if they seem to be on different hosts."""
    os.environ["NCCL_HOSTID"] = f"host{os.environ['RANK']}"
    import torch
    import torch.distributed as dist

    signal.alarm(120)  # bounds a collective that spins
    torch.cuda.set_device(0)
    dist.init_process_group(
        "nccl", timeout=datetime.timedelta(seconds=60), device_id=torch.device("cuda:0")
    )
    while True:
        yield
        total = torch.ones(1024, device="cuda")
        dist.all_reduce(total)
        total.sum().item()


def torch_training() -> Iterator[None]:
    import torch

    torch.cuda.current_device()
    yield
    layer = torch.nn.Conv2d(3, 8, 3).cuda()
    for size in itertools.count(16, 8):
        layer(torch.ones(8, 3, size, size, device="cuda")).sum().backward()
        torch.cuda.synchronize()
        yield


def torch_out_of_memory() -> Iterator[None]:
    """Tries a batch that cannot fit, and settles for a small one."""
    import torch

    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1 << 40, device="cuda")
    while True:
        torch.ones(1024, device="cuda").sum().item()
        yield


def cupy_arrays() -> Iterator[None]:
    import cupy

    while True:
        yield
        (cupy.ones((64, 64)) @ cupy.ones((64, 64))).sum().item()


def jax_arrays() -> Iterator[None]:
    import jax
    import jax.numpy as jnp

    jax.devices("gpu")
    while True:
        yield
        float((jnp.ones((64, 64)) @ jnp.ones((64, 64))).sum())


def triton_kernel() -> Iterator[None]:
    import torch
    from triton_add import add_one

    data = torch.zeros(1024, device="cuda")
    while True:
        add_one[(8,)](data)
        yield


def numba_kernel() -> Iterator[None]:
    import numpy as np

    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda needs it, and NumPy has dropped it
    from numba import cuda

    def add_one(values: Any) -> None:
        values[cuda.threadIdx.x] += 1

    data = cuda.to_device(np.zeros(64))
    kernel = cuda.jit(add_one)
    while True:
        yield
        kernel[1, 64](data)
        data.copy_to_host()


FRAMEWORKS: dict[str, Callable[[], Iterator[None]]] = {
    "nccl": nccl,
    "torch": torch_training,
    "out-of-memory": torch_out_of_memory,
    "cupy": cupy_arrays,
    "jax": jax_arrays,
    "triton": triton_kernel,
    "numba": numba_kernel,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=FRAMEWORKS)
    parser.add_argument("when", choices=STEPS)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    steps = FRAMEWORKS[arguments.framework]()
    for _ in range(1 + STEPS[arguments.when]):
        next(steps)
    settings: dict[str, float] = {}
    print(settings["learning_rate"])
