"""Tests that provoke errors on purpose, for pytest to run under cutrace."""

import ctypes

import pytest

cuda = ctypes.CDLL("libcuda.so.1")
INVALID_VALUE = 1


@pytest.fixture(scope="module", autouse=True)
def context():
    handle = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0) == 0
    assert cuda.cuCtxSetCurrent(handle) == 0


def bad_copy():
    return cuda.cuMemcpyDtoD_v2(ctypes.c_uint64(8), ctypes.c_uint64(16), ctypes.c_size_t(64))


def test_on_purpose():
    assert bad_copy() == INVALID_VALUE


def test_by_mistake():
    assert bad_copy() == 0
