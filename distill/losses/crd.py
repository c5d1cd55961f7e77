"""Contrastive representation distillation (Tian, Krishnan and Isola 2020)."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.data.dataset import UNLABELED
from distill.errors import UserError
from distill.losses.common import as_map, check_positive, no_autocast, paired_shapes, precise, serves, unit


@serves("classification")
class CRD(nn.Module):
    """Pulls an example's two embeddings together and pushes them from remembered ones of other classes.

    A batch shares one draw of candidates, and each example ignores those of its own class. That makes scoring
    one matrix product. Axis 0 of the embeddings, `memory` and `log_normalizer` is (student, teacher).
    """

    memory: Tensor
    log_normalizer: Tensor
    slot_of_row: Tensor
    slot_labels: Tensor

    def __init__(
        self,
        student_shapes: Sequence[Sequence[int]],
        teacher_shapes: Sequence[Sequence[int]],
        all_labels: Tensor,
        train_rows: Tensor,
        width: int = 128,
        negatives: int = 16384,
        temperature: float = 0.07,
        momentum: float = 0.5,
    ) -> None:
        super().__init__()
        check_positive(width=width, negatives=negatives, temperature=temperature)
        if not 0 <= momentum < 1:
            raise UserError(f"crd's momentum must be at least 0 and below 1, not {momentum}.")
        pairs = paired_shapes("crd", student_shapes, teacher_shapes)
        if len(pairs) != 1:
            raise UserError(f"crd takes one layer of each model, not {len(pairs)}.")
        self.negatives, self.temperature, self.momentum = negatives, temperature, momentum
        self.heads = nn.ModuleList(nn.Linear(shape[0], width) for shape in pairs[0])
        self.register_buffer("memory", unit(torch.randn(2, len(train_rows), width)))
        self.register_buffer("log_normalizer", torch.full((2, 1, 1), math.nan))  # fixed by the first batch
        slot_of_row = torch.zeros_like(all_labels).index_copy_(0, train_rows, torch.arange(len(train_rows)))
        self.register_buffer("slot_of_row", slot_of_row, persistent=False)
        self.register_buffer("slot_labels", all_labels[train_rows], persistent=False)

    def forward(self, student: list[Tensor], teacher: list[Tensor], index: Tensor) -> Tensor:
        slots = self.slot_of_row[index.to(self.memory.device, non_blocking=True)]
        candidates, is_negative = self.draw(slots)
        log_size = math.log(len(self.slot_labels))
        with no_autocast(self.memory):
            features = (as_map(precise(layers[0])).mean((2, 3)) for layers in (student, teacher))
            embeddings = unit(torch.stack([head(each) for head, each in zip(self.heads, features, strict=True)]))
            others = self.memory.index_select(1, torch.cat([slots, candidates])).flip(0)
            queries = embeddings / self.temperature
            positive = (queries * others[:, : len(slots)]).sum(-1, keepdim=True)
            negative = queries @ others[:, len(slots) :].mT
        with torch.no_grad():
            estimate = negative.logsumexp((1, 2), keepdim=True) - math.log(is_negative.numel()) + log_size
            self.log_normalizer.copy_(torch.where(self.log_normalizer.isnan(), estimate, self.log_normalizer))
            remembered = torch.lerp(embeddings, self.memory[:, slots], self.momentum)
            self.memory.index_copy_(1, slots, unit(remembered))
        log_noise = is_negative.sum(-1, keepdim=True).clamp_min(1).to(positive.dtype).log() - log_size
        threshold = self.log_normalizer + log_noise
        cost = F.softplus(threshold - positive).sum() + (F.softplus(negative - threshold) * is_negative).sum()
        return cost / len(slots)

    def draw(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        """Candidate slots (all, if there are few enough), and which of them are negatives for each example."""
        size, device = len(self.slot_labels), slots.device
        if size <= self.negatives:
            candidates = torch.arange(size, device=device)
        else:
            candidates = torch.randint(size, (self.negatives,), device=device)
        labels = self.slot_labels[slots].unsqueeze(1)
        may_differ = (labels != self.slot_labels[candidates]) | (labels == UNLABELED)
        return candidates, may_differ & (slots.unsqueeze(1) != candidates)
