"""A jitted JAX step, which XLA runs as a graph. In one step a Pallas kernel gets a wild index."""

from typing import Any

import jax
import numpy
from jax.experimental import pallas
from jax.experimental.pallas import triton

LANES = 128


def gather_rows(values: Any, indices: Any, result: Any) -> None:
    result[...] = values[indices[...]]


@jax.jit
def step(state: jax.Array, indices: jax.Array) -> jax.Array:
    gather = pallas.pallas_call(
        gather_rows,
        out_shape=jax.ShapeDtypeStruct((LANES,), numpy.float32),
        compiler_params=triton.CompilerParams(),
        name="gather_rows",
    )
    for layer in range(12):
        state = jax.numpy.tanh(state @ state)
        if layer == 7:
            state += gather(state[0], indices)
    return state


def main() -> None:
    state = jax.numpy.eye(LANES)
    # Indices have 32 bits: spread them over all 16 GiB in reach, most of which is unmapped.
    lanes = numpy.arange(LANES, dtype=numpy.int32)
    near, far = jax.device_put((lanes, (lanes - LANES // 2) * 2**25))
    for number in range(40):
        state = step(state, far if number == 25 else near)
    print(numpy.asarray(state).sum())


if __name__ == "__main__":
    main()
