"""One test launches a fault and passes. Runs under pytest, or as a program under unittest."""

import unittest
from collections.abc import Callable

import torch

LATER = 200


class Suite(unittest.TestCase):
    table: torch.Tensor
    wild: torch.Tensor

    @classmethod
    def setUpClass(cls) -> None:
        cls.table = torch.ones(1000, 64, device="cuda")
        # One bad index: with hundreds, the driver can hang if other processes assert meanwhile.
        cls.wild = torch.tensor([1] * 255 + [5000], device="cuda")

    def test_a_trains(self) -> None:
        weights = self.table.clone().requires_grad_()
        (weights * 2).sum().backward()  # type: ignore[no-untyped-call]
        torch.nn.functional.embedding(self.wild * 0, self.table)
        torch.cuda.synchronize()

    def test_b_culprit(self) -> None:
        # Holds the fault back until this test is over.
        torch.cuda._sleep(500_000_000)  # type: ignore[attr-defined]
        torch.nn.functional.embedding(self.wild, self.table)  # line: launch

    def test_c_first(self) -> None:
        torch.cuda.synchronize()


def later_test(number: int) -> Callable[[Suite], None]:
    def test(self: Suite) -> None:
        if number % 2:
            self.assertEqual(self.table.sum().item(), 64000)
        else:
            self.assertEqual(torch.ones(4, device="cuda").tolist(), [1] * 4)

    return test


for number in range(LATER):
    setattr(Suite, f"test_d_later_{number:03}", later_test(number))

if __name__ == "__main__":
    unittest.main()
