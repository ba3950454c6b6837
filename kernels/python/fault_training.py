"""Faults deep inside a model, in backward, and in compiled code."""

import argparse
from typing import Any

import torch
from torch import nn


def positions() -> None:
    """The last batch is longer than the model has positions."""
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_positions=128, n_embd=256, n_layer=2, n_head=4)).cuda()
    for length in (96, 128, 130):
        ids = torch.randint(50257, (2, length), device="cuda")
        loss = model(input_ids=ids, labels=ids).loss  # line: model
        loss.backward()
        print(loss.item())


class Router(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Linear(64, 16)
        self.choice = torch.zeros(32, 2, dtype=torch.long, device="cuda")

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        scores = self.gate(values).softmax(-1)
        self.choice.data.copy_(scores.topk(2).indices)
        chosen = scores.gather(1, self.choice)  # line: route
        same = scores.gather(1, scores.argmax(-1, keepdim=True))
        return values * (chosen.sum(-1, keepdim=True) + same)


def backward() -> None:
    """The indices that a gather saved are reset before its backward reads them."""
    router = Router()
    model = nn.Sequential(nn.Linear(64, 64), router, nn.Linear(64, 10)).cuda()
    for step in range(4):
        loss = model(torch.randn(32, 64, device="cuda")).square().mean()
        if step == 3:
            router.choice.data.fill_(-1)
        loss.backward()
        print(loss.item())


class Shuffle(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: torch.Tensor, order: torch.Tensor) -> torch.Tensor:
        context.order = order
        return values[order]

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient[context.order + 1], None  # line: unshuffle


def custom() -> None:
    """A backward that is written in Python is off by one."""
    values = torch.ones(32, device="cuda", requires_grad=True)
    shuffled = Shuffle.apply(values * 2, torch.randperm(32, device="cuda"))  # line: shuffle
    shuffled.sum().backward()
    print(values.grad)


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(100, 64)
        self.out = nn.Linear(64, 8)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        vectors = self.words(ids)  # line: words
        hidden = torch.relu(vectors) * 2
        scores: torch.Tensor = self.out(hidden)
        return scores


def compiled() -> None:
    """The bad lookup is the first of several lines that become one kernel."""
    model = torch.compile(Tagger().cuda())
    for highest in (50, 99, 100):
        print(model(torch.full((32,), highest, device="cuda")).sum().item())


PROGRAMS = {"positions": positions, "backward": backward, "custom": custom, "compiled": compiled}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    PROGRAMS[parser.parse_args().program]()
