"""A ResNet's distillation step on CIFAR-sized images, against torchdistill's."""

import torch

import distill
from distill.models.resnet import ResNet
from scripts.benchmarks.bench import Bench, milliseconds_each, row
from scripts.benchmarks.lessons import distillation_box

BATCH, STEPS = 64, 6
SHAPE, WIDTHS = (3, 32, 32), (16, 16, 32, 64)


class StockResNet(ResNet):
    """The same layers in PyTorch's default memory layout, as torchdistill's own models have them."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.stages(self.stem(images)).mean((2, 3)))


def run(bench: Bench) -> list[dict]:
    """resnet56 teaches resnet20. Both sides run the teacher at every step, as they must under augmentation."""
    images, labels = torch.randn(STEPS * BATCH + 10, *SHAPE), torch.arange(STEPS * BATCH + 10) % 10
    data = distill.from_tensors(images[10:], labels[10:], test=(images[:10], labels[:10]))
    report = distill.compare(
        data,
        lambda: ResNet(SHAPE, 10, 20, WIDTHS),
        distill.trained(ResNet(SHAPE, 10, 56, WIDTHS)),
        "passive",
        "mse_logits",
        view="crop_flip",
        options=distill.StrategyOptions(pretrain=False),
        trainer=distill.Trainer(epochs=1 if bench.quick else 3),
        seeds=1,
        device="cpu",
        out=bench.folder(),
    )
    ours = report.summary.query("role == 'student'").iloc[0]
    box = distillation_box(StockResNet(SHAPE, 10, 56, WIDTHS), StockResNet(SHAPE, 10, 20, WIDTHS))

    def step(rows: torch.Tensor) -> None:
        box.post_forward_process(loss=box.forward_process(images[rows], labels[rows]))

    theirs = milliseconds_each(step, torch.arange(STEPS * BATCH).split(BATCH))
    work = "passive step, resnet20 from resnet56"
    return [row(work, 1000 * ours.train_seconds / ours.steps, "torchdistill", theirs, "ms", 1.5)]
