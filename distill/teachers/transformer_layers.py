"""Finding the blocks of a Hugging Face transformer, for the losses that read them and for a student made of some."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from distill.errors import UserError, require

# What the architectures call the projections of their attention.
PROJECTIONS = [
    ("query", "q_lin", "q_proj", "query_proj"),
    ("key", "k_lin", "k_proj", "key_proj"),
    ("value", "v_lin", "v_proj", "value_proj"),
]


def blocks_path(network: Any) -> str | None:
    count = getattr(network.config.get_text_config(), "num_hidden_layers", None)
    lists = (path for path, part in network.named_modules() if isinstance(part, nn.ModuleList) and len(part) == count)
    return next((path for path in lists if "vision" not in path), None)


def keep_blocks(network: Any, chosen: Sequence[int]) -> None:
    """Cut the network down to these blocks, numbered from 0."""
    config, path = network.config.get_text_config(), blocks_path(network)
    if path is None:
        raise UserError(f"A {type(network).__name__} has no list of blocks for keep_layers to choose from.")
    blocks = network.get_submodule(path)
    require(
        bool(chosen) and len(set(chosen)) == len(chosen) and all(0 <= number < len(blocks) for number in chosen),
        f"keep_layers={list(chosen)} must list different layers from 0 to {len(blocks) - 1}.",
    )
    network.set_submodule(path, nn.ModuleList(blocks[number] for number in chosen))
    if getattr(config, "layer_types", None):
        config.layer_types = [config.layer_types[number] for number in chosen]
    config.num_hidden_layers = len(chosen)
    for number, block in enumerate(network.get_submodule(path)):
        for part in block.modules():
            if hasattr(part, "layer_idx"):
                part.layer_idx = number


def block_layers(network: Any, prefix: str, mask: str) -> dict[str, list[str]]:
    """The layers of `distill.losses.transformers`, where the architecture has separate queries, keys and values."""
    path = blocks_path(network)
    inner = [name for name, _ in network.get_submodule(f"{path}.0").named_modules()] if path else []
    found = [next((name for name in inner if name.rpartition(".")[2] in names), None) for names in PROJECTIONS]
    if None in found:
        return {}
    blocks = [f"{prefix}.{path}.{number}" for number in range(len(network.get_submodule(path)))]
    each = [layer for block in blocks for layer in (f"{block}.{found[0]}", f"{block}.{found[1]}", block)]
    return {
        "blocks": [mask, f"{blocks[0]}:input", *each],
        "last_attention": [mask, *(f"{blocks[-1]}.{name}" for name in found)],
    }


def position_limit(network: Any) -> int | None:
    """The most tokens that the model can read. RoBERTa and its kin number their positions from past the padding's."""
    limit = getattr(network.config.get_text_config(), "max_position_embeddings", None)
    tables = [part for path, part in network.named_modules() if path.endswith("position_embeddings")]
    padding = getattr(tables[0], "padding_idx", None) if tables else None
    return None if not limit or limit < 0 else limit - (0 if padding is None else padding + 1)
