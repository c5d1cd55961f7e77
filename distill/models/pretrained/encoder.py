"""A frozen sentence encoder, with the pooling, later modules, length and prompt that its own files give it."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from tokenizers.models import WordPiece
from torch import Tensor, nn

from distill.errors import UserError
from distill.files import file_digest
from distill.models.pretrained.bert import Bert, Layer, first_position, is_plain_bert
from distill.models.pretrained.hub import NO_REMOTE_CODE, first_line, model_folder, quietly, settings

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 32_768}
USUAL_LENGTH = 512  # for a model that states no limit

# Each reads the (texts, length, width) states after the prompt, and their positions from 1.
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, _: states[:, 0],
    "max": lambda states, _: states.amax(1),
    "mean": lambda states, _: states.mean(1),
    "mean_sqrt_len_tokens": lambda states, _: states.sum(1) / states.shape[1] ** 0.5,
    "weightedmean": lambda states, positions: (states * positions[:, None]).sum(1) / positions.sum(),
    "lasttoken": lambda states, _: states[:, -1],
}


class SentenceEncoder:
    """`name` is a model on the Hub or a folder. Its weights are read only when a text needs them."""

    def __init__(
        self,
        name: str,
        prompt: str | None = None,
        max_length: int | None = None,
        int8: bool = True,
        device: str = "cpu",
    ) -> None:
        self.name, self.folder, self.device = name, model_folder(name), torch.device(device)
        try:
            self._read_settings(prompt, max_length)
        except (KeyError, ValueError, TypeError) as error:
            raise UserError(f"The files of the encoder {name} cannot be understood: {error!r}") from error
        self.plain = is_plain_bert(self.network_folder, self.config)
        self.int8 = int8 and self.plain and self.device.type == "cpu"
        if self.int8:
            from distill.models.fast.int8 import supports

            self.int8 = supports(self.config["hidden_size"], self.config["intermediate_size"])

    def _read_settings(self, prompt: str | None, max_length: int | None) -> None:
        listed = settings(self.folder / "modules.json") or [{"type": "Transformer", "path": ""}]
        self.modules = [(entry["type"].rpartition(".")[2], self.folder / entry["path"]) for entry in listed]
        kinds = [kind for kind, _ in self.modules]
        if kinds[0] != "Transformer" or kinds[1:2] not in ([], ["Pooling"]) or set(kinds[2:]) - {"Dense", "Normalize"}:
            raise UserError(
                f"The encoder {self.name} consists of {', '.join(kinds)}. distill reads a Transformer, "
                "then Pooling, then any Dense and Normalize modules."
            )
        self.network_folder = self.modules[0][1]
        self.config = settings(self.network_folder / "config.json")
        if not self.config:
            raise UserError(f"{self.name} is not a Hugging Face model: it has no config.json.")
        self.pooling = settings(self.modules[1][1] / "config.json") if len(kinds) > 1 else {}
        modes = self.pooling.get("pooling_mode") or [
            mode
            for mode in POOLINGS
            if any(self.pooling.get(f"pooling_mode_{mode}{ending}") for ending in ("", "_token", "_tokens"))
        ]
        self.poolings = [POOLINGS[mode] for mode in ([modes] if isinstance(modes, str) else modes or ["mean"])]

        general = settings(self.folder / "config_sentence_transformers.json")
        prompts = {key.lower(): text for key, text in (general.get("prompts") or {}).items()}
        own_prompt = prompts.get((general.get("default_prompt_name") or "classification").lower())
        self.prompt = (own_prompt or "") if prompt is None else prompt

        reading = settings(self.network_folder / "sentence_bert_config.json")
        self.lower_case = bool(reading.get("do_lower_case"))
        stated = settings(self.network_folder / "tokenizer_config.json").get("model_max_length")
        positions = self.config.get("max_position_embeddings", USUAL_LENGTH) - first_position(self.config)
        self.max_length = int(min(max_length or reading.get("max_seq_length") or stated or positions, positions))

    @cached_property
    def digest(self) -> str:
        """A hash of all that a text's vector depends on."""
        return hashlib.sha256(repr((self._file_digests, self.prompt, self.max_length, self.int8)).encode()).hexdigest()

    @cached_property
    def weights_digest(self) -> str:
        """A hash of the model's files, which is the same on every processor."""
        return hashlib.sha256(repr(self._file_digests).encode()).hexdigest()

    @cached_property
    def _file_digests(self) -> list[str]:
        files = []
        for folder in {self.folder, *(folder for _, folder in self.modules)}:
            weights = ".safetensors" if any(folder.glob("*.safetensors")) else ".bin"
            files += [path for path in folder.glob("*") if path.suffix in (".json", ".txt", ".model", weights)]
        return list(map(file_digest, sorted(files)))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if self.plain:
            tokenizer = self._load(Tokenizer.from_file, str(self.network_folder / "tokenizer.json"))
        else:
            tokenizer = self._load(lambda: self._from_transformers("AutoTokenizer").backend_tokenizer)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_length)
        return tokenizer

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> Tensor:
        """A float32 row for each of one or more texts. Those of equal length form a batch, so nothing is padded."""
        by_length = defaultdict(list)
        for row, tokens in enumerate(self._tokens(texts)):
            by_length[len(tokens)].append((row, tokens))
        skipped = self._prompt_length()
        rows, found = [], []
        for length, members in by_length.items():
            rows += [row for row, _ in members]
            positions = torch.arange(1, length + 1, device=self.device)[min(skipped, length - 1) :]
            equally_long = torch.tensor([tokens for _, tokens in members], device=self.device)
            for batch in equally_long.split(max(1, TOKENS_AT_ONCE[self.device.type] // length)):
                states = self._network(batch)[:, -len(positions) :]
                found.append(torch.cat([pool(states, positions) for pool in self.poolings], 1))
        vectors = torch.cat(found).cpu()[torch.tensor(rows).argsort()]
        for layer in self._later_layers:
            vectors = layer(vectors)
        if not vectors.isfinite().all():
            raise UserError(f"The encoder {self.name} gives vectors that are not finite.")
        return vectors

    @torch.no_grad()
    def word_vectors(self, words: Sequence[str]) -> Tensor:
        """The mean of each word's rows in the first layer's table. A word may also be a WordPiece, such as ##ing."""
        own = self.tokenizer.get_vocab() if isinstance(self.tokenizer.model, WordPiece) else {}
        others = [word for word in words if word not in own]
        cut = self.tokenizer.encode_batch_fast([word.removeprefix("##") for word in others], add_special_tokens=False)
        found = {word: encoding.ids for word, encoding in zip(others, cut, strict=True)}
        tokens = [[own[word]] if word in own else found[word] for word in words]
        starts = torch.tensor([0, *map(len, tokens)]).cumsum(0)[:-1]
        table = self._network.words if self.plain else self._transformer.get_input_embeddings().weight  # type: ignore[attr-defined]
        return F.embedding_bag(torch.tensor([*chain(*tokens)], dtype=torch.int64), table.cpu(), starts)

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """A text without tokens gets token 0, since attention needs something to attend to."""
        whole = [(self.prompt + text.strip()).strip().encode(errors="replace").decode() for text in texts]
        encodings = self.tokenizer.encode_batch_fast([text.lower() for text in whole] if self.lower_case else whole)
        return [encoding.ids or [0] for encoding in encodings]

    def _prompt_length(self) -> int:
        """The tokens that pooling leaves out."""
        if self.pooling.get("include_prompt", True) or not self.prompt:
            return 0
        prompt = self.tokenizer.encode(self.prompt.strip())
        return len(prompt.ids) - prompt.special_tokens_mask[-1]

    @cached_property
    def _network(self) -> Layer:
        if self.plain:
            return self._load(Bert, self.network_folder, self.config, self.device, self.int8)
        network = self._transformer
        return lambda tokens: network(input_ids=tokens, attention_mask=torch.ones_like(tokens)).last_hidden_state

    @cached_property
    def _transformer(self) -> Any:
        network = self._load(self._from_transformers, "AutoModel")
        return (network.get_encoder() if network.config.is_encoder_decoder else network).to(self.device).float()

    @cached_property
    def _later_layers(self) -> list[Layer]:
        return [self._load(dense, folder) if kind == "Dense" else F.normalize for kind, folder in self.modules[2:]]

    def _from_transformers(self, kind: str) -> Any:
        try:
            import transformers
        except ImportError as error:
            raise UserError(f"The encoder {self.name} needs the hf extra: pip install 'distill[hf]'.") from error
        with quietly():
            return getattr(transformers, kind).from_pretrained(self.network_folder, **NO_REMOTE_CODE)

    def _load(self, read: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return read(*arguments)
        except UserError:
            raise
        except Exception as error:  # transformers, safetensors and tokenizers each raise their own kinds
            raise UserError(f"{self.name} cannot be loaded as a sentence encoder: {first_line(error)}") from error


_shared = cache(SentenceEncoder)


def load_encoder(
    name: str, prompt: str | None = None, max_length: int | None = None, int8: bool = True, device: str = "cpu"
) -> SentenceEncoder:
    """One encoder for all seeds and models of a process, however they spell their arguments."""
    return _shared(name, prompt, max_length, int8, device)


def dense(folder: Path) -> Layer:
    config = settings(folder / "config.json")
    if (folder / "model.safetensors").is_file():
        weights = safetensors.torch.load_file(folder / "model.safetensors")
    else:
        weights = torch.load(folder / "pytorch_model.bin", "cpu", weights_only=True)
    weights = {name: value.float() for name, value in weights.items()}
    activation = getattr(nn, config.get("activation_function", "Tanh").rpartition(".")[2])()

    def layer(vectors: Tensor) -> Tensor:
        changed = activation(F.linear(vectors, weights["linear.weight"], weights.get("linear.bias")))
        if not config.get("use_residual"):
            return changed
        return changed + (F.linear(vectors, weights["residual.weight"]) if "residual.weight" in weights else vectors)

    return layer
