"""Tests that pass although they provoke an error, and tests that then crash."""

import ctypes
import os

import deaths


def test_shortage():
    buffer = ctypes.c_void_p()
    assert deaths.use_gpu().cuMemAlloc_v2(ctypes.byref(buffer), ctypes.c_size_t(1 << 50)) != 0


def test_fault():
    driver = deaths.use_gpu()
    module, kernel, null = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64()
    assert driver.cuModuleLoad(ctypes.byref(module), os.environb[b"PTX"]) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"_Z7scatterPil") == 0
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(null), ctypes.addressof(null))
    assert driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None) == 0
    assert driver.cuCtxSynchronize() != 0


def test_segv():
    ctypes.string_at(0)


def test_victim():
    if ctypes.CDLL("libcuda.so.1").cuCtxSynchronize():
        os.abort()
