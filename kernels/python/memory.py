"""Usage: memory.py CASE [FRACTION]. Stale tensors, and ways to run out of GPU memory in PyTorch."""

import sys

import torch
from torch import nn

GIB = 1 << 30


def make_model(depth: int) -> nn.Module:
    layers = [nn.Sequential(nn.Linear(2048, 2048), nn.GELU()) for _ in range(depth)]
    return nn.Sequential(*layers).cuda()


def load_batch() -> torch.Tensor:
    return torch.randn(8192, 2048, device="cuda")  # line: batch


def leak() -> None:
    model, scores = make_model(6), []
    for _ in range(1000):
        batch = load_batch()
        scores.append(model(batch).mean())  # line: keep


def training_leak() -> None:
    """The activations come and go, and hide a slower leak."""
    model, history = make_model(6), []
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    for _ in range(10000):
        output = model(load_batch())
        output.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        history.append(output[:4096].detach().clone())  # line: history


def deep() -> None:
    make_model(60)(load_batch())


def fragments() -> None:
    def take(size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device="cuda")

    room = int(torch.cuda.mem_get_info()[1] * float(sys.argv[2])) // 8 >> 23 << 23
    whole = [take(room) for _ in range(7)]
    whole.clear()
    pairs = [(take(room // 4 * 3), take(room // 4)) for _ in range(7)]
    whole = [small for _, small in pairs]
    pairs.clear()
    take(2 * room)


def stale() -> None:
    import cupy

    add = cupy.RawKernel(
        """extern "C" __global__ void add(float *out, const float *bias)
        { int i = blockIdx.x * blockDim.x + threadIdx.x; out[i] += bias[i]; }""",
        "add",
    )
    table, out = torch.ones(4096, 4096, device="cuda"), torch.zeros(4096, 4096, device="cuda")
    torch.zeros(GIB // 16, device="cuda").sum().item()  # line: first-owner
    bias = table.t().contiguous().data_ptr()  # line: temporary
    for _ in range(2):
        for _ in range(3):
            add((65536,), (256,), (cupy.uint64(out.data_ptr()), cupy.uint64(bias)))
            print((out * 2).mean().item())
        torch.cuda.empty_cache()


def stale_graph() -> None:
    cache = torch.zeros(GIB // 16, device="cuda")  # line: cache
    graph = torch.cuda.CUDAGraph()
    cache.add_(1)
    with torch.cuda.graph(graph):
        cache.add_(1)
    graph.replay()
    cache = torch.cat([cache, cache])  # line: regrow
    torch.cuda.empty_cache()
    graph.replay()
    print(cache.sum().item())


if __name__ == "__main__":
    if len(sys.argv) > 2:
        torch.cuda.set_per_process_memory_fraction(float(sys.argv[2]))
    globals()[sys.argv[1].replace("-", "_")]()
