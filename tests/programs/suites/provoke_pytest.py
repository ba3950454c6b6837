"""One test provokes errors and passes. FAILS=memory makes another fail for want of memory."""

import ctypes
import os
import unittest

gpu = ctypes.CDLL("libsuite.so")


def test_elsewhere():
    assert os.environ["FAILS"] != "elsewhere"


def test_provokes():
    assert gpu.suite_refused_launch() == 1
    assert gpu.suite_exhaust_memory() == 2


class TestCase(unittest.TestCase):
    def test_memory(self):
        with self.subTest():
            if os.environ["FAILS"] == "memory":
                result = gpu.suite_exhaust_memory()
                gpu.suite_work()  # as when pytest prints a tensor
                self.assertEqual(result, 0)
