"""The text models and their training loops as they are written in stock PyTorch.

plain   padded random batches and Adam: the loop of tutorials and distillation toolkits
fused   batches of equal length and fused Adam: the fastest stock loop with Adam's result
sparse  the same with SparseAdam for the word table: faster still, but another optimizer
"""

import sys
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.data.dataset import Dataset
from distill.data.text import sets as text_sets
from scripts.benchmarks.bench import milliseconds_each

WIDTH, BATCH = 300, 64


class CNN(nn.Module):
    def __init__(self, words: int, classes: int, teacher: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, WIDTH)
        self.convolutions = nn.ModuleList(nn.Conv1d(WIDTH, 32, size) for size in range(2, 6 if teacher else 4))
        self.second = nn.Sequential(nn.Conv1d(32, 16, 2), nn.ReLU()) if teacher else nn.Identity()
        self.head = nn.Linear(48 if teacher else 64, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        if (missing := len(self.convolutions) + 1 - tokens.shape[1]) > 0:
            tokens = F.pad(tokens, (0, missing))
        vectors, lengths = self.embedding(tokens).transpose(1, 2), tokens.count_nonzero(1).view(-1, 1, 1)
        pooled = []
        for size, convolution in enumerate(self.convolutions, 2):
            scores = convolution(vectors)
            outside = torch.arange(scores.shape[2], device=tokens.device) > (lengths - size).clamp(min=0)
            pooled.append(scores.masked_fill(outside, -torch.inf).max(2).values)
        return self.head(self.second(torch.stack(pooled, 2).relu()).flatten(1))


class LSTM(nn.Module):
    """Padded, not packed, which is the faster of the two on a CPU."""

    def __init__(self, words: int, classes: int, teacher: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, WIDTH)
        self.lstm = nn.LSTM(WIDTH, 300 if teacher else 150, batch_first=True, bidirectional=teacher)
        self.head = nn.Linear(600 if teacher else 150, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.lstm(self.embedding(tokens))
        size = self.lstm.hidden_size
        last = states[torch.arange(len(tokens)), tokens.count_nonzero(1) - 1, :size]
        return self.head(torch.cat([last, states[:, 0, size:]], 1) if self.lstm.bidirectional else last)


@cache
def load(name: str, data_dir: Path) -> Dataset:
    return text_sets.load(name, data_dir)


def build(family: str, role: str, data: Dataset) -> CNN | LSTM:
    torch.manual_seed(0)
    kind = CNN if family == "textcnn" else LSTM
    model = kind(len(data.inputs.form["vocabulary"]), len(data.classes), role == "teacher")
    nn.init.normal_(model.embedding.weight, std=0.1)
    return model


def plan(data: Dataset, steps: int, bucketed: bool) -> list[Tensor]:
    """Batches of training rows. Bucketed ones are spread evenly from the shortest texts to the longest."""
    rows = torch.randperm(len(data.labels), generator=torch.Generator().manual_seed(0))
    rows = rows[~torch.isin(rows, data.test_rows)]
    if not bucketed:
        return list(rows.split(BATCH)[:steps])
    batches = rows[data.inputs.lengths[rows].argsort(stable=True)].split(BATCH)
    return [batches[int((step + 0.5) / steps * len(batches))] for step in range(steps)]


def step_ms(loop: str, family: str, role: str, data: Dataset, steps: int, device: str = "cpu") -> float:
    model = build(family, role, data).to(device)
    table, *rest = model.parameters()
    model.embedding.sparse = loop == "sparse"
    if loop == "sparse":
        optimizers = [torch.optim.SparseAdam([table]), torch.optim.Adam(rest, fused=True)]
    else:
        optimizers = [torch.optim.Adam([table, *rest], fused=True if loop == "fused" else None)]

    def step(rows: Tensor) -> None:
        model.zero_grad()
        F.cross_entropy(model(data.inputs.take(rows).to(device)), data.labels[rows].to(device)).backward()
        for optimizer in optimizers:
            optimizer.step()

    return milliseconds_each(step, plan(data, steps, loop != "plain"), torch.get_device_module(device).synchronize)


if __name__ == "__main__":  # the plain loop in a process of its own, for its memory
    family, name, data_dir, steps = sys.argv[1:]
    step_ms("plain", family, "student", load(name, Path(data_dir)), int(steps))
