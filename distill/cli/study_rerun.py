"""`distill study rerun`: every condition again, from its stored config and code, with the scores compared."""

import hashlib
import importlib
import math
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from hydra.core.utils import env_override
from omegaconf import OmegaConf

from distill.cli.configs import CONF, to_yaml
from distill.cli.console import say
from distill.cli.launch import run_study
from distill.cli.overrides import is_override, quoted
from distill.cli.schema import Config
from distill.cli.stored import Stored, stored_conditions
from distill.errors import UserError
from distill.files import cache_dir, read_json, remove, write_bytes, write_json
from distill.results.records import Condition
from distill.results.study import Study, conditions_in


def rerun_in(out: Path, study: Study, overrides: Sequence[str], allow: Sequence[str]) -> None:
    if out.exists() and out.samefile(study.folder):
        raise UserError("--out is the study itself: give a new folder.")
    conditions = stored_conditions(study)
    if "*" not in allow and (needed := sorted({name for one in conditions for name in one.packages()} - set(allow))):
        raise UserError(
            f"This study runs the code of {', '.join(needed)}. Read it in {study.folder / 'conditions/*/code'} and "
            "the config.yaml beside that. If you trust it, add --allow."
        )
    # Conditions from before and after an edit need two versions of one module, so they run one after the other.
    batches: list[tuple[dict[str, bytes], list[Stored]]] = []
    for stored in conditions:
        code = stored.code()
        if not batches or any(batches[-1][0].get(name, content) != content for name, content in code.items()):
            batches.append(({}, []))
        batches[-1][0].update(code)
        batches[-1][1].append(stored)
    for code, batch in batches:
        names = [f"{re.sub('[^a-zA-Z0-9]+', '-', one.condition.folder)}-{one.condition.order:d}" for one in batch]
        configs = {f"stored/{name}.yaml": _config(stored) for name, stored in zip(names, batch, strict=True)}
        folder = _cached(configs | {"rerun.yaml": _primary_config(names)})
        with _importing_from(_cached(code)), _with_commands_of(batch, out, overrides):
            flags = "--config-dir", str(folder), "--config-name", "rerun"
            run_study([*flags, *overrides, quoted("out", out)], summary=False)

    from distill.analysis.report import write_report
    from distill.cli.summary import print_summary

    print_summary(write_report(Study(out)))
    say(*_agreement(study, Study(out)))


def _config(stored: Stored) -> bytes:
    """The stored settings as a Hydra config, less those that belong to the machine."""
    condition, known = stored.condition, {field.name for field in fields(Config)} - {"out", "store", "launch"}
    config = {key: value for key, value in stored.config.items() if key in known}
    for group in "dataset", "student", "teacher", "assistant":
        config[group] = {key: _located(stored, f"{group}.{key}", value) for key, value in config[group].items()}
    data_dir = _located(stored, "data_dir", config["data_dir"])
    config["data_dir"] = data_dir if data_dir and Path(data_dir).expanduser().is_dir() else None
    config["device"] = "cpu" if config["device"] == "cpu" else "auto"
    config |= {"seeds": condition.seeds, "experiment_name": condition.experiment, "condition_name": condition.name}
    config |= {"baseline": condition.baseline, "baselines": condition.baselines}
    # The report names each group's choice, which the settings alone do not tell.
    choices = {key: name for key, name in stored.choices.items() if key in known or "@" in key}
    return f"# @package _global_\n{to_yaml(config | {'hydra': {'runtime': {'choices': choices}}})}".encode()


def _located(stored: Stored, key: str, value: Any) -> Any:
    return stored.located(key, value) if isinstance(value, str) else value


def _primary_config(names: Sequence[str]) -> bytes:
    """Like config.yaml without its groups, since a later release may give them other defaults."""
    usual: Any = OmegaConf.to_container(OmegaConf.load(Path(CONF, "config.yaml")))
    own = [entry for entry in usual["defaults"] if isinstance(entry, str) or "hydra/" in next(iter(entry))]
    usual["defaults"] = [*own[:2], {"stored": names[0]}, *own[2:]]
    usual["hydra"]["sweeper"] = {"params": {"stored": ",".join(names)}}
    return OmegaConf.to_yaml(usual).encode()


