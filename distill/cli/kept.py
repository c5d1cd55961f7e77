"""What a condition keeps of the command that made it, so that `distill study` can extend or rerun it."""

import json
import os
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from distill.cli.configs import code_names, config_dirs
from distill.runner.environment import source_files


def kept_files(config: Mapping[str, Any], hydra: DictConfig) -> dict[str, bytes]:
    """The command, the user's config files and the user's source files, by their paths in the condition's folder."""
    out, folders = Path(config["out"]).expanduser().resolve(), config_dirs(hydra)
    # Paths start at the study, so that they hold when a whole project is moved.
    command = {
        "overrides": config["launch"]["command"],
        "choices": {key: name for key, name in hydra.runtime.choices.items() if not key.startswith("hydra/")},
        "directory": os.path.relpath(Path.cwd(), out),
        "config_dir": os.path.relpath(folders[0], out) if folders else None,
        "config_name": hydra.job.config_name,
    }
    kept = {"command.json": json.dumps(command, indent=1, ensure_ascii=False).encode()}
    for folder in reversed(folders):
        for path in folder.rglob("*.yaml"):
            if path.relative_to(folder).parts[0] in _groups(hydra):
                kept[f"conf/{path.relative_to(folder).as_posix()}"] = path.read_bytes()
    return kept | source_files(*map(pkgutil.resolve_name, code_names(config)))


def _groups(hydra: DictConfig) -> set[str]:
    """Other YAML files in the user's folder are none of the study's business."""
    return {key.partition("@")[0].partition("/")[0] for key in hydra.runtime.choices} | {
        f"{hydra.job.config_name}.yaml"
    }
