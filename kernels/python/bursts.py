"""A benchmark worker: prints "ready PID", then times the work that each line names."""

import argparse
import atexit
import functools
import os
import subprocess
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn

# Layer width, batch size, steps in a burst.
SHAPES = {"launch-bound": (256, 32, 6), "gpu-bound": (2048, 4096, 2)}


def make_burst(width: int, batch: int, steps: int, ddp: bool = False) -> Callable[[], float]:
    layers: list[nn.Module] = []
    for _ in range(8):
        layers += [nn.Linear(width, width, device="cuda"), nn.LayerNorm(width), nn.GELU()]
    model: nn.Module = nn.Sequential(*layers).cuda()
    if ddp:
        model = nn.parallel.DistributedDataParallel(model)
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


def make_generation() -> Callable[[], float]:
    """Six tokens from a small Llama with random weights, at batch 1."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        num_hidden_layers=12, hidden_size=768, intermediate_size=2304, num_attention_heads=8
    )
    with torch.device("cuda"):
        model = LlamaForCausalLM(config).to(torch.bfloat16).eval()
        prompt = torch.randint(0, config.vocab_size, (1, 32))
    generate = functools.partial(
        model.generate, max_new_tokens=6, min_new_tokens=6, do_sample=False, pad_token_id=0
    )

    def burst() -> float:
        start = time.perf_counter()
        generate(prompt, attention_mask=torch.ones_like(prompt)).tolist()
        return time.perf_counter() - start

    return burst


def make_ddp() -> Callable[[], float]:
    """Two ranks on one GPU. The first starts the second, and tells it of each burst."""
    rank = int(os.environ.get("RANK", "0"))
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_NET="Socket")
    peer = None
    if not rank:
        command = [sys.executable, __file__, "ddp", "0"]
        env = {**os.environ, "RANK": "1", "WORLD_SIZE": "2"}
        peer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=env)
    store, device = f"file://{os.getcwd()}/store", torch.device("cuda:0")
    dist.init_process_group("nccl", store, rank=rank, world_size=2, device_id=device)
    train = make_burst(1024, 2048, 3, ddp=True)

    @atexit.register
    def leave() -> None:
        if peer and peer.stdin:
            peer.stdin.close()
        dist.destroy_process_group()
        if peer:
            peer.wait()

    def burst() -> float:
        if peer and peer.stdin:
            os.write(peer.stdin.fileno(), b"ddp\n")
        return train()

    return burst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=["torch", "transformers", "ddp"])
    parser.add_argument("warm_up", type=int, help="bursts of its first work before it is ready")
    arguments = parser.parse_args()

    torch.manual_seed(1)
    if arguments.program == "transformers":
        bursts = {"generate": make_generation()}
    elif arguments.program == "ddp":
        bursts = {"ddp": make_ddp()}
    else:
        bursts = {name: make_burst(*shape) for name, shape in SHAPES.items()}
    for _ in range(arguments.warm_up):
        next(iter(bursts.values()))()
    print("ready", os.getpid(), flush=True)
    for line in sys.stdin:
        print(bursts[line.strip()](), flush=True)


if __name__ == "__main__":
    main()
