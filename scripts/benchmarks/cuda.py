"""Ten seeds of the MLP, and TextCNN, against the plain loop on the same GPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.data import digits
from distill.errors import UserError
from scripts.benchmarks import stock_text, text
from scripts.benchmarks.bench import Bench, milliseconds_each, row


def _plain_mlp_ms(steps: int, device: str) -> float:
    data = digits.load()
    network = nn.Sequential(nn.Linear(400, 32), nn.ReLU(), nn.Linear(32, 10)).to(device)
    optimizer = torch.optim.Adam(network.parameters())

    def step(rows: Tensor) -> None:
        optimizer.zero_grad()
        F.cross_entropy(network(data.inputs.take(rows).to(device)), data.labels[rows].to(device)).backward()
        optimizer.step()

    plan = list(torch.randint(digits.COUNT, (steps, 64)))
    return milliseconds_each(step, plan, torch.get_device_module(device).synchronize)


def compare(bench: Bench, device: str) -> list[dict]:
    steps = bench.steps(2000)
    mlp = bench.train("seeds=10", f"trainer.max_steps={steps}", device=device).step_ms()
    cnn = text.train(bench, "textcnn", "ag_news", f"trainer.max_steps={steps}", device=device).step_ms()
    data = stock_text.load("ag_news", bench.data())
    plain_cnn = stock_text.step_ms("plain", "textcnn", "student", data, bench.steps(200), device)
    return [
        row(f"mlp step per seed, 10 seeds, {device}", mlp, "plain loop", _plain_mlp_ms(steps, device), "ms", 10),
        row(f"textcnn student step, ag_news, {device}", cnn, "plain loop", plain_cnn, "ms", 3),
    ]


def run(bench: Bench) -> list[dict]:
    if not torch.cuda.is_available():
        raise UserError("PyTorch finds no CUDA device.")
    return compare(bench, "cuda")
