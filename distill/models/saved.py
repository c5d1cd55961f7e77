"""A model's folder: safetensors weights, and JSON for its architecture, classes and input form."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from distill.data.dataset import PAIR_SEPARATOR, Inputs, Tensors
from distill.data.tokens import encoder
from distill.errors import UserError
from distill.files import file_digest, read_json, read_versioned
from distill.models.architectures import ARCHITECTURES, architecture_name, from_format_1
from distill.models.inference import logits
from distill.models.protocol import EncodesTexts, SavesExtras, Seen
from distill.recipe import Recipe
from distill.tasks.task import CLASSIFICATION, Task, task_named

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS, SEEN = "model.json", "weights.safetensors", "seen.npy"
NOTHING = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Calibration:
    """Maps a module's outputs to calibrated logits or, for regression, to the user's units."""

    scale: float = 1.0
    shift: Sequence[float] = (0.0,)
    # A further shift that favours rare classes in predictions, not in probabilities.
    decision: Sequence[float] = (0.0,)

    def __call__(self, outputs: Tensor) -> Tensor:
        return outputs * self.scale + outputs.new_tensor(self.shift)

    def for_decisions(self, calibrated: Tensor) -> Tensor:
        return calibrated + calibrated.new_tensor(self.decision)


@dataclass(frozen=True)
class SavedModel:
    module: nn.Module
    classes: list[str]
    form: dict[str, Any]
    task: Task = CLASSIFICATION
    calibration: Calibration = field(default_factory=Calibration)

    def predict(self, examples: Any) -> list[Any]:
        """For each text, pair of texts, row of a frame or array: its class, the list of its classes, or its number."""
        return self.labels(self.outputs(self.encode(examples)))

    def predict_proba(self, examples: Any) -> np.ndarray:
        """A row for each example, and a column for each of `classes`."""
        if self.task.name == "regression":
            raise UserError("This model predicts a number, so it has no probabilities. Use predict.")
        return self.task.probabilities(self.outputs(self.encode(examples))).numpy()

    def encode(self, examples: Any) -> Inputs:
        if self.form["kind"] == "text":
            return self._encode_texts(checked_texts(examples, pairs=len(self.text_columns) == 2))
        if "columns" in self.form:
            from distill.data.tables import features, table_of

            return features.encode(self.form, table_of(examples))
        values = torch.tensor(np.asarray(examples, np.float32))
        if list(values.shape[1:]) != self.form["shape"]:
            wanted = ", ".join(map(str, self.form["shape"]))
            raise UserError(f"The examples have shape {tuple(values.shape)}, but the model reads (rows, {wanted}).")
        if "mean" in self.form:
            raise UserError(
                "This model reads image files: label them with distill.predict.predict(model, source, out)."
            )
        return Tensors(values, self.form)

    def outputs(self, inputs: Inputs, rows: Tensor | None = None) -> Tensor:
        """Calibrated, and on the CPU."""
        if not len(inputs):
            return torch.zeros(0, len(self.classes))
        outputs = self.calibration(logits(self.module, inputs, rows).float().cpu())
        if not outputs.sum(dtype=torch.float64).isfinite():
            raise UserError("The model's outputs are not finite: it diverged, or the input's values are huge.")
        return outputs

    def labels(self, outputs: Tensor) -> list[Any]:
        return self.names(self.task.predictions(self.calibration.for_decisions(outputs)))

    def names(self, labels: Tensor) -> list[Any]:
        """The task's labels as a user writes them."""
        if self.task.name == "regression":
            return [float(str(number)) for number in labels.ravel().numpy()]  # Without digits that float32 lacks.
        classes = np.array(self.classes, object)
        return (
            classes[labels.numpy()].tolist() if labels.ndim == 1 else [list(classes[row]) for row in labels.numpy() > 0]
        )

    @property
    def text_columns(self) -> list[str]:
        """Those of the file that it learnt from."""
        names = self.form.get("text_column", "text")
        return [names] if isinstance(names, str) else list(names)

    @cached_property
    def _encode_texts(self) -> Callable[[Sequence[str]], Inputs]:
        if isinstance(self.module, EncodesTexts):
            return self.module.encode
        if "vocabulary" not in self.form:
            raise UserError("This model learnt from token numbers of your own, so call its `module` with those.")
        return encoder(self.form)


def checked_texts(examples: Any, pairs: bool) -> list[str]:
    texts = [examples] if isinstance(examples, str) else list(examples)
    if pairs:
        texts = [PAIR_SEPARATOR.join(text) if isinstance(text, tuple | list) else text for text in texts]
    fits = all(issubclass(kind, str) for kind in set(map(type, texts))) and not isinstance(examples, str)
    if not fits or hasattr(examples, "columns") or (pairs and not all(PAIR_SEPARATOR in text for text in texts)):
        raise UserError(f"This model reads a list of {'pairs of ' * pairs}strings, with no missing values.")
    return texts