def _cached(files: Mapping[str, bytes]) -> Path:
    """A folder with these files that a cluster's jobs can read, also after this command has ended."""
    folder = cache_dir() / "reruns" / hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]
    for name, content in files.items():
        write_bytes(folder / name, content)
    return folder.resolve()


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """The study's copy of a module comes before any that is installed or in the working directory."""
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    try:
        with env_override({"PYTHONPATH": paths}):
            yield
    finally:
        sys.path.remove(str(folder))
        packages = {path.name.removesuffix(".py") for path in folder.glob("*")}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]


@contextmanager
def _with_commands_of(originals: Sequence[Stored], out: Path, overrides: Sequence[str]) -> Iterator[None]:
    """The new conditions get the commands and configs that made the originals, from which `study add` starts."""
    try:
        yield
    finally:
        again = {_place(one): one for one in conditions_in(out)}
        for stored in originals:
            new = again.get(_place(stored.condition))
            path = out / "conditions" / (new.folder if new else "") / "command.json"
            if not (path.exists() and read_json(path).get("config_name") == "rerun"):
                continue  # It did not start, or was in that folder before.
            folder, command = path.parent, {**stored.command, "choices": stored.choices}
            remove(folder / "conf")
            command |= {"directory": os.path.relpath(stored.directory, out.resolve()), "config_dir": None}
            if (stored.folder / "conf").is_dir():
                shutil.copytree(stored.folder / "conf", folder / "conf", symlinks=True)
                command["config_dir"] = f"conditions/{folder.name}/conf"
            if "overrides" in command:
                command["overrides"] = [*command["overrides"], *filter(is_override, overrides)]
            write_json(path, command)


def _place(condition: Condition) -> tuple[str, str, str]:
    return condition.experiment, condition.dataset, condition.name


def _agreement(original: Study, rerun: Study) -> list[str]:
    """Says whether the scores are the same, and if not, what else differs."""
    again = {_place(one): one for one in rerun.conditions()}
    count, gaps = 0, []
    causes: dict[str, None] = {}
    for old in original.conditions():
        new = again.get(_place(old))
        found = _scores(rerun, new) if new else {}
        for (seed, learner, name), theirs in _scores(original, old).items():
            count, ours = count + 1, found.get((seed, learner, name), math.inf)
            if not math.isclose(ours, theirs, abs_tol=1e-5):
                now = "missing" if ours == math.inf else f"{ours:.5g}"
                text = f"{old.name}, seed {seed}, whose {name} was {theirs:.5g} and is {now}"
                gaps.append((name == old.metric, abs(ours - theirs), text))
        if new:
            causes |= dict.fromkeys(_changes(old.environment, new.environment))
            if old.format_version > 1 and old.data_digest != new.data_digest:
                causes["the data or its split"] = None
    if not gaps:
        return [f"All {count} test scores equal those of {original.folder}."]
    return [
        f"{len(gaps)} of {count} test scores differ from those of {original.folder}. The furthest is {max(gaps)[-1]}.",
        f"What else differs: {'; '.join(causes)}."
        if causes
        else "Data, libraries and hardware are the same. Seeds that train in other groups round differently.",
    ]


def _scores(study: Study, condition: Condition) -> dict[tuple[int, str, str], float]:
    """The loss is compared too, since different models can have the same accuracy."""
    return {
        (result.seed, result.learner, name): score
        for result in study.results(condition)
        for name, score in [(condition.metric, result.scores.get(condition.metric)), ("loss", result.test_loss)]
        if score is not None and math.isfinite(score)
    }


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    old, new = ({**it.get("libraries", {}), **it, "libraries": None, "git_commit": None} for it in (old, new))
    return [f"{key} was {value} and is {new[key]}" for key, value in old.items() if new.get(key, value) != value]
