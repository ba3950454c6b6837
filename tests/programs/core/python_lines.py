"""Usage: python_lines.py HOST_LIBRARY CASE

Allocates from many places, with the size as a tag. For python_check.py, it prints the frames that
Python itself sees there: [size, whether they are the main thread's, frames].
"""

import asyncio
import atexit
import ctypes
import gc
import itertools
import json
import os
import sys
import threading
import time

host = ctypes.CDLL(sys.argv[1])
sizes = itertools.count(1000)


def frames(frame):
    stack = []
    while frame:
        code = frame.f_code
        file = code.co_filename.replace("\udcff", "\ufffd")
        stack.append([code.co_name, file, frame.f_lineno])
        frame = frame.f_back
    return stack


def expect(size, of_main=False, keep=128):
    """Call it on the line that allocates."""
    stack = frames(sys._getframe(1))[:keep]
    os.write(1, json.dumps([size, of_main, stack]).encode() + b"\n")
    return size


def own():
    host.allocate(expect(next(sizes)))


def other():
    host.allocate_in_thread(expect(next(sizes), True), 3)
    time.sleep(0.05)  # following the main thread is rationed


def descend(depth, then):
    return descend(depth - 1, then) if depth else then()


def shapes(allocate):
    def generator():
        yield allocate()
        yield allocate()

    async def coroutine():
        await asyncio.sleep(0)
        allocate()

    class Thing:
        def __init__(self):
            allocate()

    allocate()
    allocate()
    list(generator())
    asyncio.run(coroutine())
    sorted([1], key=lambda _: [allocate() for _ in range(1)])
    for _ in range(50 if allocate is own else 1):  # until the interpreter specialises the calls
        Thing()
    descend(30, allocate)
    descend(400, allocate)
    source = "x = 1\n" * 3000 + "\n" * 700 + "max(\n0,\nallocate() or 0,\n)"
    exec(compile(source, "long.py", "exec"), {"allocate": allocate})


def case_lines():
    shapes(own)
    sys.settrace(lambda *_: None)
    descend(2, own)
    sys.settrace(None)
    thread = threading.Thread(target=shapes, args=(own,))
    thread.start()
    thread.join()


def case_main():
    shapes(other)


def case_names():
    for name, file in [
        ("café", "/tmp/é.py"),
        ("計算", "/数据/" + "模型" * 100 + ".py"),
        ("𠀀", "/🙂/a b.py"),
        ("plain", "/not-utf-8-\udcff.py"),
    ]:
        exec(compile(f"def {name}():\n own()\n{name}()", file, "exec"), {"own": own})


def case_reuse():
    addresses = []
    for i in range(100):
        code = compile("\n" * (i % 7) + "allocate()", f"made{i % 5}.py", "exec")
        addresses.append(id(code))
        exec(code, {"allocate": other if i % 50 in (8, 9) else own})
        del code
        if "t" in sys.abiflags:
            gc.collect()
    immortal = "t" in sys.abiflags and sys.version_info < (3, 14)
    assert immortal or len(set(addresses)) < len(addresses), "no address was used twice"


def case_fork():
    """The driver is only loaded before the fork: a child cannot use one that was initialised."""
    assert ctypes.CDLL("libcuda.so.1").cuMemFree_v2(ctypes.c_uint64(8)) != 0
    child = os.fork()
    if child == 0:
        case_reuse()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def spin_left(depth):
    return spin_left(depth - 1) if depth else sum(x for x in range(3))


def spin_right(depth):
    return spin_right(depth - 1) if depth else time.sleep(0)


def case_busy():
    """The main thread keeps mapping and unmapping frames. python_check.py knows who calls whom."""
    thread = threading.Thread(target=host.allocate_in_thread, args=(7, 10000))
    thread.start()
    while thread.is_alive():
        spin_left(2)
        spin_right(3)
        spin_left(500)
        time.sleep(0.0001)


def case_ending():
    class Last:
        def __del__(self, allocate=host.allocate):
            allocate(5)

    def forever():
        while True:
            host.allocate(6)

    sys.last = Last()
    line = Last.__del__.__code__.co_firstlineno + 1
    print(json.dumps([5, False, [["__del__", __file__, line]]]), flush=True)
    atexit.register(own)
    for target, args in [(descend, (300, forever)), (host.allocate_in_thread, (6, 10**9))]:
        threading.Thread(target=target, args=args, daemon=True).start()
    time.sleep(0.02)


def case_full():
    """More stacks than the table has room for: each line has two, with its free."""
    source = "def many():\n" + " allocate(8)\n" * 200
    for i in range(85):
        scope = {"allocate": host.allocate}
        exec(compile(source, f"many{i}.py", "exec"), scope)
        descend(20, scope["many"])
    descend(20, lambda: host.allocate(expect(9, keep=16)))


def case_fault():
    host.allocate(1)
    cuda, module, kernel = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    ptx = os.path.join(os.path.dirname(__file__), "kernels.ptx")
    assert cuda.cuModuleLoad(ctypes.byref(module), ptx.encode()) == 0
    assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"_Z4fillPii") == 0
    zero = ctypes.c_uint64()
    params = (ctypes.c_void_p * 2)(ctypes.addressof(zero), ctypes.addressof(zero))
    assert cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, params, None) == 0  # culprit
    assert cuda.cuCtxSynchronize() == 700


globals()["case_" + sys.argv[2]]()
