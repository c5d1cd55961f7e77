"""`distill train`: a Hydra application that ends with the comparison."""

import sys
from collections.abc import Sequence
from pathlib import Path

import hydra
from hydra.core.utils import env_override
from omegaconf import DictConfig

from distill.cli.configs import CONF, Sweep, flatten, hydra_errors, settings_of
from distill.cli.console import note
from distill.cli.launch import run_study
from distill.cli.overrides import is_override
from distill.errors import UserError
from distill.results.study import conditions_in

# With one of these, Hydra prints something and runs no job.
SHOWING_FLAGS = {"--cfg", "-c", "--info", "-i", "--help", "-h", "--hydra-help", "--version"}


def main(arguments: list[str]) -> None:
    flags = [word for word in arguments if not is_override(word)]
    if not SHOWING_FLAGS & {flag.partition("=")[0] for flag in flags}:
        run_study(arguments, before=_note_new_sections)
        return
    sweep = Sweep(arguments, other_flags=True)
    if sweep.swept:
        raise UserError(f"That flag shows one config, so give {sweep.swept[0]} one value.")
    # `hydra.main` reads only sys.argv, and without the variable it prints errors itself and exits with 1.
    command, sys.argv = sys.argv, ["distill train", *sweep.overrides, *flags]
    try:
        with hydra_errors(), env_override({"HYDRA_FULL_ERROR": "1"}):
            hydra.main(CONF, "config", version_base="1.3")(lambda config: None)()
    finally:
        sys.argv = command


def _note_new_sections(jobs: Sequence[DictConfig]) -> None:
    """Say so if a job will be compared with nothing that is there."""
    out = Path(jobs[0].out).expanduser()
    conditions = conditions_in(out)
    for job in jobs if conditions else []:
        choices = job.hydra.runtime.choices
        ours = flatten(settings_of(job)) | {"dataset": choices["dataset"]}
        ours["experiment"] = job.experiment_name or choices.get("experiment") or "main"
        differences = [_differences(ours, one.settings | {"experiment": one.experiment}) for one in conditions]
        if all(differences):
            note(
                f"This starts a new section in {out}, compared with none of its conditions: they have "
                f"{min(differences, key=len)[0]}. To inherit their settings, use `distill study add`."
            )
            return


def _differences(ours: dict[str, object], theirs: dict[str, object]) -> list[str]:
    """A study records the share of validation rows that an unset `dataset.validation` came to."""
    return [
        f"{key}={'null' if value is None else value}"
        for key, value in theirs.items()
        if key.partition(".")[0] in ("dataset", "experiment") and key not in ("dataset._target_", "dataset.select")
        if ours.get(key, value) != value and not (key == "dataset.validation" and ours[key] is None)
    ]
