"""As provoke_pytest.py."""

import ctypes
import os
import unittest

gpu = ctypes.CDLL("libsuite.so")


class Suite(unittest.TestCase):
    def test_elsewhere(self):
        self.assertNotEqual(os.environ["FAILS"], "elsewhere")

    def test_provokes(self):
        self.assertEqual(gpu.suite_refused_launch(), 1)
        self.assertEqual(gpu.suite_exhaust_memory(), 2)

    def test_then_memory(self):
        if os.environ["FAILS"] == "memory":
            self.assertEqual(gpu.suite_exhaust_memory(), 0)


if __name__ == "__main__":
    unittest.main()
