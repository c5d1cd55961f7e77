"""Builds learners' models for one data set, and runs them on its rows."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from distill.data.dataset import Dataset, Inputs
from distill.errors import UserError
from distill.models.inference import as_logits
from distill.models.mlp import MLP
from distill.models.protocol import AcceptsKinds, CachesLogits, FitsItself, HasDigest, OwnInputs, Prepares
from distill.models.saved import load_model, read_weights
from distill.plan.lessons import CLEAN, Learner, Lesson
from distill.recipe import Recipe
from distill.seeding import random_state_kept, seed_everything, stream
from distill.tasks.task import REGRESSION
from distill.training.compute import Compute
from distill.training.optimizers import is_elementwise
from distill.training.stacking import stacks_exactly

CPU = torch.device("cpu")


def fits_itself(learner: Learner) -> bool:
    return isinstance(learner.model.target, type) and issubclass(learner.model.target, FitsItself)


class Models:
    def __init__(self, data: Dataset, compute: Compute) -> None:
        self.data, self.compute = data, compute
        self._shared = data.inputs.to(compute.device)
        self._own: dict[Any, Inputs] = {}
        self._stackable: dict[Recipe, bool] = {}
        self._has_own: dict[Recipe, bool] = {}

    def check_kind(self, learner: Learner) -> None:
        kind, target = self.data.inputs.form["kind"], learner.model.target
        if isinstance(target, AcceptsKinds) and kind not in target.accepts:
            raise UserError(
                f"The {learner.role}, {learner.model.name}, does not fit the data: it reads "
                f"{' or '.join(target.accepts)} inputs, and {self.data.name} has {kind} inputs."
            )

    def recipe(self, learner: Learner, seed: int) -> Recipe:
        """The learner's model with every argument, including those facts about the data that it asks for by name."""
        data, form = self.data, self.data.inputs.form
        size = {"vocabulary_size": len(form["vocabulary"])} if "vocabulary" in form else {"shape": form.get("shape")}
        facts = {"classes": len(data.classes), "class_names": data.classes, "task": data.task.name, "seed": seed}
        pairs = {"pairs": True, "separator": form["separator"]} if "separator" in form else {}
        return Recipe(learner.model.target, learner.model.arguments(**facts, **size, **pairs))

    def build(self, learner: Learner, seed: int, weights: Path | None = None) -> nn.Module:
        """The model with its initial weights, or with those that a lesson saved in the folder `weights`."""
        if weights and fits_itself(learner):  # Fitting may have changed its shapes.
            return load_model(weights, [learner.model.target.__module__]).module.to(self.compute.device)
        with random_state_kept(CPU):
            seed_everything(stream(seed, (learner.copy_of or learner).name), CPU)
            module = self.recipe(learner, seed).build()
            if not isinstance(module, nn.Module):
                raise UserError(f"{learner.model.name} must give an nn.Module, not {type(module).__name__}.")
            if weights:
                module.load_state_dict(read_weights(weights))
            elif isinstance(module, Prepares):
                module.prepare(self.data)
        if self._answers_in_users_units(learner, module):
            module.register_forward_hook(self._standardised)
        return module.to(self.compute.device)

    def _answers_in_users_units(self, learner: Learner, module: nn.Module) -> bool:
        """A regression model from outside distill does."""
        return not learner.train and self.data.task is REGRESSION and "seen" not in vars(module)

    def _standardised(self, module: nn.Module, inputs: Any, output: Any) -> Tensor:
        return (as_logits(output) - self.data.units[1]) / self.data.units[0]

    def inputs(self, learner: Learner, module: nn.Module) -> Inputs:
        """The examples in this learner's form, on the device."""
        if not isinstance(module, OwnInputs):
            return self._shared
        key = learner.model, module.digest if isinstance(module, HasDigest) else None
        if key not in self._own:
            own = module.own_inputs(self.data)
            self._own[key] = self._shared if own is self.data.inputs else own.to(self.compute.device)
        return self._own[key]

    def logits(self, learner: Learner, module: nn.Module, rows: Tensor) -> Tensor:
        if not len(rows):
            return torch.zeros(0, len(self.data.classes))
        return self.compute.processes.logits(module, self.inputs(learner, module), rows).float().cpu()

    def teaching_logits(self, learner: Learner, module: nn.Module, rows: Tensor) -> Tensor:
        """The logits of a model that no longer changes."""
        if not len(rows) or not isinstance(module, CachesLogits):
            return self.logits(learner, module, rows)
        processes = self.compute.processes
        found = processes.gather(module.cached_logits(self.data, processes.shard(rows)), len(rows))
        return self._standardised(module, None, found) if self._answers_in_users_units(learner, module) else found

    def live(self, lesson: Lesson) -> list[Learner]:
        """Who runs on every batch. A frozen teacher need not, if its stored logits for the clean inputs will do."""
        live = dict.fromkeys(lesson.terms)
        for learner, terms in lesson.terms.items():
            for term in terms:
                viewed = term.views(learner)[1] != CLEAN
                for source in (source for source in term.sources if source not in live):
                    # The student's view means nothing in another tokenizer's form, or for a file of logits.
                    follows = viewed and (term.source_view or not self._reads_own_form(source))
                    if follows or term.loss.teacher_layers or source.decay is not None:
                        live[source] = None
        return list(live)

    def stackable(self, lesson: Lesson) -> bool:
        """Whether several seeds can train as one model."""
        if not self.compute.fast or lesson.hooks or any(term.loss.is_module for term in lesson.all_terms):
            return False
        return all(is_elementwise(learner.optimizer) and self._stacks(learner) for learner in self.live(lesson))

    def _stacks(self, learner: Learner) -> bool:
        if learner.model.target is MLP:
            return True
        if learner.model not in self._stackable:
            # distill's other models have fast paths of their own, and one that asks for the seed may vary by it.
            built_in = getattr(learner.model.target, "__module__", "").startswith("distill.models")
            tried = not (built_in or fits_itself(learner) or "seed" in learner.model.arguments(seed=0))
            self._stackable[learner.model] = tried and self._try_stacking(learner)
        return self._stackable[learner.model]

    def _try_stacking(self, learner: Learner) -> bool:
        first, batch = self.build(learner, 0), self._shared.take(torch.arange(6) % len(self._shared))
        plain = isinstance(batch, Tensor) and not isinstance(first, OwnInputs) and learner.train
        return plain and stacks_exactly([first, self.build(learner, 1)], batch)

    def _reads_own_form(self, learner: Learner) -> bool:
        if learner.model not in self._has_own:
            own = fits_itself(learner) or self.inputs(learner, self.build(learner, 0)) is not self._shared
            self._has_own[learner.model] = own
        return self._has_own[learner.model]