def save_model(folder: Path, model: SavedModel, recipe: Recipe, seen: np.ndarray = NOTHING) -> None:
    """`recipe` holds every argument that rebuilds the module, and `seen` the hashes of all that it learnt from."""
    folder.mkdir(parents=True)
    form = dict(model.form)
    if "vocabulary" in form:
        _write(folder / "vocabulary.json", form.pop("vocabulary"))
    weights, places = {}, set()
    for name, value in model.module.state_dict().items():
        place = value.untyped_storage().data_ptr()  # safetensors refuses tied weights, so those are copied.
        weights[name] = value.to("cpu", memory_format=torch.contiguous_format, copy=place in places).contiguous()
        places.add(place)
    # `save_file` would make a file that only its owner can read, and hide the errno of a full disk.
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(weights, {"format": "pt"}))
    np.save(folder / SEEN, seen)
    if isinstance(model.module, SavesExtras):
        model.module.save_extras(folder)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    description = {
        "format_version": FORMAT_VERSION,
        "target": architecture_name(recipe.target),
        "arguments": recipe.options,
        "task": model.task.name,
        "classes": model.classes,
        "form": form,
        "calibration": asdict(model.calibration),
        "checksums": {path.relative_to(folder).as_posix(): file_digest(path) for path in files},
    }
    _write(folder / DESCRIPTION, description)


def save_calibrated(source: Path, folder: Path, calibration: Calibration) -> None:
    """Copy a model's folder. With a calibration that changes nothing, it keeps its own."""
    shutil.copytree(source, folder, copy_function=shutil.copyfile)
    if calibration != Calibration():
        _write(folder / DESCRIPTION, read_json(source / DESCRIPTION) | {"calibration": asdict(calibration)})


def read_description(folder: Path) -> dict[str, Any]:
    """A model.json of any format version in the newest one's terms, once the folder's files match their checksums."""
    if not (folder / DESCRIPTION).is_file():
        raise UserError(f"{folder} is not a model's folder: it has no model.json. See model_path in results.csv.")
    description = read_versioned(folder / DESCRIPTION, FORMAT_VERSION)
    if description["format_version"] == 1:
        target = from_format_1(str(description.get("target")))
        return description | {"target": target, "task": CLASSIFICATION.name, "calibration": {}}
    for name, checksum in description.get("checksums", {WEIGHTS: None}).items():
        if not (folder / name).is_file() or file_digest(folder / name) != checksum:
            raise UserError(f"{folder / name} is missing or damaged: it does not match its checksum in model.json.")
    return description


def read_weights(folder: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(folder / WEIGHTS)
    except safetensors.SafetensorError as error:
        raise UserError(f"{folder / WEIGHTS} is damaged: {error}") from error


def read_seen(folder: Path) -> np.ndarray:
    return np.load(folder / SEEN) if (folder / SEEN).exists() else NOTHING


def load_model(folder: Path | str, allow: Sequence[str] = (), into: nn.Module | None = None) -> SavedModel:
    """Open a model in evaluation mode on the CPU.

    Only distill's own architectures are built, and those from the packages in `allow`. For a model
    that cannot be imported, such as one defined in a notebook, pass an instance as `into`.
    """
    folder = Path(folder)
    description = read_description(folder)
    try:
        form = description["form"]
        if (folder / "vocabulary.json").exists() or "vocabulary_size" in description["arguments"]:
            form["vocabulary"] = read_json(folder / "vocabulary.json")
        module = _rebuild(folder, description["target"], description["arguments"], allow) if into is None else into
        module.load_state_dict(read_weights(folder))
        # The module itself carries its history, so that no way of making it a teacher loses that.
        earlier = vars(module).get("seen", Seen()).samples if into is None else []
        own = [description["trained_on"]["sample"]] if "trained_on" in description else []
        vars(module)["seen"] = Seen(read_seen(folder), [*earlier, *own])
        task, calibration = task_named(description["task"]), Calibration(**description["calibration"])
        return SavedModel(module.eval(), description["classes"], form, task, calibration)
    except (KeyError, TypeError, RuntimeError) as error:
        raise UserError(f"{folder} does not hold the model that its model.json describes: {error}") from error


def _rebuild(folder: Path, name: str, arguments: Mapping[str, Any], allow: Sequence[str]) -> nn.Module:
    def allowed(path: str) -> bool:
        return name in ARCHITECTURES or any(f"{path}.".startswith(f"{package}.") for package in allow)

    path, _, attribute = ARCHITECTURES.get(name, name).rpartition(".")
    if path == "__main__" or "<" in name:
        raise UserError(f"{folder} holds a model defined in a script; open it with load_model(folder, into=model).")
    if not allowed(path):
        raise UserError(f"{folder} needs the code of {name}. If you trust it, add --allow {name.split('.')[0]}.")
    try:
        target: Any = getattr(import_module(path), attribute)
    except (ImportError, AttributeError) as error:
        raise UserError(f"{folder} needs {name}, which cannot be imported: {error}") from error
    if not allowed(getattr(target, "__module__", "")):  # A module also exposes whatever it imported.
        raise UserError(f"{folder} names {name}, which is not a model of an allowed package.")
    with torch.random.fork_rng(devices=[]):
        build: Any = partial(target.from_saved, folder) if isinstance(target, SavesExtras) else target
        return build(**arguments)


def _write(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False, default=str), encoding="utf-8")
