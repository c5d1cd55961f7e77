"""What learning from a teacher or a peer adds to a step, and the same passive lesson in torchdistill."""

import torch

from scripts.benchmarks import stock_text, text
from scripts.benchmarks.bench import Bench, milliseconds_each, row


def _step_ms(bench: Bench, strategy: str) -> float:
    return text.train(bench, "textcnn", "ag_news", f"strategy={strategy}", "strategy.pretrain=false").step_ms()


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


def against_torchdistill(bench: Bench) -> list[dict]:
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
    data = stock_text.load("ag_news", bench.data())
    teacher, student = (stock_text.build("textcnn", role, data) for role in ("teacher", "student"))
    box = DistillationBox(teacher, student, {}, config, torch.device("cpu"), None, False, 1)
    box.pre_epoch_process(epoch=0)

    def step(rows: torch.Tensor) -> None:
        box.post_forward_process(loss=box.forward_process(data.inputs.take(rows), data.labels[rows]))

    theirs = milliseconds_each(step, stock_text.plan(data, bench.steps(text.STOCK_STEPS), bucketed=False))
    return [row("passive step, textcnn, ag_news", _step_ms(bench, "passive"), "torchdistill", theirs, "ms", None)]
