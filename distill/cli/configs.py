"""From a command line to the config of each of its jobs, through Hydra's compose API."""

import argparse
import difflib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

from hydra import initialize_config_dir
from hydra.conf import HydraConf
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationKeyError, OmegaConfBaseException

from distill.cli.overrides import PATHS, escaped, in_quotes, is_override, key_of, quoted, readable, swept_keys, value_of
from distill.cli.schema import Config
from distill.errors import UserError

CONF = str(Path(str(files("distill.conf") / "config.yaml")).parent)


def compose(arguments: Sequence[str]) -> DictConfig:
    """The config that `distill train ARGUMENTS` starts from. Nothing is written or trained."""
    return without_hydra(Sweep(arguments).config)


def without_hydra(config: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def settings_of(config: DictConfig) -> dict[str, Any]:
    settings: Any = OmegaConf.to_container(without_hydra(config), resolve=True)
    return settings


def to_yaml(settings: Mapping[str, Any]) -> str:
    """Resolved settings, written so that OmegaConf reads the same values back."""
    return OmegaConf.to_yaml(map_texts(settings, escaped))


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def code_names(settings: Mapping[str, Any]) -> list[str]:
    """The dotted names that a job with these settings imports."""
    metrics = map(str, [settings.get("metric"), *(settings.get("metrics") or [])])
    targets = [str(value) for key, value in flatten(settings).items() if key.endswith("._target_")]
    return targets + [name for name in metrics if re.search("[.:]", name)]


def config_dirs(hydra: DictConfig) -> list[Path]:
    """The folders of configs that the user added."""
    return [Path(it.path) for it in hydra.runtime.config_sources if it.schema == "file" and it.provider != "main"]


class UserConfigs(SearchPathPlugin):
    """Does for the compose API what --config-dir does for `hydra.main`."""

    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder:
            search_path.append("command-line", f"file://{self.folder}")


@contextmanager
def initialized(config_dir: Path | None) -> Iterator[Any]:
    """Hydra itself, with our configs and the user's on its search path."""
    Plugins.instance().register(UserConfigs)
    UserConfigs.folder = config_dir
    try:
        with initialize_config_dir(CONF, version_base="1.3"):
            yield GlobalHydra.instance().hydra
    finally:
        UserConfigs.folder = None


class Sweep:
    """One command line. Its `config` has every override applied but those that sweep."""

    def __init__(self, arguments: Sequence[str], own: Sequence[str] = (), other_flags: bool = False) -> None:
        flags, unknown = run_flags().parse_known_args([word for word in arguments if not is_override(word)])
        if (unknown or flags.cfg) and not other_flags:
            raise UserError(f"{[*unknown, '--cfg'][0]} is neither a KEY=VALUE nor a flag of this command.")
        self.config_dir = flags.config_dir and _config_dir(flags.config_dir)
        self.overrides = [readable(word, flags.multirun) for word in arguments if is_override(word)]
        self.swept = swept_keys(self.overrides)
        typed = ",".join(in_quotes(escaped(word)) for word in arguments if is_override(word))
        own = [*own, f"launch.swept={self.swept}", f"launch.command=[{typed}]"]

        with initialized(self.config_dir) as app:
            self.loader = app.config_loader
        with hydra_errors():
            self.config = self.loader.load_configuration(flags.config_name, [*self.overrides, *own], RunMode.MULTIRUN)
            HydraConfig.instance().set_config(self.config)  # Configs may then interpolate ${hydra:...}.
            if (literal := [self._literal(override) for override in self.overrides]) != self.overrides:
                self.overrides = literal
                self.config = self.loader.load_configuration(flags.config_name, [*literal, *own], RunMode.MULTIRUN)
        if self.swept and not flags.multirun and self.config.hydra.mode != RunMode.MULTIRUN:
            raise UserError(f"{self.swept[0]} has several values. To sweep over them add -m; for a list write [a,b].")
        _refuse_unread(self.config)

    @property
    def is_grid(self) -> bool:
        """Other sweepers, such as Optuna's, choose their jobs as they go."""
        return self.config.hydra.runtime.choices["hydra/sweeper"] == "basic"

    def jobs(self) -> list[DictConfig]:
        """A config for each combination of the values that the command line and the preset sweep over."""
        params = [f"{key}={values}" for key, values in (self.config.hydra.sweeper.params or {}).items()]
        if not (params or self.swept):
            return [self.config]
        axes = {}
        with hydra_errors():
            for override in OverridesParser.create(self.loader).parse_overrides(
                [*params, *overrides_of(self.config.hydra)]
            ):
                key, sweeps = override.get_key_element(), override.is_sweep_override()
                if sweeps and not override.is_discrete_sweep():
                    raise UserError(f"{override.input_line} is a range of real numbers: add hydra/sweeper=optuna.")
                values = override.sweep_string_iterator() if sweeps else []
                axes[key.lstrip("+")] = [f"{key}={value}" for value in values] if sweeps else [str(override.input_line)]
            configs = [self.loader.load_sweep_config(self.config, list(job)) for job in product(*axes.values())]
        for config in configs:
            _refuse_unread(config)
        return configs

    def _literal(self, override: str) -> str:
        """A path's `${x}` that names no setting is part of its name. `out` is resolved once, for all jobs."""
        key, prefixed = key_of(override), override.partition("=")[0]
        if key not in PATHS or key in self.swept or "${" not in override:
            return override
        try:
            value = OmegaConf.select(self.config, key)
        except InterpolationKeyError:
            return quoted(prefixed, value_of([override], key)[0])
        return quoted(prefixed, value) if key == "out" else override


def overrides_of(hydra: Any) -> list[str]:
    """A job's overrides as they were given, with no interpolation resolved."""
    given: Any = OmegaConf.to_container(hydra.overrides.task)
    return given


def pinned(hydra: DictConfig, path: str | None = None) -> tuple[dict[str, Any], list[str]]:
    """The choices of groups, and the keys, that a job's file in `condition/` fixes, with the files that it extends."""
    path = path or f"condition/{hydra.runtime.choices.get('condition')}"
    sources = [source for source in hydra.runtime.config_sources if source.schema in ("file", "pkg")]
    found = [(Path(it.path) if it.schema == "file" else files(it.path)) / f"{path}.yaml" for it in sources]
    text = next((file.read_text("utf-8") for file in found if file.is_file()), "")
    content: Any = OmegaConf.to_container(OmegaConf.create(text))
    groups: dict[str, Any] = {}
    keys: list[str] = []
    for entry in content.pop("defaults", []):
        if isinstance(entry, dict):
            groups |= {key.split()[-1].lstrip("/"): name for key, name in entry.items()}
        elif entry != "_self_":
            inherited = pinned(hydra, (Path(path).parent / entry.partition("@")[0]).as_posix().lstrip("/"))
            groups, keys = groups | inherited[0], keys + inherited[1]
    targets = [f"{group.rpartition('@')[2]}._target_" for group in groups]
    return groups, [*keys, *flatten(content), *targets]


def deselected(hydra: DictConfig) -> bool:
    """Whether the user chose another member of a group than this job's condition does, which selects among them."""
    return any(hydra.runtime.choices.get(group, name) != name for group, name in pinned(hydra)[0].items())


def flatten(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in section.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


@contextmanager
def hydra_errors() -> Iterator[None]:
    """Gives Hydra's message and its cause as one line, without the search path and other inner workings."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        text = "\n".join(str(part) for part in (error, error.__cause__) if part)
        text = re.sub(r"Config search path:.*|To append to your config.*", "", text, flags=re.DOTALL)
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        lines = [line for line in lines if not line.startswith(("object_type", "reference_type", "See https"))]
        hint = " There is no such option; `distill train --help` lists them." if "Could not override" in text else ""
        raise UserError(" ".join(dict.fromkeys(lines)) + hint) from error


def _refuse_unread(config: DictConfig) -> None:
    """Hydra lets "+" add any key. The sections that the schema leaves open are checked against their `_target_`."""
    settings: Any = OmegaConf.to_container(config)
    interpolated = set(re.findall(r"\$\{\.*(\w+)", str(settings)))
    del settings["hydra"]["env"]  # a group that Hydra's own schema leaves out
    sections = [("hydra.", settings.pop("hydra"), HydraConf), ("", settings, Config)]
    for prefix, section, schema in sections:
        known = {field.name: field.type for field in fields(schema)}
        for key, value in section.items():
            if key not in known and (prefix or key not in interpolated):
                hint = "".join(f" Did you mean {prefix}{it}?" for it in difflib.get_close_matches(str(key), known, 1))
                raise UserError(f"{prefix}{next(iter(flatten({key: value})), key)} is not an option.{hint}")
            if isinstance(value, dict) and is_dataclass(known.get(key)):
                sections.append((f"{prefix}{key}.", value, known[key]))  # type: ignore[arg-type]


def run_flags() -> argparse.ArgumentParser:
    """Those of Hydra's flags that bear on a run."""
    parser = argparse.ArgumentParser("distill train", add_help=False, allow_abbrev=False)
    parser.add_argument("--multirun", "-m", action="store_true", help="sweep over the keys that have several values")
    parser.add_argument("--run", "-r", action="store_true", help="run one job, as is the default")
    parser.add_argument("--config-dir", "-cd", type=Path, help="a folder with configs of your own")
    parser.add_argument("--config-name", "-cn", default="config", help="the config to start from")
    # A run refuses this one, but without it argparse would take -c for the start of -cd.
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"], help="print a config: job, hydra or all")
    return parser


def _config_dir(folder: Path) -> Path | None:
    if not folder.is_dir():
        raise UserError(f"--config-dir {folder}: there is no such folder.")
    if folder.samefile(CONF):
        return None
    for path in folder.rglob("*.yaml"):
        if (CONF / path.relative_to(folder)).exists():
            raise UserError(f"{path} has the name of a built-in config, so Hydra would ignore it. Rename it.")
    return folder.resolve()
