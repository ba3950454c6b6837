"""A test that passes and leaves a stream at a wait, and one that then waits for the stream."""

import ctypes
from pathlib import Path

cuda = ctypes.CDLL("libcuda.so.1")
context, flag = ctypes.c_void_p(), ctypes.c_void_p()


def test_leaves_a_wait():
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuMemAlloc_v2(ctypes.byref(flag), ctypes.c_size_t(4)) == 0
    assert cuda.cuMemsetD32_v2(flag, 0, ctypes.c_size_t(1)) == 0
    assert cuda.cuCtxSynchronize() == 0
    assert cuda.cuStreamWaitValue32_v2(None, flag, 1, 0) == 0


def test_waits():
    Path("ready").touch()
    cuda.cuCtxSynchronize()
