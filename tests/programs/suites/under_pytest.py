"""Each class is one run of pytest: under_pytest.py::TestName."""

import ctypes
import os
import signal
import subprocess
import sys
from unittest import mock

import pytest

gpu = ctypes.CDLL("libsuite.so")


class TestFault:
    @pytest.mark.parametrize("n", range(int(os.environ.get("BEFORE", "3"))))
    def test_before(self, n):
        assert gpu.suite_work() == 0

    def test_culprit(self):
        assert gpu.suite_fault() == 0

    @pytest.mark.parametrize("n", range(10))
    def test_bystander(self, n):
        pass

    def test_first(self):
        assert gpu.suite_sync() == 0

    @pytest.mark.parametrize("n", range(int(os.environ.get("AFTER", "5"))))
    def test_after(self, n):
        assert gpu.suite_work() == 0

    def test_getter(self):
        assert gpu.suite_ask() == 0


class TestFixture:
    @pytest.fixture
    def faulty(self):
        yield gpu.suite_work()
        gpu.suite_fault()

    def test_culprit(self, faulty):
        pass

    def test_first(self):
        assert gpu.suite_sync() == 0

    def test_remembered(self):
        pytest.fail("as if from a library's memory")


class TestRivals:
    def test_innocent(self):
        assert gpu.suite_launch() == 0

    def test_culprit(self):
        assert gpu.suite_fault() == 0

    def test_first(self):
        assert gpu.suite_sync() == 0


class TestOnPurpose:
    @pytest.mark.parametrize("name", ["a", "b", "c"])
    def test_refused(self, name):
        assert gpu.suite_refused_launch() == 1
        assert gpu.suite_work() == 0

    def test_memory(self):
        assert gpu.suite_exhaust_memory() == 2

    def test_memory_elsewhere(self):
        assert gpu.suite_exhaust_memory() == 2


class TestEnvironment:
    def test_before(self):
        assert gpu.suite_work() == 0

    def test_culprit(self):
        with mock.patch.dict(os.environ, clear=True):
            assert gpu.suite_fault_in_thread() == 0
            assert gpu.suite_sync() == 700


class TestChild:
    def test_culprit(self):
        code = "import ctypes; g = ctypes.CDLL('libsuite.so'); g.suite_fault(); g.suite_sync()"
        subprocess.run([sys.executable, "-c", code], check=True)


class TestKilled:
    def test_before(self):
        assert gpu.suite_work() == 0

    def test_killed(self):
        os.kill(os.getpid(), signal.SIGKILL)


class TestHealthy:
    @pytest.mark.parametrize("n", range(int(os.environ.get("BEFORE", "3"))))
    def test_work(self, n):
        assert gpu.suite_work() == 0
