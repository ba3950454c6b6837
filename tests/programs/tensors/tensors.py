"""Usage: tensors.py CASE. Mistakes with tensors, on the stand-in for PyTorch."""

import os
import sys
import threading

import torch
from torch.nn.modules.module import Linear, Module

MIB, GIB = 1 << 20, 1 << 30
FAR = 1 << 34


def churn(count, size=4096):
    for _ in range(count):
        scratch = torch.Tensor(size)
        torch.launch(torch.GATHER, scratch.address)


def warm_up():
    torch.Tensor(64 * MIB)  # line: first-owner


def stale_address():
    warm_up()
    bias = torch.Tensor(32 * MIB)  # line: made
    address = bias.address
    torch.launch(torch.GATHER, address)
    del bias  # line: dropped
    return address


def stale():
    address = stale_address()
    for _ in range(int(sys.argv[2])):
        torch.Tensor(32 * MIB)  # line: squatter
    torch.launch(torch.GATHER, address)
    torch.synchronize()
    torch.empty_cache()  # line: released
    torch.launch(torch.GATHER, address)
    torch.synchronize()


def stale_unused():
    warm_up()
    address = torch.Tensor(32 * MIB).address  # line: temporary
    torch.empty_cache()
    torch.launch(torch.GATHER, address)
    torch.synchronize()


def stale_data():
    torch.launch(torch.CHECK_INDEX, stale_address(), FAR)
    torch.synchronize()


def overrun():
    """By the time that the fault is seen, other tensors have had the address."""
    churn(3)
    neighbour = torch.Tensor(512)
    indexes = torch.Tensor(4096)  # line: small
    torch.launch(torch.SCATTER, indexes.address, FAR)
    del indexes
    churn(50)
    torch.synchronize()
    del neighbour


def in_thread():
    worker = threading.Thread(target=overrun)
    torch.Tensor(512)
    worker.start()
    worker.join()


def graph():
    warm_up()
    cache = torch.Tensor(32 * MIB)  # line: cache
    churn(1)
    torch.call("begin_capture")
    torch.launch(torch.GATHER, cache.address)
    torch.call("end_capture")
    torch.call("replay")
    torch.synchronize()
    cache = None  # line: replaced
    torch.Tensor(32 * MIB)
    torch.empty_cache()
    torch.call("replay")
    torch.synchronize()


class Net(Module):
    def __init__(self, depth):
        self.layers = [Linear() for _ in range(depth)]

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)  # line: layer
        return x


def leak():
    weights = [torch.Tensor(GIB) for _ in range(8)]  # line: weights
    churn(300)
    net, results = Net(3), []
    while weights:
        batch = torch.Tensor(256 * MIB)  # line: batch
        results.append(net(batch))  # line: keep


def limit():
    torch.limit = 20 * GIB + 300 * MIB  # so the last pass gets its batch, and nothing more
    leak()


def deep():
    Net(400)(torch.Tensor(256 * MIB))


def fragments():
    whole = [torch.Tensor(4 * GIB) for _ in range(19)]
    whole.clear()
    pairs = [(torch.Tensor(3 * GIB), torch.Tensor(GIB)) for _ in range(19)]
    pairs = [small for _, small in pairs]
    torch.Tensor(6 * GIB)


def starve():
    torch.Tensor(78 * GIB)
    result = torch.ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(
        torch.ctypes.byref(torch.ctypes.c_uint64()), torch.ctypes.c_size_t(4 * GIB)
    )
    sys.exit(result)


def recover():
    torch.limit = GIB
    for size in (4 * GIB, 2 * GIB, GIB // 2):
        try:
            churn(2, size)
        except torch.OutOfMemoryError:
            print("too large:", size)


def recover_then_fail():
    recover()
    sys.exit("KeyError: 'learning_rate'")


def recover_then_leak():
    for _ in range(12):
        recover()
    limit()


def fork():
    held = [torch.Tensor(4096)]
    if not os.fork():
        held.clear()
        os._exit(0)
    print(os.wait()[1])


globals()[sys.argv[1].replace("-", "_")]()
