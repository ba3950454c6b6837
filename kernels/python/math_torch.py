"""PyTorch operations that end in a refusal of cuDNN or cuBLASLt, and some that search past them."""

import sys

import torch
from torch import nn


def recurrent():
    return nn.GRU(4, 4)(torch.randn(66000, 1, 4))[0]  # line: recurrent


def integers():
    left = torch.ones(64, 17, dtype=torch.int8).t()
    return torch._int_mm(left, torch.ones(64, 24, dtype=torch.int8))  # line: integers


def search():
    """Healthy on the GPU; it then fails for a reason of its own."""
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    for dtype in (torch.half, torch.float):
        layers = nn.Conv2d(3, 24, 5, 2), nn.Conv2d(24, 24, 3, groups=24), nn.LazyLinear(7)
        model = nn.Sequential(*layers).to(dtype)
        model(torch.randn(5, 3, 33, 47, dtype=dtype)).sum().backward()
    torch.linalg.svd(torch.fft.rfft2(torch.randn(12, 14)).abs())
    print("trained")
    sys.exit(1)


torch.set_default_device("cuda")
torch.ones(8).sum().item()
print(globals()[sys.argv[1]]().sum().item())
