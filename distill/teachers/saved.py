"""A model saved by an earlier study, as a teacher."""

import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from distill.data import tokens
from distill.data.dataset import Dataset, Inputs
from distill.errors import UserError
from distill.files import file_digest
from distill.models.inference import call
from distill.models.protocol import EncodesTexts, NamesLayers, OwnInputs
from distill.models.renormalize import Renormalize
from distill.models.saved import load_model
from distill.tasks.task import REGRESSION
from distill.teachers.class_order import teacher_columns

SOURCE = "source"


class Saved(nn.Module):
    """`path` is a `model_path` of an earlier study. `allow` lists the packages whose code it may run."""

    columns: Tensor
    units: Tensor

    def __init__(
        self,
        class_names: list[str],
        path: str | None = None,
        class_order: list[str] | None = None,
        allow: Sequence[str] = (),
    ) -> None:
        super().__init__()
        if path is None:
            raise UserError("teacher=saved needs teacher.path=FOLDER, a model_path from a study's results.csv.")
        self.folder = Path(path).expanduser()
        saved = load_model(self.folder, allow)
        self.model, self.form, self.calibration = saved.module, saved.form, saved.calibration
        self.seen = vars(saved.module)["seen"]
        self.task = saved.task
        if saved.task is REGRESSION:  # Its one output needs no name, but must be scaled as this data's labels are.
            class_order = class_names[:1]
            self.register_buffer("units", torch.tensor([1.0, 0.0]))
        self.register_buffer("columns", torch.tensor(teacher_columns(saved.classes, class_names, class_order)))
        self.renormalize = Renormalize(self.form["shape"][0]) if self.form["kind"] == "image" else nn.Identity()
        if isinstance(self.model, NamesLayers) and isinstance(layers := self.model.layers, dict):
            self.layers = {key: [f"model.{layer}" for layer in paths] for key, paths in layers.items()}
        self.train()

    @cached_property
    def digest(self) -> str:
        return "".join(file_digest(file) for file in sorted(self.folder.rglob("*")) if file.is_file())

    def prepare(self, data: Dataset) -> None:
        given = data.inputs.form
        if described(given) != described(self.form):
            raise UserError(f"{self.folder} reads {described(self.form)}, but {data.name} has {described(given)}.")
        if given.get("columns") != self.form.get("columns"):
            raise UserError(
                f"{self.folder} has other columns or scaling than {data.name}. Use the same table and split."
            )
        if self.task is not data.task:
            raise UserError(f"{self.folder} was trained for {self.task.name}, but {data.name} is for {data.task.name}.")
        if self.task is REGRESSION:
            self.units.copy_(torch.tensor(data.units))
        if isinstance(self.renormalize, Renormalize):
            self.renormalize.fit(given, self.form)

    def own_inputs(self, data: Dataset) -> Inputs:
        """Texts are read in the model's own words. Other inputs are shared with the student."""
        if isinstance(self.model, OwnInputs):
            return self.model.own_inputs(data)
        if self.form["kind"] == "text" and data.texts is not None:
            return self.encode(data.texts())
        if data.inputs.form.get("vocabulary") != self.form.get("vocabulary"):
            raise UserError(f"{self.folder} has another vocabulary than {data.name}, which has no raw texts.")
        return data.inputs

    def encode(self, texts: Sequence[str]) -> Inputs:
        return self.model.encode(texts) if isinstance(self.model, EncodesTexts) else tokens.encode(texts, self.form)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.calibration(call(self.model, self.renormalize(inputs))).index_select(1, self.columns)
        return (outputs - self.units[1]) / self.units[0] if self.task is REGRESSION else outputs

    def save_extras(self, folder: Path) -> None:
        shutil.copytree(self.folder, folder / SOURCE, copy_function=shutil.copyfile)

    @classmethod
    def from_saved(cls, folder: Path, class_names: list[str], class_order: list[str] | None = None, **_: Any) -> Self:
        # The saved `allow` is ignored: a file must not be able to allow its own code.
        return cls(class_names, str(folder / SOURCE), class_order)


def described(form: dict[str, Any]) -> str:
    return "texts" if form["kind"] == "text" else f"{form['kind']}s of shape {tuple(form['shape'])}"
