"""BERT and RoBERTa for texts of equal length, straight from their weights.

This spares the seconds that importing transformers takes, and lets the matrix products run in 8 bits.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

Layer = Callable[[Tensor], Tensor]


def is_plain_bert(folder: Path, config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") in ("bert", "roberta", "xlm-roberta")
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
        and "auto_map" not in config
        and all((folder / name).is_file() for name in ("model.safetensors", "tokenizer.json"))
    )


def first_position(config: Mapping[str, Any]) -> int:
    """RoBERTa and its relatives number their positions from after the padding token."""
    offset = config.get("model_type") in ("roberta", "xlm-roberta", "camembert", "mpnet")
    return config.get("pad_token_id", 1) + 1 if offset else 0


class Bert:
    def __init__(self, folder: Path, config: Mapping[str, Any], device: torch.device, int8: bool) -> None:
        weights = {}
        for name, value in safetensors.torch.load_file(folder / "model.safetensors").items():
            name = name.removeprefix("bert.").removeprefix("roberta.")
            weights[name.replace(".gamma", ".weight").replace(".beta", ".bias")] = value.to(device, torch.float32)

        def linear(*names: str) -> Layer:
            weight, bias = (torch.cat([weights[f"{name}.{part}"] for name in names]) for part in ("weight", "bias"))
            if int8:
                from distill.models.fast.int8 import Int8Linear

                return Int8Linear(weight, bias)
            return partial(F.linear, weight=weight, bias=bias)

        def norm(name: str) -> Layer:
            weight, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
            return lambda states: F.layer_norm(states, weight.shape, weight, bias, config["layer_norm_eps"])

        self.heads = config["num_attention_heads"]
        self.words, self.norm = weights["embeddings.word_embeddings.weight"], norm("embeddings")
        positions = weights["embeddings.position_embeddings.weight"][first_position(config) :]
        self.positions = positions + weights["embeddings.token_type_embeddings.weight"][0]
        self.layers = [
            (
                linear(*(f"{layer}.attention.self.{part}" for part in ("query", "key", "value"))),
                linear(f"{layer}.attention.output.dense"),
                norm(f"{layer}.attention.output"),
                linear(f"{layer}.intermediate.dense"),
                linear(f"{layer}.output.dense"),
                norm(f"{layer}.output"),
            )
            for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"]))
        ]

    def __call__(self, tokens: Tensor) -> Tensor:
        """(texts, length) tokens, with no padding, to (texts, length, width) states."""
        states = self.norm(self.words[tokens] + self.positions[: tokens.shape[1]])
        for project, merge, first_norm, widen, narrow, second_norm in self.layers:
            query, key, value = project(states).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
            states = first_norm(merge(attended).add_(states))
            states = second_norm(narrow(torch.ops.aten.gelu_(widen(states))).add_(states))
        return states
