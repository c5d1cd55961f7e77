"""The forward and backward pass as a CUDA graph, for models so small that launching kernels is the cost."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.plan.lessons import Lesson
from distill.training.batches import Batch, Part
from distill.training.compute import Compute
from distill.training.forward import Forward

TEXT_WIDTH_STEP = 32  # Texts are padded to a multiple of this, so that a few graphs serve all batches.


def can_capture(lesson: Lesson, forwards: Sequence[Forward], compute: Compute) -> bool:
    """A replay repeats the captured kernels, so nothing but tensors may change between steps."""
    if not (compute.runtime.cuda_graphs and compute.fast and compute.device.type == "cuda"):
        return False
    losses = [term.loss for term in lesson.all_terms]
    plain = all(getattr(loss.recipe.target, "stackable", False) and not (loss.warmup or loss.ramp) for loss in losses)
    return plain and all(type(it.module).__name__ in ("MLP", "TextCNN") and not it.generators for it in forwards)


class Graphed:
    """Stands in for `gradients`, with one graph for each shape of batch."""

    def __init__(self, gradients: Callable[[Batch, int], list[Tensor]], modules: Sequence[nn.Module]) -> None:
        self.gradients = gradients
        self.parameters = [parameter for module in modules for parameter in module.parameters()]
        self.graphs: dict[tuple[torch.Size, ...], Callable[[list[Tensor]], list[Tensor]]] = {}

    def __call__(self, batch: Batch, step: int) -> list[Tensor]:
        tensors = []
        for part in batch:
            inputs = part.inputs.values()
            padded = [x if x.is_floating_point() else F.pad(x, (0, -x.shape[1] % TEXT_WIDTH_STEP)) for x in inputs]
            tensors += [part.labels, *part.stored.values(), *padded]
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self.graphs:
            self.graphs[shapes] = self._capture(batch, [tensor.clone() for tensor in tensors], step)
        return self.graphs[shapes](tensors)

    def _capture(self, like: Batch, slots: list[Tensor], step: int) -> Callable[[list[Tensor]], list[Tensor]]:
        rest = iter(slots)
        batch = [
            Part(
                part.rows,
                next(rest),
                {key: next(rest) for key in part.stored},
                {key: next(rest) for key in part.inputs},
            )
            for part in like
        ]
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # Libraries set up their workspaces on first use, which cannot be captured.
            for _ in range(3):
                self.gradients(batch, step)
        torch.cuda.current_stream().wait_stream(side)
        for parameter in self.parameters:
            parameter.grad = None
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            losses = self.gradients(batch, step)
        grads = [parameter.grad for parameter in self.parameters]

        def replay(tensors: list[Tensor]) -> list[Tensor]:
            for slot, tensor in zip(slots, tensors, strict=True):
                slot.copy_(tensor)
            graph.replay()
            for parameter, grad in zip(self.parameters, grads, strict=True):
                parameter.grad = grad
            return losses

        return replay
