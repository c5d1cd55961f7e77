"""Where a learner stands on one seed, and how that is kept in the store."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from distill.errors import UserError
from distill.models.build import facts
from distill.models.saved import SavedModel, read_weights, save_model
from distill.plan.lessons import Learner, Lesson
from distill.recipe import Recipe
from distill.results.records import Result
from distill.runner.keys import fingerprint, training_code
from distill.runner.leaks import exposure, refuse_if_exposed
from distill.runner.store import Store
from distill.training.lab import Lab
from distill.training.selection import Keeper

RECORD = "record.json"


@dataclass(frozen=True)
class Standing:
    key: str = ""  # a hash of all that made it; empty before its first lesson
    model: Path | None = None
    lessons: int = 0
    examples: int = 0
    predicted: list[int] = field(default_factory=list)  # for the test rows
    result: Result = field(default_factory=lambda: Result("", 0, 0))

    def failed(self, error: str) -> "Standing":
        earlier = self.result
        result = Result("", 0, 0, error, steps=earlier.steps, train_seconds=earlier.train_seconds, curve=earlier.curve)
        return Standing(result=result)


def load(learner: Learner, standing: Standing, seed: int, lab: Lab) -> nn.Module:
    model = lab.model(learner, seed, fresh=standing.model is None)
    refuse_if_it_saw_the_test_set(learner, model, seed, lab)
    if standing.model:
        model.load_state_dict(read_weights(standing.model))
    return model


def write_lesson(store: Store, key: str, keeper: Keeper, seed: int, seconds: float, labels: int, lab: Lab) -> None:
    """Score a finished lesson's learners on the test set, and store them. Every process of a job calls this."""
    test = lab.split(seed).test
    learners = []
    for learner, model in keeper.models.items():
        record = keeper.records[learner]
        scores = {} if keeper.error else _test_scores(lab.logits(learner, model, test), test, lab)
        best = record.best[0] if record.best else None
        learners.append({"curve": record.curve, "validation_accuracy": best, "parameters": _size(model), **scores})

    def write() -> None:
        with store.writing(key) as folder:
            content = {"error": keeper.error, "seconds": seconds, "labels": labels, "learners": learners}
            (folder / RECORD).write_text(json.dumps(content))
            for number, (learner, model) in enumerate(() if keeper.error else keeper.models.items()):
                recipe = Recipe(learner.model.target, learner.model.arguments(seed=seed, **facts(lab.data)))
                trained_on = exposure(lab.inputs(learner, model), lab.split(seed))
                saved = SavedModel(model, lab.data.classes, lab.inputs(learner, model).form, trained_on)
                save_model(folder / str(number), saved, recipe)

    lab.world.on_leader(write)


def after_lesson(store: Store, key: str, lesson: Lesson, before: dict[Learner, Standing]) -> dict[Learner, Standing]:
    content = json.loads((store.path(key) / RECORD).read_bytes())
    after = {}
    for number, (learner, record) in enumerate(zip(lesson.terms, content["learners"], strict=True)):
        standing = before.get(learner, Standing())
        earlier = standing.result
        curve = earlier.curve + [
            point
            | {"lesson": standing.lessons, "step": earlier.steps + point["step"]}
            | {"examples": standing.examples + point["examples"]}
            for point in record.pop("curve")
        ]
        last = curve[-1] if curve else {"step": 0, "examples": 0}
        predicted = record.pop("predicted", [])
        seconds, labels = earlier.train_seconds + content["seconds"], max(earlier.labels, content["labels"])
        result = replace(earlier, curve=curve, steps=int(last["step"]), train_seconds=seconds, labels=labels, **record)
        model = store.path(key) / str(number)
        standing = Standing(f"{key}/{number}", model, standing.lessons + 1, int(last["examples"]), predicted, result)
        after[learner] = standing.failed(content["error"]) if content["error"] else standing
    return after


def trained_elsewhere(learner: Learner, model: nn.Module, seed: int, store: Store, lab: Lab) -> Standing:
    """A model that is used as it is. It is known by its content, so all seeds share its outputs."""
    split = lab.split(seed)
    refuse_if_it_saw_the_test_set(learner, model, seed, lab)
    content = getattr(model, "digest", None) or model.state_dict()
    inputs = lab.inputs(learner, model).digest  # its own tokens tell texts apart that the student's do not
    key = fingerprint(learner.model, content, inputs, lab.data.digest, training_code(), lab.device.type)
    standing = Standing(key, result=Result("", 0, 0, parameters=_size(model)))
    logits = stored_logits(learner, standing, seed, torch.arange(len(lab.data.labels)), store, lab)
    if not logits[torch.cat([split.train, split.unlabeled, split.reserve])].isfinite().all():
        raise UserError(f"The {learner.name}'s outputs are missing or not finite for some training examples.")
    if not logits[split.test].isfinite().all():  # a file of logits may leave out the test rows
        return standing
    scores = _test_scores(logits[split.test], split.test, lab)
    return replace(standing, predicted=scores.pop("predicted"), result=replace(standing.result, **scores))


def stored_logits(learner: Learner, standing: Standing, seed: int, rows: Tensor, store: Store, lab: Lab) -> Tensor:
    """A frozen learner's logits for these rows, computed once."""
    wanted = rows.sort().values if standing.model else torch.arange(len(lab.data.labels))
    key = fingerprint("logits", standing.key, wanted)

    def write(logits: Tensor) -> None:
        store.tidy([key])
        with store.writing(key) as folder, (folder / "logits.bin").open("wb") as file:
            file.write(logits.contiguous().numpy().data)

    with store.locked([key] if lab.world.leads else []):
        if not lab.world.on_leader(lambda: store.has(key)):
            logits = lab.logits(learner, load(learner, standing, seed, lab), wanted)
            lab.world.on_leader(lambda: write(logits))
    stored = torch.frombuffer(bytearray((store.path(key) / "logits.bin").read_bytes()), dtype=torch.float32)
    return stored.view(len(wanted), -1)[torch.searchsorted(wanted, rows.contiguous())]


def refuse_if_it_saw_the_test_set(learner: Learner, model: nn.Module, seed: int, lab: Lab) -> None:
    if then := getattr(model, "trained_on", None):
        refuse_if_exposed(learner.name, then, lab.inputs(learner, model), lab.split(seed))


def _test_scores(logits: Tensor, rows: Tensor, lab: Lab) -> dict[str, Any]:
    accuracy, cost = lab.score(logits, rows)
    return {"test_accuracy": accuracy, "test_loss": cost, "predicted": logits.argmax(1).tolist()}


def _size(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
