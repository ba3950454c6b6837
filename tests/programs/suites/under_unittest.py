"""Each class is one run: under_unittest.py Name."""

import ctypes
import unittest

gpu = ctypes.CDLL("libsuite.so")


class Shared:
    def test_b_inherited(self):
        self.assertEqual(self.action(), 0)


class Innocent(Shared, unittest.TestCase):
    action = staticmethod(gpu.suite_work)


class Guilty(Shared, unittest.TestCase):
    action = staticmethod(gpu.suite_fault)

    def test_c_first(self):
        self.assertEqual(gpu.suite_sync(), 0)

    def test_d_getter(self):
        self.assertEqual(gpu.suite_ask(), 0)


def generated():
    def template(self):
        self.assertEqual(gpu.suite_work(), 0)

    return template


for number in range(3):
    setattr(Guilty, f"test_e_{number}", generated())


class InSetUp(unittest.TestCase):
    def setUp(self):
        gpu.suite_fault()

    def test_only(self):
        self.assertEqual(gpu.suite_sync(), 0)


class InSetUpClass(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        gpu.suite_fault()

    def test_only(self):
        self.assertEqual(gpu.suite_sync(), 0)


class InTearDownClass(unittest.TestCase):
    @classmethod
    def tearDownClass(cls):
        gpu.suite_fault()
        gpu.suite_sync()

    def test_only(self):
        self.assertEqual(gpu.suite_work(), 0)


class InThread(unittest.TestCase):
    def test_a_before(self):
        self.assertEqual(gpu.suite_work(), 0)

    def test_b_culprit(self):
        gpu.suite_fault_in_thread()

    def test_c_first(self):
        self.assertEqual(gpu.suite_sync(), 0)


def descend(depth, action):
    return descend(depth - 1, action) if depth else action()


class Deep(unittest.TestCase):
    """The recorder keeps only the innermost frames, and so cannot see the runner's."""

    def test_a_before(self):
        self.assertEqual(gpu.suite_work(), 0)

    def test_b_culprit(self):
        descend(300, gpu.suite_fault)

    def test_c_first(self):
        self.assertEqual(descend(300, gpu.suite_sync), 0)


if __name__ == "__main__":
    unittest.main()
