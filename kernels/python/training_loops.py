"""Healthy training in the frameworks' own loops, whose output is the same on every run."""

import argparse
import logging
import tempfile
from typing import Any

import torch
from torch import nn


def trainer() -> None:
    import transformers

    transformers.logging.set_verbosity_error()
    config = transformers.GPT2Config(vocab_size=500, n_embd=64, n_layer=2, n_head=2)
    model = transformers.GPT2LMHeadModel(config)
    samples = [{"input_ids": ids, "labels": ids} for ids in torch.randint(500, (64, 32))]
    with tempfile.TemporaryDirectory() as folder:
        options = transformers.TrainingArguments(
            folder,
            max_steps=12,
            gradient_checkpointing=True,
            disable_tqdm=True,
            report_to=[],
            save_strategy="no",
        )
        loop = transformers.Trainer(model, options, train_dataset=samples)
        loop.remove_callback(transformers.PrinterCallback)
        print(f"loss {loop.train().training_loss:.3f}")


def network() -> nn.Module:
    return nn.Sequential(nn.Embedding(100, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 100))


def lightning_fit() -> None:
    import pytorch_lightning as lightning

    class Module(lightning.LightningModule):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = network()

        def training_step(self, batch: torch.Tensor) -> torch.Tensor:
            return nn.functional.cross_entropy(self.network(batch), batch)

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.AdamW(self.parameters(), lr=0.01)

    module = Module()
    loader: Any = torch.utils.data.DataLoader(torch.arange(256) % 100, batch_size=32)
    lightning.Trainer(devices=1, max_epochs=3, barebones=True).fit(module, loader)
    print(f"loss {module.training_step(torch.arange(100, device=module.device)).item():.3f}")


def compiled() -> None:
    model = torch.compile(network().cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    ids = torch.arange(100, device="cuda")
    for _ in range(5):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(ids), ids)
        loss.backward()
        optimizer.step()
        print(f"loss {loss.item():.3f}")


PROGRAMS = {"trainer": trainer, "lightning": lightning_fit, "compiled": compiled}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    # The frameworks' warnings carry times and process ids.
    logging.disable(logging.WARNING)
    torch.manual_seed(1)
    PROGRAMS[parser.parse_args().program]()
