"""Two ranks on the fake NCCL, which they reach through dlsym. The second waits for its data."""

import ctypes
import os
import signal
import time


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_char * 128)]


def next_batch(step):
    if rank and step == 2:
        time.sleep(30)


child = os.fork()
rank = 0 if child else 1
cuda, nccl = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnccl.so.2")
context, comm = ctypes.c_void_p(), ctypes.c_void_p()
assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
assert nccl.ncclCommInitRank(ctypes.byref(comm), 2, UniqueId(b"meeting"), rank) == 0
signal.alarm(4)
for step in range(3):
    next_batch(step)
    assert nccl.ncclAllReduce(None, None, ctypes.c_size_t(8), 7, 0, comm, None) == 0
    cuda.cuCtxSynchronize()
