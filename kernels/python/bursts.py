"""A benchmark worker: prints "ready PID", then times the training steps that each line names."""

import argparse
import os
import sys
import time
from collections.abc import Callable

import torch
from torch import nn

# Layer width, batch size, steps in a burst.
SHAPES = {"launch-bound": (256, 32, 6), "gpu-bound": (2048, 4096, 2)}


def make_burst(width: int, batch: int, steps: int) -> Callable[[], float]:
    layers: list[nn.Module] = []
    for _ in range(8):
        layers += [nn.Linear(width, width, device="cuda"), nn.LayerNorm(width), nn.GELU()]
    model = nn.Sequential(*layers).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    inputs, targets = torch.randn(2, batch, width, device="cuda")

    def burst() -> float:
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(inputs), targets).backward()
            optimizer.step()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return burst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warm_up", type=int, help="launch-bound bursts before it is ready")
    warm_up = parser.parse_args().warm_up

    torch.manual_seed(1)
    bursts = {name: make_burst(*shape) for name, shape in SHAPES.items()}
    for _ in range(warm_up):
        bursts["launch-bound"]()
    print("ready", os.getpid(), flush=True)
    for line in sys.stdin:
        print(bursts[line.strip()](), flush=True)


if __name__ == "__main__":
    main()
