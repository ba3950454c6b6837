"""Triton kernels with a wrapped offset (wrap) or a misaligned TMA copy (tma)."""

import sys

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def first_columns(scores, heads, row_length, WIDTH: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, WIDTH)
    head = tl.load(scores + row * row_length + columns)  # line: load
    tl.store(heads + row * WIDTH + columns, head)


@triton.jit
def sum_window(image, total, left):
    tl.store(total, tl.sum(image.load([0, left]).to(tl.float32)))  # line: tma


def wrap():
    for rows in (1000, 30000):
        scores = torch.empty(rows, 100000, device="cuda", dtype=torch.float16)  # line: allocate
        heads = torch.empty(rows, 32, device="cuda", dtype=torch.float16)
        first_columns[(rows,)](scores, heads, scores.stride(0), 32)
        print(heads.isnan().any().item())


def tma():
    image = torch.ones(32, 512, device="cuda", dtype=torch.float16)
    total = torch.zeros(1, device="cuda")
    sum_window[(1,)](TensorDescriptor.from_tensor(image, [32, 64]), total, 21)
    print(total.item())


{"wrap": wrap, "tma": tma}[sys.argv[1]]()
