"""A Hugging Face text classifier, with its own tokenizer."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from distill.data.dataset import Dataset, Inputs, tensor_digest
from distill.errors import UserError
from distill.teachers.class_order import teacher_columns
from distill.teachers.subwords import Subwords, shifted_tokenizer

EXTRAS = "huggingface"
NO_REMOTE_CODE: dict[str, Any] = {"trust_remote_code": False}

# Every seed builds the model anew, but need not tokenize anew.
_encoded: WeakKeyDictionary[Dataset, dict[str, Inputs]] = WeakKeyDictionary()


class HuggingFace(nn.Module):
    """`name` is a model on the Hub or a folder. Without `fine_tune` it must already know the data's classes.

    `skeleton` reads no weights, for a caller that has them.
    """

    accepts = ("text",)
    columns: Tensor

    def __init__(
        self,
        class_names: list[str],
        name: str | None = None,
        fine_tune: bool = False,
        max_length: int = 256,
        class_order: list[str] | None = None,
        skeleton: bool = False,
    ) -> None:
        super().__init__()
        if name is None:
            raise UserError("teacher=hf needs teacher.name=NAME, a model on the Hugging Face Hub or a folder.")
        if max_length < 4:
            raise UserError(f"teacher.max_length={max_length} must be at least 4.")
        self.network, self.tokenizer, untrained = fetch(name, len(class_names) if fine_tune else None, skeleton)
        if untrained and not fine_tune:
            raise UserError(f"{name} has no trained classifier head. Add teacher.train=true to fine-tune it first.")
        config = self.network.config
        outputs = [str(config.id2label[output]) for output in range(config.num_labels)]
        try:
            columns = teacher_columns(outputs, class_names, class_order)
        except UserError:
            if not fine_tune or class_order is not None:
                raise
            columns = list(range(len(class_names)))  # fine-tuning gives the outputs their new meaning
        self.register_buffer("columns", torch.tensor(columns))

        if config.pad_token_id is None:  # a decoder has none, but needs one to find where a text ends
            padding = self.tokenizer.pad_token_id
            config.pad_token_id = self.tokenizer.eos_token_id if padding is None else padding
        if config.pad_token_id is None or getattr(config, "summary_type", None) in ("last", "mean"):
            raise UserError(f"{name} cannot classify texts that are padded on the right. Use teacher=logits.")
        positions = getattr(config, "max_position_embeddings", None) or max_length
        self.max_length = min(max_length, self.tokenizer.model_max_length, positions)
        linear = [path for path, part in self.named_modules() if isinstance(part, nn.Linear)]
        if "classifier" in linear[-1]:
            self.layers = {key: [f"{linear[-1]}:input"] for key in ("pooled", "hint", "last")}

        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        words = backend.to_str() if backend else sorted(self.tokenizer.get_vocab().items())
        weights = [value for key, value in self.network.state_dict().items() if not (skeleton or key in untrained)]
        content = tensor_digest(*weights), words, config.to_json_string(), self.max_length
        self.digest = hashlib.sha256(repr(content).encode()).hexdigest()
        self.train()

    def encode(self, texts: Sequence[str]) -> Inputs:
        return Subwords.encode(texts, self.tokenizer, self.max_length, self.network.config.pad_token_id)

    def tokenizer_json(self) -> str:
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise UserError(f"The tokenizers library cannot run a {type(self.tokenizer).__name__}.")
        return shifted_tokenizer(self.tokenizer.backend_tokenizer, self.max_length).to_str()

    def own_inputs(self, data: Dataset) -> Inputs:
        if data.texts is None:
            raise UserError(f"A Hugging Face teacher reads raw texts, and {data.name} has none.")
        known = _encoded.setdefault(data, {})
        if self.digest not in known:
            known[self.digest] = self.encode(data.texts())
        return known[self.digest]

    def forward(self, tokens: Tensor) -> Tensor:
        present = tokens > 0
        ids = torch.where(present, tokens - 1, self.network.config.pad_token_id)
        # An exported tokenizer may give a text no token at all, and attention needs one.
        present = present | (torch.arange(tokens.shape[1], device=tokens.device) == 0)
        return self.network(input_ids=ids, attention_mask=present.long()).logits.index_select(1, self.columns)

    def save_extras(self, folder: Path) -> None:
        self.network.config.save_pretrained(folder / EXTRAS)
        self.tokenizer.save_pretrained(folder / EXTRAS)

    @classmethod
    def from_saved(cls, folder: Path, **arguments: Any) -> Self:
        if not (folder / EXTRAS / "config.json").is_file():
            raise UserError(f"{folder} is incomplete: it has no {EXTRAS}/config.json.")
        arguments.update(name=str(folder / EXTRAS), skeleton=True)
        return cls(**arguments)


def fetch(name: str, classes: int | None, skeleton: bool) -> tuple[Any, Any, set[str]]:
    """The network in float32, its tokenizer, and the weights that it had to start at random."""
    try:
        from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
    except ImportError as error:
        raise UserError("Hugging Face models need the hf extra: pip install 'distill[hf]'.") from error
    source = str(Path(name).expanduser()) if name.startswith("~") else name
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
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"{name} cannot be loaded as a Hugging Face text classifier: {cause}") from error
    resized = (entry if isinstance(entry, str) else entry[0] for entry in report["mismatched_keys"])
    return network.float(), tokenizer, {*report["missing_keys"], *resized}


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """No loading report or progress bar for every seed: `HuggingFace` checks the report itself."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
