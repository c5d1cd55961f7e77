"""The forward and backward pass as a CUDA graph, for models so small that launching kernels is the cost."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from distill.models.lstm import TextLSTM
from distill.models.mlp import MLP
from distill.models.resnet import ResNet
from distill.models.textcnn import TextCNN
from distill.plan.lessons import Lesson
from distill.training.batches import Batch, Part
from distill.training.compute import Compute
from distill.training.forward import Forward

TEXT_WIDTH_STEP = 16  # Texts are padded to a multiple of this, so that a few graphs serve all batches.
MOST_GRAPHS = 64
Weights = Sequence[float | Tensor]  # One for each term.
Gradients = Callable[[Batch, Weights], list[Tensor]]


def can_capture(lesson: Lesson, forwards: Sequence[Forward], compute: Compute) -> bool:
    """A replay repeats kernels and runs no Python, so only code that is known to allow this is captured."""
    if not (compute.runtime.cuda_graphs and compute.fast and compute.device.type == "cuda") or lesson.hooks:
        return False
    functions = [term.loss.recipe.target for term in lesson.all_terms]
    plain = all(getattr(it, "stackable", False) and it.__module__.startswith("distill.") for it in functions)
    plain &= not any(term.combine or term.loss.on_features for term in lesson.all_terms)
    return plain and all(type(forward.module) in (MLP, TextCNN, TextLSTM, ResNet) for forward in forwards)


class Graphed:
    """Stands in for `gradients`, with one graph for each shape of batch.

    A shape is captured when it comes again. Its first step has set up the libraries, which cannot be captured.
    """

    def __init__(self, gradients: Gradients, forwards: Sequence[Forward]) -> None:
        self.gradients = gradients
        self.parameters = [parameter for forward in forwards for parameter in forward.module.parameters()]
        self.generators = [generator for forward in forwards for generator in forward.generators]
        self.seen: set[tuple[object, ...]] = set()
        self.graphs: dict[tuple[object, ...], Callable[[list[Tensor], Weights], list[Tensor]]] = {}
        self.stream, self.memory = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def __call__(self, batch: Batch, weights: Weights) -> list[Tensor]:
        tensors = []
        for part in batch:
            tensors += [part.labels, *part.stored.values(), *map(_padded, part.inputs.values())]
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self.graphs:
            if shapes not in self.seen or len(self.graphs) == MOST_GRAPHS:
                self.seen.add(shapes)
                # It is padded as for a graph, so that a resumed lesson rounds as the first run did.
                return self.gradients(_filled(batch, tensors), weights)
            self.graphs[shapes] = self._capture(batch, [tensor.clone() for tensor in tensors], len(weights))
        return self.graphs[shapes](tensors, weights)

    def _capture(self, like: Batch, slots: list[Tensor], terms: int) -> Callable[[list[Tensor], Weights], list[Tensor]]:
        weight_slots, held = slots[0].new_ones(terms, dtype=torch.float32).unbind(), [1.0] * terms
        graph = torch.cuda.CUDAGraph()
        for generator in self.generators:
            graph.register_generator_state(generator)
        with torch.cuda.graph(graph, self.memory, self.stream, capture_error_mode="thread_local"):
            losses = self.gradients(_filled(like, slots), weight_slots)
        grads = [parameter.grad for parameter in self.parameters]

        def replay(tensors: list[Tensor], weights: Weights) -> list[Tensor]:
            for slot, tensor in zip(slots, tensors, strict=True):
                slot.copy_(tensor)
            for place, weight in enumerate(map(float, weights)):
                if weight != held[place]:
                    weight_slots[place].fill_(weight)
                    held[place] = weight
            graph.replay()
            for parameter, grad in zip(self.parameters, grads, strict=True):
                parameter.grad = grad
            return losses

        return replay

    def release(self) -> None:
        """Left to the garbage collector, a graph might be freed during a later capture, which would fail."""
        self.graphs.clear()


def _padded(inputs: Tensor) -> Tensor:
    missing = 0 if inputs.is_floating_point() else -inputs.shape[1] % TEXT_WIDTH_STEP
    return F.pad(inputs, (0, missing)) if missing else inputs


def _filled(like: Batch, tensors: Sequence[Tensor]) -> Batch:
    rest = iter(tensors)
    return [
        Part(part.rows, next(rest), {key: next(rest) for key in part.stored}, {key: next(rest) for key in part.inputs})
        for part in like
    ]
