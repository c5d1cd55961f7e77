"""`distill train`: a Hydra application that ends with the comparison."""

from collections.abc import Sequence
from pathlib import Path

from omegaconf import DictConfig

from distill.cli.configs import flatten, settings_of
from distill.cli.console import note
from distill.cli.launch import run_study
from distill.cli.show import only_shows, show
from distill.results.study import conditions_in


def main(arguments: list[str]) -> None:
    if only_shows(arguments):
        show(arguments)
    else:
        run_study(arguments, before=_note_new_sections)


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
