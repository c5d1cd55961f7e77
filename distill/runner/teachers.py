"""Frozen teachers' logits, which are computed once and kept in the store."""

import torch
from torch import Tensor, nn

from distill.data.splits import Split
from distill.errors import UserError
from distill.models.protocol import HasDigest, LeavesGaps
from distill.plan.lessons import Learner
from distill.results.records import Result
from distill.runner.keys import fingerprint, training_code
from distill.runner.models import Models
from distill.runner.state import LearnerState
from distill.runner.store import Store

BALANCING_STEPS = 30


class StoredLogits:
    def __init__(self, models: Models, store: Store, call: str) -> None:
        self.models, self.store, self.call = models, store, call

    def of(self, learner: Learner, state: LearnerState, seed: int, rows: Tensor) -> Tensor:
        """A model that was trained elsewhere is run on all rows, so that every seed can share its logits."""
        store, processes = self.store, self.models.compute.processes
        wanted = rows.sort().values if state.model else torch.arange(len(self.models.data.labels))
        key = fingerprint("logits", state.key, wanted)

        def write(logits: Tensor) -> None:
            store.add(key, lambda folder: (folder / "logits.bin").write_bytes(logits.contiguous().numpy().data))

        with store.locked([key] if processes.leads else []):
            if not processes.on_leader(lambda: store.has(key)):
                logits = self.models.teaching_logits(learner, self.models.build(learner, seed, state.model), wanted)
                processes.on_leader(lambda: write(logits))
        stored = torch.frombuffer(bytearray((store.path(key) / "logits.bin").read_bytes()), dtype=torch.float32)
        return stored.view(len(wanted), -1)[torch.searchsorted(wanted, rows.contiguous())]

    def trained_elsewhere(self, learner: Learner, model: nn.Module, seed: int, split: Split) -> LearnerState:
        """The state of a model that is used as it is, and known by its content."""
        data, device = self.models.data, self.models.compute.device
        content = model.digest if isinstance(model, HasDigest) else model.state_dict()
        inputs = self.models.inputs(learner, model).digest  # Its own tokens tell texts apart that the student's do not.
        key = fingerprint(learner.model, content, inputs, data.digest, training_code(), self.call, device.type)
        state = LearnerState(key, result=Result("", 0, 0, parameters=size_of(model)))
        logits = self.of(learner, state, seed, torch.arange(len(data.labels)))
        known = logits.isfinite().all(1)
        if not (isinstance(model, LeavesGaps) or known[torch.cat([split.train, split.unlabeled, split.reserve])].all()):
            raise UserError(f"The {learner.name}'s outputs are missing or not finite for some training examples.")
        # A file of logits may leave out the test rows, and then gets no test score.
        parts = {"test": split.test, "validation": split.validation}
        state.outputs.update({name: logits[rows] for name, rows in parts.items() if known[rows].all()})
        return state


def surest_rows(logits: Tensor, labels: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """The places of the surest `share` of each class, and logits shifted to the labels' class shares."""
    wanted = torch.bincount(labels, minlength=logits.shape[1]).clamp_min(0.5) / len(labels)
    for _ in range(BALANCING_STEPS):
        logits = logits + (wanted / logits.softmax(1).mean(0).clamp_min(1e-12)).log()
    confidence, classes = logits.log_softmax(1).max(1)
    order = confidence.argsort(descending=True, stable=True)
    by_class = order[classes[order].argsort(stable=True)].split(classes.bincount(minlength=len(wanted)).tolist())
    quotas = (share * len(logits) * wanted).ceil().long().tolist()
    return torch.cat([own[:quota] for own, quota in zip(by_class, quotas, strict=True)]), logits


def size_of(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
