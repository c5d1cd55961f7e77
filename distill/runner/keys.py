"""Hashes of settings and of the code that they name, so that an edit never returns a stale result."""

import ast
import contextlib
import dataclasses
import hashlib
import importlib.util
import pickle
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from distill.data.dataset import tensor_digest
from distill.files import file_digest
from distill.recipe import Recipe

# Known by their version. distill's own code is hashed once, by `training_code`.
LIBRARIES = {"distill", "torch", "torchvision", "numpy", "scipy", "pandas", "sklearn", "transformers", "timm"}
INSTALLED = tuple(sysconfig.get_path(name) for name in ("purelib", "platlib"))


def fingerprint(*values: Any) -> str:
    return hashlib.sha256(repr(_describe(values, {})).encode()).hexdigest()[:32]


@cache
def training_code() -> str:
    root = Path(__file__).parents[1]
    parts = ("plan", "runner", "training", "teachers", "models", "losses", "data")
    paths = [root / "seeding.py", root / "recipe.py", *(path for part in parts for path in (root / part).rglob("*.py"))]
    return fingerprint([file_digest(path) for path in sorted(paths)])


def _describe(value: Any, seen: dict[int, Any]) -> Any:
    """A structure whose repr is the same in every process, and changes when `value` would behave otherwise."""
    describe = partial(_describe, seen=seen)
    if value is None or isinstance(value, str | bytes | int | float | complex):
        return value
    if isinstance(value, Path):
        return str(value)
    if id(value) in seen:
        return "seen", list(seen).index(id(value))
    seen[id(value)] = value
    try:
        return _parts(value, describe)
    finally:
        if not isinstance(value, type | FunctionType):  # code is described once, however often it is named
            del seen[id(value)]


def _parts(value: Any, describe: Any) -> Any:
    match value:
        case torch.Tensor():
            return tensor_digest(value.to_dense()), value.requires_grad
        case np.ndarray() if value.dtype != object:
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        case Recipe():
            options = dict(sorted(value.options.items()))
            return describe([value.target, options]), [_named_content(option) for option in options.values()]
        case Mapping():
            return [(describe(key), describe(item)) for key, item in value.items()]
        case list() | tuple():
            return [describe(item) for item in value]
        case set() | frozenset():
            return sorted(repr(describe(item)) for item in value)
        case partial():
            return describe([value.func, value.args, value.keywords])
        case MethodType():
            return describe([value.__func__, value.__self__])
        case staticmethod() | classmethod():
            return describe(value.__func__)
        case property():
            return describe(value.fget)
        case cached_property():
            return describe(value.func)
        case CodeType():
            return value.co_code, value.co_names, describe(value.co_consts)
        case ModuleType():
            return value.__name__, _package(value.__name__)
        case type() | FunctionType():
            definition = None if _is_library(value.__module__) else describe(_definition(value))
            return value.__module__, value.__qualname__, _package(value.__module__), definition
    if dataclasses.is_dataclass(value) or isinstance(value, torch.nn.Module):
        return describe([type(value), {key: item for key, item in vars(value).items() if key != "training"}])
    if hasattr(value, "__wrapped__"):
        return describe(value.__wrapped__)
    if not _is_library(type(value).__module__) and hasattr(value, "__dict__"):
        return describe([type(value), vars(value)])
    try:
        return pickle.dumps(value)
    except Exception:  # a repr with an address only costs a retraining
        return repr(value)


def _definition(code: type | FunctionType) -> list[Any]:
    """What source files cannot tell: a notebook has none, and a closure holds values."""
    if isinstance(code, type):
        members = {
            name: member
            for name, member in vars(code).items()
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
        }
        return [code.__bases__, members]
    captured = []
    for cell in code.__closure__ or ():
        with contextlib.suppress(ValueError):  # a cell not yet filled
            captured.append(cell.cell_contents)
    used = {name: code.__globals__[name] for name in _names(code.__code__) if name in code.__globals__}
    return [code.__code__, code.__defaults__, code.__kwdefaults__, captured, used]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _named_content(option: Any) -> list[str]:
    """The digests of the file, or the model's folder, that an option names."""
    with contextlib.suppress(OSError, TypeError, ValueError):  # most options are not paths
        path = Path(option).expanduser()
        if path.is_file():
            return [_digest(path)]
        if (path / "model.json").is_file() or (path / "config.json").is_file():
            return [_digest(file) for file in sorted(path.iterdir()) if file.is_file()]
    return []


def _digest(path: Path) -> str:
    status = path.stat()
    return _digest_while_unchanged(path.resolve(), status.st_size, status.st_ctime_ns)


@cache
def _digest_while_unchanged(path: Path, size: int, changed: int) -> str:
    return file_digest(path)


def _is_library(module: str | None) -> bool:
    top = (module or "__main__").partition(".")[0]
    return top in LIBRARIES or (top in sys.stdlib_module_names and top != "__main__")


def _package(module: str | None) -> Any:
    """A library's version, or the sources of a user's package and of the user's modules that it imports."""
    top = (module or "__main__").partition(".")[0]
    if _is_library(top):
        return None if top == "distill" else getattr(sys.modules.get(top), "__version__", None)
    sources = {top: _sources(top)}
    pending = list(sources[top])
    while pending:
        for name in _imports(pending.pop().read_bytes()):
            if name not in sources and not _is_library(name):
                sources[name] = [path for path in _sources(name) if not str(path).startswith(INSTALLED)]
                pending += sources[name]
    return sorted(file_digest(path) for paths in sources.values() for path in paths)


def _sources(top: str) -> list[Path]:
    try:
        spec = None if top == "__main__" else importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return []
    if spec and spec.submodule_search_locations:
        return [path for folder in spec.submodule_search_locations for path in Path(folder).rglob("*.py")]
    return [Path(spec.origin)] if spec and spec.origin and spec.origin.endswith(".py") else []


@cache
def _imports(source: bytes) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # a file that nothing can import
        return set()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return {name.partition(".")[0] for name in names}
