"""A Numba kernel that writes through an index far outside its array."""

import numpy

numpy.row_stack = numpy.vstack  # numba-cuda still wants this, which NumPy 2.5 dropped

from numba import cuda  # noqa: E402


@cuda.jit(lineinfo=True)
def mark(flags, places):
    flags[places[cuda.grid(1)]] = 1  # line: store


flags = cuda.device_array(10 << 20, numpy.float32)
places = numpy.arange(128)
places[5] = -3_000_000_000
mark[1, 128](flags, cuda.to_device(places))
cuda.synchronize()
