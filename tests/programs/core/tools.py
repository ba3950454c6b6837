"""Reaches NVVM, NVRTC and NVML through ctypes, as Numba and the NVML bindings do."""

import _ctypes
import ctypes
import os
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

IR = """target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
define void @k() {
  ret void
}
!nvvmir.version = !{!0}
!0 = !{i32 %d, i32 %d}
"""


def compile_with(library, option):
    program, options = c_void_p(), (c_char_p * 1)(option.encode())
    if hasattr(library, "nvrtcVersion"):
        library.nvrtcCreateProgram(byref(program), b"__global__ void k() {}", b"k", 0, None, None)
        result = library.nvrtcCompileProgram(program, 1, options)
    else:
        version = [c_int() for _ in range(4)]
        library.nvvmIRVersion(*map(byref, version))
        text = (IR % (version[0].value, version[1].value)).encode()
        library.nvvmCreateProgram(byref(program))
        library.nvvmAddModuleToProgram(program, text, c_size_t(len(text)), b"k")
        result = library.nvvmCompileProgram(program, 1, options)
    print(option, "gave", result)
    return result


def try_options(name, *options):
    """Ends as the last compilation did."""
    library = ctypes.CDLL(name, os.RTLD_DEEPBIND)
    return [compile_with(library, option) for option in options][-1] != 0


def probe(name, *options):
    try_options(name, *options)
    return 0


def copies(option, *names):
    """Holds all the copies at once, then unloads them and starts over."""
    for _ in range(2):
        libraries = [ctypes.CDLL(name) for name in names]
        for library in libraries:
            compile_with(library, option)
        for library in libraries:
            _ctypes.dlclose(library._handle)
    return 1


def then_load(name, option):
    """Starts the driver only after a compilation has failed."""
    try_options(name, option)
    driver, context, module = ctypes.CDLL("libcuda.so.1"), c_void_p(), c_void_p()
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(byref(context), 0)
    driver.cuCtxSetCurrent(context)
    driver.cuModuleLoadData(byref(module), b"")
    return 0


def nvml(need="required"):
    library = ctypes.CDLL("libnvidia-ml.so.1")
    device, count, memory, entry = c_void_p(), c_uint(), (c_uint64 * 3)(), (c_uint64 * 3)()
    processes = library.nvmlDeviceGetComputeRunningProcesses_v3
    failed = (
        library.nvmlInit_v2()
        or library.nvmlDeviceGetHandleByIndex_v2(0, byref(device))
        or library.nvmlDeviceGetMemoryInfo(device, memory)
        or processes(device, byref(count), None) != 7
        or processes(device, byref(count), entry)
        or entry[1] == 2**64 - 1
    )
    print("NVML failed" if failed else "NVML worked")
    return bool(failed) and need == "required"


if __name__ == "__main__":
    scenarios = {
        "compile": try_options,
        "probe": probe,
        "copies": copies,
        "careless": then_load,
        "nvml": nvml,
    }
    sys.exit(int(scenarios[sys.argv[1]](*sys.argv[2:])))
