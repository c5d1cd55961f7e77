"""The digits students, many seeds at once, against a plain loop and torch.vmap."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import distill
from distill.data import digits
from scripts.benchmarks.bench import Bench, milliseconds_each, row

STEPS, RATE = 500, 0.5


def _network() -> nn.Module:
    return nn.Sequential(nn.Linear(400, 25), nn.Sigmoid(), nn.Linear(25, 10))


def _examples(seeds: int) -> list[tuple[Tensor, Tensor]]:
    """For each step, an image and its targets for every seed."""
    data, rows = digits.load(), torch.randint(digits.COUNT, (STEPS, seeds))
    return [(data.inputs.take(chosen), F.one_hot(data.labels[chosen], 10).float()) for chosen in rows]


def _cost(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum")


def _plain_ms() -> float:
    network = _network()
    optimizer = torch.optim.SGD(network.parameters(), lr=RATE)

    def step(example: tuple[Tensor, Tensor]) -> None:
        optimizer.zero_grad()
        _cost(network(example[0]), example[1]).backward()
        optimizer.step()

    return STEPS * milliseconds_each(step, _examples(1))


def _vmap_ms(seeds: int) -> float:
    networks = [_network() for _ in range(seeds)]
    stacked, _ = torch.func.stack_module_state(networks)
    forward = torch.vmap(lambda own, image: torch.func.functional_call(networks[0], own, (image,)))
    optimizer = torch.optim.SGD(stacked.values(), lr=RATE)

    def step(examples: tuple[Tensor, Tensor]) -> None:
        optimizer.zero_grad()
        _cost(forward(stacked, examples[0]), examples[1]).backward()
        optimizer.step()

    return STEPS * milliseconds_each(step, _examples(seeds)) / seeds


def students(bench: Bench) -> list[dict]:
    torch.manual_seed(0)
    rows, plain = [], _plain_ms()
    for seeds, over_plain, over_vmap in (10, 12, 2), (50, 20, None):
        ours = STEPS * bench.train("experiment=big_ideas", "condition=labels", f"seeds={seeds}").step_ms()
        work = f"digits student of {STEPS} steps, {seeds} seeds"
        rows.append(row(work, ours, "plain loop", plain, "ms", over_plain))
        rows.append(row(work, ours, "torch.vmap", _vmap_ms(seeds), "ms", over_vmap))
    return rows


def own_module(bench: Bench) -> list[dict]:
    """Ten seeds of a user's `nn.Sequential` through `distill.compare`, with Adam on batches of 32."""
    data, steps = digits.load(), bench.steps(STEPS)
    trainer = distill.Trainer(max_steps=steps, batch_size=32, patience=None)
    report = distill.compare(data, _network, None, "direct", trainer=trainer, device="cpu", out=bench.folder())
    ours = 1000 * report.summary.query("role == 'student'").train_seconds.item()
    network = _network()
    optimizer = torch.optim.Adam(network.parameters(), fused=True)

    def step(rows: Tensor) -> None:
        optimizer.zero_grad()
        F.cross_entropy(network(data.inputs.take(rows)), data.labels[rows]).backward()
        optimizer.step()

    plain = steps * milliseconds_each(step, torch.randint(digits.COUNT, (steps, 32)))
    return [row(f"a user's module for {steps} steps, 10 seeds", ours, "plain loop", plain, "ms", 4)]
