"""Usage: backward.py SCENARIO, beside the stand-in for PyTorch's library."""

import ctypes
import sys
import threading

torch = ctypes.CDLL("./libtorch_cpu.so")


def forward(faulty):
    torch.gather(False, False)
    torch.gather(faulty == "gather", False)  # gather
    torch.slice(faulty == "view")
    torch.gather(False, faulty == "throws")  # view


def forward_elsewhere():
    for _ in range(100):
        torch.gather(False, False)


for step in range(3):
    forward(sys.argv[1] if step == 2 else None)
    # Its nodes have the same numbers as this thread's.
    other = threading.Thread(target=forward_elsewhere)
    other.start()
    other.join()
    print("thrown:", torch.backward())  # backward
torch.suite_sync()
