"""Usage: compiled.py CALL. Writes a cache as Inductor does, and faults in that call."""

import ctypes
import pickle
import runpy
import sys
from pathlib import Path

FAULTY = sys.argv[1]
KEY = "c" + "q" * 51
OUTPUT = """
# Topologically Sorted Source Nodes: [ids, words], Original ATen: [aten.add, aten.embedding]
# Graph fragment:
#   %table : Tensor = PlaceHolder[target=table]
#   %add : Tensor = call_function[target=torch.ops.aten.add.Tensor](args = (%ids, 1), kwargs = {})
#   %embedding : Tensor = call_function[target=torch.ops.aten.embedding.default](args = (%add,))
#   %relu : Tensor = call_function[target=torch.ops.aten.relu.default](args = (%embedding,))
fused_0 = async_compile.triton()

def call():
    # Topologically Sorted Source Nodes: [ids, words], Original ATen: [aten.add, aten.embedding]
    stream0 = get_raw_stream(0)
    fused_0.run("first")
    # Topologically Sorted Source Nodes: [tags], Original ATen: [aten.embedding]
    fused_0.run("reused")
    # Topologically Sorted Source Nodes: [scores], Original ATen: [aten.mm]
    extern_kernels.run("extern")
"""
MODEL = [
    "ids = ids + 1",
    "words = self.words(ids)",
    "hidden = relu(words)",
    "tags = self.tags(ids)",
    "scores = hidden @ tags",
]
suite = ctypes.CDLL("libsuite.so")


class Kernel:
    def triton(self):
        return self

    # As with Triton, no line of the program lies between the output and the driver.
    run = eval("lambda self, call: call == FAULTY and suite.suite_fault()")


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return str(path)


# The model has gained a line since its graph was cached.
model = write(Path.cwd() / "model.py", "\n".join(["import torch", *MODEL]).encode())
listing = "class GraphModule(torch.nn.Module):\n"
for number, node in enumerate(["add", "embedding", "relu", "embedding_1", "mm"], 1):
    listing += f"  # File: {model}:{number} in forward, code: {MODEL[number - 1]}\n"
    listing += f"  {node}: Tensor = operator()\n"
ends = [
    (call, f'  File "{model}", line {number}, in forward\n    {MODEL[number - 1]}\n')
    for call, number in [(11, 3), (14, 4), (16, 5)]
]
entry = {"cache_key": KEY, "inductor_post_grad_graph_str": listing, "cache_linemap": ends, "end": 1}
write(Path("cache/fxgraph/ab/fab/entry"), pickle.dumps(entry, 4))
names = {"async_compile": Kernel(), "extern_kernels": Kernel(), "get_raw_stream": int}
runpy.run_path(write(Path.cwd() / f"cache/qq/{KEY}.py", OUTPUT.encode()), names)["call"]()
suite.suite_sync()
