"""Versions, hardware, the git commit and the user's own code, recorded with each condition."""

import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from distill import __version__
from distill.files import write_bytes
from distill.plan.job import Job
from distill.runner.keys import INSTALLED, user_sources


def environment(device: torch.device, processes: int) -> dict[str, Any]:
    return {
        "distill": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "system": f"{platform.system()} {platform.machine()}",
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else _processor(),
        "threads": torch.get_num_threads(),
        "processes": processes,
        "git_commit": _commit(Path.cwd()),
        "libraries": _libraries(),
    }


def keep_files(folder: Path, job: Job) -> None:
    """Copy the user's code and configs to a condition's folder. Like its config, they are those of its first job."""
    for name, content in (job.listing.files or source_files(job.lessons, job.strategy)).items():
        if not (folder / name).exists():
            write_bytes(folder / name, content)


def source_files(*values: Any) -> dict[str, bytes]:
    """The user's source files behind these values, each under code/ as Python would import it."""
    own = [path for path in user_sources(*values) if not INSTALLED & set(path.parts)]
    return {f"code/{path.relative_to(_import_root(path)).as_posix()}": path.read_bytes() for path in own}


def _import_root(path: Path) -> Path:
    for place in path, *path.parents:
        with suppress(ImportError, ValueError):
            spec = find_spec(place.stem) if place.stem.isidentifier() else None
            if spec and str(place) in (spec.origin, *(spec.submodule_search_locations or ())):
                return place.parent
    return path.parent


def _libraries() -> dict[str, str]:
    """The version of each package that is imported by now, which is after a trial step of every lesson."""
    names = {name for name in list(sys.modules) if name.isidentifier() and name[0] != "_"}
    versions = {name: _version(name) for name in sorted(names - sys.stdlib_module_names - {"distill"})}
    return {name: version for name, version in versions.items() if version}


@cache
def _version(name: str) -> str | None:
    if isinstance(version := getattr(sys.modules[name], "__dict__", {}).get("__version__"), str):
        return str(version)
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(name)
    return None


@cache
def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "CPU")


@cache
def _commit(folder: Path) -> str | None:
    """Of the working directory, where the researcher's own code is."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
