"""A CuPy kernel that is given a count in bytes."""

import cupy

SOURCE = """
extern "C" __global__ void halve(float *values, long long count) {
    for (long long i = threadIdx.x; i < count; i += blockDim.x)
        values[i] *= 0.5f;
}
"""

values = cupy.zeros(10 << 20, cupy.float32)
cupy.RawKernel(SOURCE, "halve", ("-lineinfo",))((1,), (1024,), (values, cupy.int64(values.nbytes)))
print(values.sum())
