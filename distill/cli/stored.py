"""A stored condition as something to train again. It may come from a stranger, so reading it runs nothing."""

import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from distill.cli.configs import CONF, code_names, map_texts
from distill.cli.overrides import PATHS, unescaped
from distill.errors import UserError
from distill.files import read_json
from distill.results.records import Condition
from distill.results.study import Study

# Where release 0.1.0 had what its configs name.
MOVED = {
    "distill.data.image_folder.": "distill.data.images.folder.",
    "distill.data.image_sets.": "distill.data.images.sets.",
    "distill.data.text_files.": "distill.data.text.files.",
    "distill.data.text_sets.": "distill.data.text.sets.",
    "distill.models.huggingface.": "distill.teachers.huggingface.",
    "distill.models.teachers.Logits": "distill.teachers.logits.Logits",
    "distill.models.teachers.Saved": "distill.teachers.saved.Saved",
    "distill.training.strategies.": "distill.plan.strategies.",
}


@dataclass(frozen=True)
class Stored:
    study: Path
    condition: Condition
    config: dict[str, Any]  # It is resolved, so a "${" in it is plain text.
    command: dict[str, Any]  # Release 0.1.0 kept none.

    @property
    def folder(self) -> Path:
        return self.study / "conditions" / self.condition.folder

    @property
    def directory(self) -> Path:
        """The working directory of its command."""
        return (self.study / self.command.get("directory", Path.cwd())).resolve()

    @property
    def choices(self) -> dict[str, Any]:
        settings = self.condition.settings
        groups = {key: value for key, value in settings.items() if isinstance(self.config.get(key), dict)}
        return self.command.get("choices") or groups

    def code(self) -> dict[str, bytes]:
        root = self.folder / "code"
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in sorted(root.rglob("*.py"))}

    def packages(self) -> set[str]:
        """Those whose code this condition would run, apart from what the built-in configs name."""
        names = [name for name in code_names(self.config) if not _is_built_in(name)]
        names += map(str, self.config["teacher"].get("allow") or [])
        return {re.split(r"[.:/]", name)[0] for name in [*names, *self.code()]}

    def located(self, key: str, value: str) -> str:
        """The way from here to a file that the condition named from its own working directory, if it is still there."""
        directory = self.directory
        is_path = bool(value) and (key in PATHS or re.search("[./]", value)) and not Path(value).is_absolute()
        if is_path and directory != Path.cwd() and os.path.lexists(directory / value):
            return os.path.relpath(directory / value)
        return value


def stored_conditions(study: Study) -> list[Stored]:
    """All but the references, which every job adds by itself."""
    found = []
    for condition in study.conditions():
        folder = study.folder / "conditions" / condition.folder
        try:
            config: Any = OmegaConf.to_container(OmegaConf.load(folder / "config.yaml"))
        except (yaml.YAMLError, OmegaConfBaseException, UnicodeError) as error:
            raise UserError(f"{folder / 'config.yaml'} is damaged.") from error
        if not config:
            continue
        if not isinstance(config, dict) or not all(isinstance(config.get(key), dict) for key in ("dataset", "teacher")):
            raise UserError(f"{condition.name} was made by distill.compare: call that again from its Python program.")
        command = read_json(folder / "command.json") if (folder / "command.json").exists() else {}
        config = map_texts(config, unescaped)
        found.append(Stored(study.folder, condition, config if "view" in config else _from_release_1(config), command))
    if not found:
        raise UserError(f"{study.folder} has no conditions.")
    return found


def _from_release_1(config: dict[str, Any]) -> dict[str, Any]:
    def moved(text: str) -> str:
        return next((new + text.removeprefix(old) for old, new in MOVED.items() if text.startswith(old)), text)

    return map_texts(config, moved) | {"view": OmegaConf.to_container(OmegaConf.load(Path(CONF, "view/none.yaml")))}


def _is_built_in(name: str) -> bool:
    """Not all that is reachable under `distill.` is harmless: its modules import `os`, and write files."""
    return name in _built_in_targets() or bool(re.fullmatch(r"distill\.losses\.\w+|torch\.optim\.[A-Z]\w*", name))


@cache
def _built_in_targets() -> set[str]:
    texts = (path.read_text("utf-8") for path in Path(CONF).rglob("*.yaml"))
    return {name for text in texts for name in re.findall(r"_target_: (distill\.[\w.]+)", text)}
