"""JAX's pool leaves too little of the GPU for another library."""

import ctypes

import jax

jax.numpy.ones(8).block_until_ready()
driver = ctypes.CDLL("libcuda.so.1")
context, buffer = ctypes.c_void_p(), ctypes.c_uint64()
free, total = ctypes.c_size_t(), ctypes.c_size_t()
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxSetCurrent(context)
driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
raise SystemExit(driver.cuMemAlloc_v2(ctypes.byref(buffer), ctypes.c_size_t(total.value // 3)))
