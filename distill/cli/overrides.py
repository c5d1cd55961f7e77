"""The command line on its way to Hydra."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from distill.errors import UserError

PATHS = ("out", "store", "data_dir", "dataset.train", "dataset.test", "dataset.unlabeled", "teacher.path")
# These hold only what differs from `optimizer` and `trainer`, so Hydra would want a "+" for each key.
OPEN_SECTIONS = ("teacher_optimizer.", "teacher_trainer.")
# These are checked against their `_target_`. Hydra would check a sweep's against the default choice of each group.
GROUP_SECTIONS = ("dataset.", "student.", "teacher.", "assistant.", "loss.", "label_loss.", "optimizer.")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def value_of(overrides: Sequence[str], key: str) -> list[str]:
    """The last value given for `key`, or the values of its sweep."""
    found = [_parse(override) for override in overrides if key_of(override) == key]
    if not found:
        return []
    values = found[-1].sweep_iterator() if found[-1].is_sweep_override() else [found[-1].value()]
    return [value.text if isinstance(value, QuotedString) else str(value) for value in values]


def quoted(key: str, value: object) -> str:
    return f"{key}={QuotedString(str(value), Quote.single).with_quotes()}"


def separate(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Hydra's flags, and its overrides in a form that it reads. They may come in any order."""
    flags, overrides = [], []
    for argument in arguments:
        if not argument.startswith("-") and ("=" in argument or (argument.startswith("~") and "/" not in argument)):
            overrides.append(_opened(_readable(argument)))
        else:
            flags.append(argument)
    for flag, value in zip(flags, [*flags[1:], ""], strict=False):
        name, _, attached = flag.partition("=")
        if name in ("--config-dir", "-cd"):
            _refuse_shadowing(Path(attached or value))
    return flags, overrides


def swept_keys(overrides: Sequence[str]) -> list[str]:
    swept = [key_of(override) for override in overrides if _parse(override).is_sweep_override()]
    if "seeds" in swept and not all(value.startswith("[") for value in value_of(overrides, "seeds")):
        listed = ",".join(value_of(overrides, "seeds"))
        raise UserError(
            f"seeds={listed} would sweep over counts of seeds, which overlap. Write seeds=[{listed}] for those "
            "seeds, or -m 'seeds=[0,1],[2,3]' to split seeds over jobs."
        )
    if "out" in swept:
        raise UserError("A sweep writes to one folder: give out one value, and quote it if it holds a comma.")
    return swept


def _opened(override: str) -> str:
    in_group = override.startswith(GROUP_SECTIONS) and not _parse(override).is_sweep_override()
    return f"++{override}" if in_group or override.startswith(OPEN_SECTIONS) else override


def _readable(override: str) -> str:
    key, _, value = override.partition("=")
    try:
        parsed = _parse(override)
        if key not in PATHS or not parsed.is_sweep_override() or not Path(value).exists():
            return override
    except HydraException:
        if value.startswith(("[", "{")):
            raise UserError(f"{override} has a bracket that does not close. Quote it for the shell.") from None
    return quoted(key, value)  # Hydra's grammar has no place for accents or parentheses outside quotes


@cache
def _parse(override: str) -> Override:
    return OverridesParser.create().parse_overrides([override])[0]


def _refuse_shadowing(folder: Path) -> None:
    built_in = Path(str(files("distill.conf") / "config.yaml")).parent
    if folder.resolve() == built_in.resolve():
        return
    for path in folder.rglob("*.yaml"):
        if (built_in / path.relative_to(folder)).exists():
            raise UserError(f"{path} has the name of a built-in config, so Hydra would ignore it. Rename it.")
