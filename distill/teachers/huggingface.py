"""A Hugging Face text classifier, with its own tokenizer."""

import copy
import hashlib
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from distill.data.dataset import Dataset, tensor_digest
from distill.data.tokens import Tokens
from distill.errors import UserError
from distill.files import link
from distill.models.letters import once_per_dataset, raw_texts
from distill.models.pretrained.hub import NO_REMOTE_CODE, first_line, limit_timeout, quietly
from distill.models.protocol import Seen
from distill.models.saved import WEIGHTS, read_seen
from distill.teachers.class_order import teacher_columns
from distill.teachers.frozen import Frozen
from distill.teachers.subwords import shifted_tokenizer, similar_lengths, subwords
from distill.teachers.transformer_layers import block_layers, keep_blocks, position_limit

PROBLEM_TYPES = {
    "classification": "single_label_classification",
    "multilabel": "multi_label_classification",
    "regression": "regression",
}
BASE_WIDTH, BASE_RATE = 768, 5e-5


class HuggingFace(nn.Module):
    """`name` is a model on the Hub or a folder. Without `fine_tune` it must already know the data's classes.

    `keep_layers` cuts it down to those of its blocks. `skeleton` reads no weights, for a caller that has them.
    With no `class_names` it keeps its own classes. `int8` applies only to the outputs that it teaches with.
    """

    accepts = ("text",)
    columns: Tensor

    def __init__(
        self,
        class_names: list[str] | None,
        name: str | None = None,
        fine_tune: bool = False,
        max_length: int = 256,
        class_order: list[str] | None = None,
        keep_layers: list[int] | None = None,
        task: str = "classification",
        pairs: bool = False,
        skeleton: bool = False,
        int8: bool = False,
    ) -> None:
        super().__init__()
        if name is None:
            raise UserError(
                "hf needs student.name=NAME or teacher.name=NAME: a model on the Hugging Face Hub or a folder."
            )
        if max_length < 4:
            raise UserError(f"max_length={max_length} must be at least 4.")
        self.network, self.tokenizer, untrained = fetch(
            name, len(class_names) if class_names and fine_tune else None, skeleton
        )
        if untrained and not fine_tune:
            raise UserError(f"{name} has no trained classifier head. Add teacher.train=true to fine-tune it first.")
        if keep_layers is not None and not skeleton:
            keep_blocks(self.network, keep_layers)
        config = self.network.config
        outputs = [str(config.id2label[output]) for output in range(config.num_labels)]
        class_names = class_names or outputs
        try:
            columns = teacher_columns(outputs, class_names, class_names if task == "regression" else class_order)
        except UserError:
            if not fine_tune or class_order is not None:
                raise
            columns = list(range(len(class_names)))  # Fine-tuning gives the outputs their new meaning.
        self.register_buffer("columns", torch.tensor(columns))

        self.names = dict(zip(columns, class_names, strict=True))
        self.task, self.pairs, self.int8 = task, pairs, int8
        if len(seen := read_seen(Path(name).expanduser())) and not skeleton:  # The folder is an earlier study's model.
            self.seen = Seen(seen)

        text_config = config.get_text_config()
        # A decoder has no padding token, but needs one to find where a text ends.
        candidates = (
            getattr(text_config, "pad_token_id", None),
            self.tokenizer.pad_token_id,
            self.tokenizer.eos_token_id,
        )
        self.padding: Any
        self.padding = text_config.pad_token_id = next((token for token in candidates if token is not None), None)
        if self.padding is None or getattr(config, "summary_type", None) in ("last", "mean"):
            raise UserError(f"{name} cannot classify texts that are padded on the right. Use teacher=logits.")
        self.max_length = min(max_length, self.tokenizer.model_max_length, position_limit(self.network) or max_length)
        self.marks_second = pairs and getattr(text_config, "type_vocab_size", 0) > 1
        self.mask = nn.Identity()  # Losses on the blocks read the mask of real tokens here.
        self.head = [path for path, part in self.network.named_modules() if isinstance(part, nn.Linear)][-1]
        head = [f"network.{self.head}:input"]
        pooled = dict.fromkeys(("pooled", "hint", "last"), head) if "classifier" in self.head else {}
        self.layers = pooled | block_layers(self.network, "network", "mask")
        # The weights are saved under the network's own names, so that transformers can open the same file.
        self.register_state_dict_post_hook(_without_prefix)
        self.register_load_state_dict_pre_hook(_with_prefix)

        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        words = backend.to_str() if backend else sorted(self.tokenizer.get_vocab().items())
        weights = [value for key, value in self.network.state_dict().items() if not (skeleton or key in untrained)]
        self.reading = hashlib.sha256(repr((words, config.to_json_string(), self.max_length)).encode()).hexdigest()
        self.weights_digest = tensor_digest(*weights)
        self.digest = hashlib.sha256((self.weights_digest + self.reading).encode()).hexdigest()
        self.train()

    def encode(self, texts: Sequence[str]) -> Tokens:
        return subwords(texts, self.tokenizer, self.max_length, self.padding, self.pairs)

    def tokenizer_json(self) -> str:
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise UserError(f"The tokenizers library cannot run a {type(self.tokenizer).__name__}.")
        return shifted_tokenizer(self.tokenizer.backend_tokenizer, self.max_length).to_str()

    def own_inputs(self, data: Dataset) -> Tokens:
        return once_per_dataset(data, self.digest, lambda: self.encode(raw_texts(data)))

    def forward(self, tokens: Tensor) -> Tensor:
        # A loss that reads a layer needs the whole batch in one call, and on a GPU calls cost more than padding.
        if not self.training or tokens.device.type != "cpu" or _has_hooks(self):
            return self._logits(tokens)
        widths, order = (
            ((tokens > 0) * torch.arange(1, tokens.shape[1] + 1))
            .amax(1)
            .clamp_min(1)
            .sort(descending=True, stable=True)
        )
        sizes = similar_lengths(widths)
        groups = zip(order.split(sizes), widths.split(sizes), strict=True)
        return torch.cat([self._logits(tokens[rows, : own[0]]) for rows, own in groups])[order.argsort()]

    def _logits(self, tokens: Tensor) -> Tensor:
        return self.network(**self.arguments(tokens)).logits.index_select(1, self.columns)

    def cached_logits(self, data: Dataset, rows: Tensor) -> Tensor:
        texts = raw_texts(data)
        found = self.frozen().outputs([texts[row] for row in rows.tolist()], self.own_inputs(data), rows)
        return torch.from_numpy(found)[:, self.columns.cpu()]

    def frozen(self) -> Frozen:
        return Frozen(self.network, self.arguments, (self.reading, self.pairs), self.int8)

    def arguments(self, tokens: Tensor) -> dict[str, Tensor]:
        """What the network takes for a batch."""
        present = tokens > 0
        inputs = {"input_ids": torch.where(present, tokens - 1, self.padding)}
        # An exported tokenizer may give a text no token at all, and attention needs one.
        present = present | (torch.arange(tokens.shape[1], device=tokens.device) == 0)
        if self.marks_second:
            ends = (inputs["input_ids"] == self.tokenizer.sep_token_id).long()
            inputs["token_type_ids"] = (ends.cumsum(1) > ends).long() * present
        return inputs | {"attention_mask": self.mask(present.float()).long()}

    def save_extras(self, folder: Path) -> None:
        """The folder is then also a model as transformers saves one."""
        config = copy.deepcopy(self.network.config)
        config.id2label, config.label2id = self.names, {name: number for number, name in self.names.items()}
        config.problem_type, config.architectures = PROBLEM_TYPES[self.task], [type(self.network).__name__]
        config.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        link(folder / WEIGHTS, folder / "model.safetensors")

    @classmethod
    def from_saved(cls, folder: Path, **arguments: Any) -> Self:
        # Format 1 kept these files in a folder of their own.
        source = next((path for path in (folder, folder / "huggingface") if (path / "config.json").is_file()), None)
        if source is None:
            raise UserError(f"{folder} is incomplete: it has no config.json.")
        arguments.update(name=str(source), skeleton=True)
        return cls(**arguments)


