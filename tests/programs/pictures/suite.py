"""A fault whose test, and a kernel whose name, would be markup to a careless output."""

import ctypes
import time

import pytest

gpu = ctypes.CDLL("libsuite.so")


@pytest.mark.parametrize("n", range(3))
def test_before(n):
    assert gpu.suite_work() == 0


@pytest.mark.parametrize("n", [0], ids=['</i><script>alert("x")</script>&amp;\\'])
def test_culprit(n):
    assert gpu.suite_fault() == 0


def test_bystander():
    time.sleep(0.01)


def test_first():
    assert gpu.suite_sync() == 0


def test_after():
    assert gpu.suite_work() == 0
