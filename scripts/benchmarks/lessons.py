"""What learning from a teacher or a peer adds to a step, and the same passive lesson in torchdistill."""

from typing import Any

import torch

from scripts.benchmarks import stock_text, text
from scripts.benchmarks.bench import Bench, milliseconds_each, row


def _step_ms(bench: Bench, strategy: str) -> float:
    same_view = f"strategy={strategy}", "strategy.pretrain=false", "loss=mse_logits"
    return text.train(bench, "textcnn", "ag_news", *same_view).step_ms()


def run(bench: Bench) -> list[dict]:
    direct = _step_ms(bench, "direct")
    return [
        row(
            f"{strategy} step per student, textcnn, ag_news",
            _step_ms(bench, strategy),
            "direct",
            direct,
            "ms",
            1 / most,
        )
        for strategy, most in (("passive", 1.15), ("active", 1.05))
    ]


def with_views(bench: Bench) -> list[dict]:
    """The stock loop's time is for as many texts, with no view to make and no clean target to compute."""
    taught = "strategy=self_training", "strategy.pretrain=false", "dataset.labels=1000", "trainer.max_steps=150"
    ours = text.train(bench, "textcnn", "ag_news", *taught).step_ms()
    data, steps = stock_text.load("ag_news", bench.data()), bench.steps(text.STOCK_STEPS)
    stock = 4 * stock_text.step_ms("sparse", "textcnn", "student", data, steps)
    return [row("self-training step of 256 texts, textcnn, ag_news", ours, "bucketed, SparseAdam", stock, "ms", 4)]


def distillation_box(teacher: torch.nn.Module, student: torch.nn.Module) -> Any:
    from torchdistill.core.distillation import DistillationBox

    def term(loss: str, target: dict) -> dict:
        student = {"is_from_teacher": False, "module_path": ".", "io": "output"}
        wrapper = {"key": "SimpleLossWrapper", "kwargs": {"input": student, "target": target}}
        return {"criterion": {"key": loss, "kwargs": {}}, "criterion_wrapper": wrapper, "weight": 1.0}

    terms = {
        "labels": term("CrossEntropyLoss", {"uses_label": True}),
        "teacher": term("MSELoss", {"is_from_teacher": True, "module_path": ".", "io": "output"}),
    }
    config = {
        "num_epochs": 1,
        "teacher": {"forward_proc": "forward_batch_only", "requires_grad": False},
        "student": {"forward_proc": "forward_batch_only"},
        "optimizer": {"key": "Adam", "kwargs": {"lr": 0.001}},
        "criterion": {"key": "WeightedSumLoss", "kwargs": {"sub_terms": terms}},
    }
    box = DistillationBox(teacher, student, {}, config, torch.device("cpu"), None, False, 1)
    box.pre_epoch_process(epoch=0)
    return box


def against_torchdistill(bench: Bench) -> list[dict]:
    data = stock_text.load("ag_news", bench.data())
    box = distillation_box(*(stock_text.build("textcnn", role, data) for role in ("teacher", "student")))

    def step(rows: torch.Tensor) -> None:
        box.post_forward_process(loss=box.forward_process(data.inputs.take(rows), data.labels[rows]))

    theirs = milliseconds_each(step, stock_text.plan(data, bench.steps(text.STOCK_STEPS), bucketed=False))
    return [row("passive step, textcnn, ag_news", _step_ms(bench, "passive"), "torchdistill", theirs, "ms", None)]