def _has_hooks(model: nn.Module) -> bool:
    return any(part._forward_hooks or part._forward_pre_hooks for part in model.modules())


def _without_prefix(module: nn.Module, state: dict[str, Tensor], prefix: str, metadata: Any) -> None:
    for key in [key for key in state if key.startswith(f"{prefix}network.")]:
        state[prefix + key.removeprefix(f"{prefix}network.")] = state.pop(key)


def _with_prefix(module: nn.Module, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
    for key in [key for key in state if key.startswith(prefix)]:
        if not key.startswith((f"{prefix}network.", f"{prefix}columns")):
            state[f"{prefix}network.{key.removeprefix(prefix)}"] = state.pop(key)


@cache
def learning_rate(name: str | None) -> float:
    """A rate for fine-tuning that falls with the model's width. A wrong name is reported when the model is built."""
    try:
        from transformers import AutoConfig

        limit_timeout()
        config = AutoConfig.from_pretrained(os.path.expanduser(name or ""), **NO_REMOTE_CODE)  # noqa: PTH111
        return float(f"{BASE_RATE * BASE_WIDTH / config.get_text_config().hidden_size:.2g}")
    except Exception:
        return BASE_RATE


def fetch(name: str, classes: int | None, skeleton: bool) -> tuple[Any, Any, set[str]]:
    """The network in float32, its tokenizer, and the weights that it had to start at random."""
    try:
        from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
    except ImportError as error:
        raise UserError("Hugging Face models need the hf extra: pip install 'distill[hf]'.") from error
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    limit_timeout()
    try:
        with quietly():
            config = AutoConfig.from_pretrained(source, **NO_REMOTE_CODE)
            if classes and classes != config.num_labels:
                config.num_labels = classes
            tokenizer = AutoTokenizer.from_pretrained(source, **NO_REMOTE_CODE)
            if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes an empty one from no files
                raise ValueError("its tokenizer's files are missing")
            if skeleton:
                network = AutoModelForSequenceClassification.from_config(config, **NO_REMOTE_CODE)
                return network.float(), tokenizer, set()
            network, report = AutoModelForSequenceClassification.from_pretrained(
                source, config=config, ignore_mismatched_sizes=True, output_loading_info=True, **NO_REMOTE_CODE
            )
    except Exception as error:  # the Hub's client, safetensors and tokenizers each raise their own kinds
        raise UserError(f"{name} cannot be loaded as a Hugging Face text classifier: {first_line(error)}") from error
    resized = (entry if isinstance(entry, str) else entry[0] for entry in report["mismatched_keys"])
    return network.float(), tokenizer, {*report["missing_keys"], *resized}
