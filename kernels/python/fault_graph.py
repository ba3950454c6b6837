"""PyTorch programs that fault in the replay of a graph."""

import argparse

import torch

LAYERS = 12


def stale() -> None:
    """One layer's table is given back to the driver while the graph still reads it."""
    tables = [torch.ones(1 << 16, 256, device="cuda") for _ in range(LAYERS)]
    rows = torch.arange(8, device="cuda")

    def forward() -> torch.Tensor:
        hidden = torch.zeros(8, 256, device="cuda")
        for table in tables:
            hidden = torch.tanh(hidden + table[rows])
        return hidden

    forward()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = forward()
    for step in range(10):
        if step == 6:
            del tables[7]
            torch.cuda.empty_cache()  # line: drop
        graph.replay()
        print(result.sum().item())


def compiled() -> None:
    """A late step has an index that is out of range."""
    weights = torch.randn(LAYERS, 64, 64, device="cuda")
    table = torch.randn(100, 64, device="cuda")

    @torch.compile(mode="reduce-overhead")
    def forward(hidden: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        for layer in range(LAYERS):
            hidden = torch.relu(hidden @ weights[layer])
            if layer == 7:
                hidden = hidden + table[rows]
        return hidden

    for step in range(10):
        rows = torch.full((8,), 5000 if step == 8 else step, device="cuda")
        print(forward(torch.ones(8, 64, device="cuda"), rows).sum().item())  # line: step


def main() -> None:
    programs = {"stale": stale, "compiled": compiled}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=programs)
    programs[parser.parse_args().program]()


if __name__ == "__main__":
    main()
