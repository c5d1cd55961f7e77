"""`distill study add`: the command that began each section of a study, with the user's changes."""

import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import fields

from distill.cli.configs import Sweep
from distill.cli.console import note
from distill.cli.launch import run_study
from distill.cli.overrides import is_override, key_of, quoted, readable, value_of
from distill.cli.stored import Stored, stored_conditions
from distill.errors import UserError
from distill.results.study import Study

METHOD = {"strategy", "loss", "condition"}
NO_PRESET_SWEEP = "~hydra.sweeper.params.condition"
# An override that can import something, or read the environment. One backslash makes an interpolation plain text.
RUNS_CODE = re.compile(r"_target_|allow|^\+*metrics?\b[^=]*=.*[.:]|(?<!\\)\$\{|\\\\\$\{")


def add_to(study: Study, arguments: Sequence[str], allow: bool) -> None:
    given = [word for word in arguments if is_override(word)]
    if not given or "out" in map(key_of, given):
        raise UserError("Say what to add, as in `strategy=active` or `seeds=20`, and give no out=.")
    sections: dict[tuple[object, ...], list[Stored]] = {}
    for stored in stored_conditions(study):
        # More seeds are for every condition, so each command that made one is repeated.
        made_by = stored.command.get("overrides", ()) if _only_seeds(given) else ()
        sections.setdefault((*stored.condition.section, *made_by), []).append(stored)
    commands = {tuple(_inherited(section, arguments, allow)): None for section in sections.values()}
    if allow:  # The study's latest copy serves for a module that the user does not have.
        sys.path += [str(one.folder.resolve() / "code") for section in sections.values() for one in reversed(section)]
    for command in commands:
        note(f"From the study: {shlex.join(command) or 'the default settings'}")
    run_study(*([*command, *arguments, "-m", quoted("out", study.folder)] for command in commands))


def _only_seeds(given: Sequence[str]) -> bool:
    return {key for key in map(key_of, given) if not key.startswith("hydra")} <= {"seeds", "device"}


def _inherited(section: Sequence[Stored], arguments: Sequence[str], allow: bool) -> list[str]:
    from distill.data.splits import Splitting

    first, given = section[0], [word for word in arguments if is_override(word)]
    words = first.command["overrides"] if "overrides" in first.command else _from_settings(section)
    beside_preset = NO_PRESET_SWEEP in words
    words = [word for word in words if is_override(word) and not key_of(word).startswith(("hydra", "launch"))]
    dropped = {"out", *map(key_of, given)} | (set() if _only_seeds(given) else {"condition_name"})
    if first.config["seeds"] != "auto":  # The study may have gained seeds since.
        words = [word for word in words if key_of(word) != "seeds"]
        words.append(f"seeds={first.condition.seeds}".replace(" ", ""))
    if "condition" in dropped:
        dropped |= METHOD
    elif dropped & METHOD and first.choices.get("condition"):  # Otherwise it would only select among the preset's.
        words = [word for word in words if key_of(word) not in METHOD] + ["strategy=passive"]

    # Another choice of a group has other keys, but every data set is split by the same ones.
    changed = [group for group in first.choices if not set(value_of(given, group)) <= {first.choices[group]}]
    splitting = {f"dataset.{field.name}" for field in fields(Splitting)}
    dropped |= {key for key in map(key_of, words) if key.partition(".")[0] in changed} - splitting
    words = [_relocated(word, first) for word in words if key_of(word) not in dropped]
    if not allow and (risky := list(filter(RUNS_CODE.search, words))):
        raise UserError(f"The study's setting {risky[0]} can run code. If you trust it, add --allow.")

    flags = (
        [] if {"-cd", "--config-dir"} & {word.partition("=")[0] for word in arguments} else _config_dir(first, allow)
    )
    if "condition" not in dropped and dropped & METHOD and first.choices.get("condition"):
        preset = Sweep([*flags, *words, *arguments, "-m"]).config.hydra.sweeper.params or {}
        beside_preset = "condition" in preset
    return [*flags, *words, *([NO_PRESET_SWEEP] if beside_preset and "condition" not in dropped else [])]


def _from_settings(section: Sequence[Stored]) -> list[str]:
    """Release 0.1.0 kept no command. Its first condition has the student's settings, and a later one the teacher's."""
    settings: dict[str, object] = {}
    for stored in section:
        own = stored.condition.settings
        settings |= {key: value for key, value in own.items() if key.partition(".")[0] not in settings}
    settings |= {"view": "none", "experiment_name": section[0].condition.experiment}
    spelled = {key: json.dumps(value, ensure_ascii=False, separators=(",", ":")) for key, value in settings.items()}
    return [
        f"++{key}={spelled[key]}" if "." in key else f"{key}={value}"
        for key, value in settings.items()
        if not key.endswith("._target_") or not str(value).startswith(("distill.", "torch.optim."))
    ]


def _relocated(override: str, stored: Stored) -> str:
    key, values = key_of(override), value_of([readable(override, True)], key_of(override))
    moved = [stored.located(key, value) for value in values]
    spelled = [quoted("", value)[1:] for value in moved]
    return override if moved == values else f"{override.partition('=')[0]}={','.join(spelled)}"


def _config_dir(stored: Stored, allow: bool) -> list[str]:
    """The user's own folder, which may have gained files. One that came with the study can name any code."""
    if not stored.command.get("config_dir"):
        return []
    study = stored.study.resolve()
    folder = (study / stored.command["config_dir"]).resolve()
    folder = folder if folder.is_dir() else stored.folder.resolve() / "conf"
    if not allow and folder.is_relative_to(study):
        raise UserError(
            f"The study brings its own configs, in {folder}, which can run code. If you trust them, add --allow."
        )
    name = stored.command.get("config_name", "config")
    return ["--config-dir", os.path.relpath(folder), *([] if name == "config" else [f"--config-name={name}"])]
