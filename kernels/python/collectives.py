"""A job for torchrun on one GPU, whose last rank goes wrong in the way that the argument names."""

import contextlib
import datetime
import os
import signal
import socket
import sys
import time

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
# NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
os.environ["NCCL_HOSTID"] = f"host{RANK}"

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
from torch import nn  # noqa: E402
from torch.distributed.fsdp import fully_shard  # noqa: E402

LONGEST_SECONDS = 15
TIMEOUT = datetime.timedelta(seconds=3)
ODD = RANK == SIZE - 1


def train(model: nn.Module, bad_label: bool = False) -> torch.Tensor:
    labels = torch.full((32,), 10 if bad_label else 1, device="cuda")
    scores = model(torch.randn(32, 256, device="cuda"))
    loss = nn.functional.cross_entropy(scores, labels)  # line: loss
    loss.backward()  # line: backward
    return loss.detach()


def log_metrics(loss: torch.Tensor) -> None:
    metrics = loss.repeat(1 << 20)
    dist.all_reduce(metrics)  # line: metrics
    metrics[0].item()


def load_batch() -> None:
    time.sleep(LONGEST_SECONDS)  # line: asleep


def cut_links() -> None:
    """All of this rank's own connections but that to the job's store."""
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(int(name))) as link:
            peer = link.getpeername()
            if link.family != socket.AF_UNIX and peer[1] != int(os.environ["MASTER_PORT"]):
                link.shutdown(socket.SHUT_RDWR)


def go_wrong(how: str, model: nn.Module, other: dist.ProcessGroup) -> None:
    data = torch.ones(1024, device="cuda")
    if how == "skip" and not ODD:
        log_metrics(data[0])
    elif how == "reduction":
        dist.all_reduce(data, dist.ReduceOp.MAX if ODD else dist.ReduceOp.SUM)  # line: reduction
    elif how == "crossed":
        for group in (other, None) if ODD else (None, other):
            dist.all_reduce(data, group=group)  # line: crossed
    elif how == "unpaired" and ODD:
        dist.recv(data, 0)  # line: unpaired
    elif how == "asleep" and ODD:
        load_batch()
    elif how == "slow" and ODD:
        time.sleep(1.5)
    elif how == "fault":
        train(model, bad_label=ODD).item()
    elif how == "raises" and ODD:
        raise KeyError("learning_rate")
    elif how == "broken-link" and ODD:
        cut_links()


def main() -> None:
    how = sys.argv[1]
    model: nn.Module = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)).cuda()
    train(model).item()
    dist.init_process_group("nccl", device_id=torch.device("cuda:0"))
    other = dist.new_group() if how == "crossed" else dist.group.WORLD
    assert other
    if how == "fsdp":
        model.zero_grad()
        for part in (*model.children(), model):
            fully_shard(part)
    else:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    dist.barrier(other)
    for step in range(6):
        signal.alarm(LONGEST_SECONDS)
        if step == 3:
            for group in (None, other):
                dist.distributed_c10d._set_pg_timeout(TIMEOUT, group)
            go_wrong(how, model, other)
        train(model).item()
        optimizer.step()
        optimizer.zero_grad()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
