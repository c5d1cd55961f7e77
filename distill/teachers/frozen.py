"""Running a Hugging Face classifier that no longer changes on many texts, through the cache that studies share."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distill.data.dataset import tensor_digest
from distill.data.tokens import Tokens
from distill.models.pretrained.encoder import TOKENS_AT_ONCE
from distill.models.pretrained.vectors import cached_rows
from distill.teachers.transformer_layers import blocks_path


class Frozen:
    """`arguments` makes the network's inputs from a batch of tokens, and `settings` say how the texts are read."""

    def __init__(
        self, network: Any, arguments: Callable[[Tensor], dict[str, Tensor]], settings: object, int8: bool
    ) -> None:
        self.network, self.arguments, self.device = network, arguments, network.device
        self.rounded = _roundable_layers(network) if int8 and self.device.type == "cpu" else []
        self.content = tensor_digest(*network.state_dict().values()), settings

    def outputs(self, texts: Sequence[str], tokens: Tokens, rows: Tensor, layer: str | None = None) -> np.ndarray:
        """The logits, or the input of `layer`, for these texts. They are the `rows` of `tokens`."""
        digest = hashlib.sha256(repr((self.content, self.rounded, layer)).encode()).hexdigest()

        def compute(places: list[int]) -> np.ndarray:
            return self._run(tokens, rows[places], layer).numpy()

        dtype = np.float16 if layer else np.float32
        return cached_rows(digest, texts, tokens.lengths[rows].tolist(), compute, dtype, "The teacher reads")

    @torch.no_grad()
    def _run(self, tokens: Tokens, rows: Tensor, layer: str | None) -> Tensor:
        """Texts of equal length form a batch, so nothing is padded."""
        lengths, order = tokens.lengths[rows].sort(stable=True)
        found = []
        for length in lengths.unique().tolist():
            for batch in rows[order[lengths == length]].split(max(1, TOKENS_AT_ONCE[self.device.type] // length)):
                found.append(self._forward(tokens.take(batch).to(self.device), layer))
        return torch.cat(found).cpu()[order.argsort()]

    def _forward(self, batch: Tensor, layer: str | None) -> Tensor:
        if layer is None:
            return self._fast(**self.arguments(batch)).logits
        found: list[Tensor] = []
        with self._fast.get_submodule(layer).register_forward_pre_hook(lambda _, inputs: found.extend(inputs)):
            self._fast(**self.arguments(batch))
        return found[0]

    @cached_property
    def _fast(self) -> Any:
        """A copy that shares the weights, since a feature loss may still need the network as it is."""
        network = copy.deepcopy(self.network, {id(weight): weight for weight in self.network.parameters()}).eval()
        for path in self.rounded:
            from distill.models.fast.int8 import Int8Linear

            layer = network.get_submodule(path)
            bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach()
            layer.forward = Int8Linear(layer.weight.detach(), bias)
        if network.config.model_type == "deberta-v2" and getattr(network.config, "relative_attention", False):
            for part in (part for part in network.modules() if hasattr(part, "pos_ebd_size")):
                part.register_forward_pre_hook(partial(_only_near_positions, part.pos_ebd_size), with_kwargs=True)
        return network


def _roundable_layers(network: Any) -> list[str]:
    """The blocks' linear layers that this processor can run in 8 bits."""
    from distill.models.fast.int8 import supports

    path = blocks_path(network)
    inner = network.get_submodule(path).named_modules(prefix=path) if path else []
    return [name for name, part in inner if type(part) is nn.Linear and supports(*part.weight.shape)]


def _only_near_positions(span: int, attention: Any, inputs: Any, named: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """DeBERTa scores each token against all 512 relative positions, though a short text has only a few of them."""
    attention.pos_ebd_size = reach = min(span, int(named["relative_pos"].abs().max()) + 1)
    return inputs, named | {"rel_embeddings": named["rel_embeddings"][span - reach : span + reach]}
