"""Usage: allocate.py COUNT [kill | fail | wait]

Allocates and frees COUNT buffers through the driver. Then it exits, kills itself, exits after a
failing call, or creates the file `ready` and waits for the file `go`.
"""

import ctypes
import os
import signal
import sys
import time

count, *ending = sys.argv[1:]
cuda = ctypes.CDLL("libcuda.so.1")
context, buffer = ctypes.c_void_p(), ctypes.c_uint64()
assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
for _ in range(int(count)):
    assert cuda.cuMemAlloc_v2(ctypes.byref(buffer), ctypes.c_size_t(256)) == 0
    assert cuda.cuMemFree_v2(buffer) == 0

if ending == ["kill"]:
    os.kill(os.getpid(), signal.SIGKILL)
if ending == ["fail"]:
    assert cuda.cuMemFree_v2(ctypes.c_uint64(8)) != 0
    sys.exit(3)
if ending == ["wait"]:
    open("ready", "w").close()
    deadline = time.monotonic() + 60
    while not os.path.exists("go") and time.monotonic() < deadline:
        time.sleep(0.02)
