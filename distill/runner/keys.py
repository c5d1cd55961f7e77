"""Hashes of settings and of the code that they name. Comments, docstrings and layout change none of them."""

import ast
import contextlib
import dataclasses
import hashlib
import importlib.util
import inspect
import pickle
import sys
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import torch

from distill.data.dataset import tensor_digest
from distill.files import cache_dir, file_digest, write_text
from distill.recipe import Recipe

LIBRARIES = {"distill", "torch", "torchvision", "numpy", "scipy", "pandas", "sklearn", "transformers", "timm"}
INSTALLED = {"site-packages", "dist-packages"}
TRAINING_CODE = ("data", "losses", "models", "plan", "runner", "tasks", "teachers", "training")


def fingerprint(*values: Any) -> str:
    """It covers the user's source files, and knows distill's and the libraries' functions by name alone."""
    return hashlib.sha256(repr(_Description().of(values)).encode()).hexdigest()[:32]


def user_sources(*values: Any) -> list[Path]:
    """The user's source files that these values name, and those that they import."""
    description = _Description()
    description.of(values)
    return sorted(description.files)


def built_in_sources(*values: Any) -> list[str]:
    """A digest of each of distill's own models, losses and views that these values name."""
    description = _Description()
    description.of(values)
    return sorted(map(_definition_digest, description.built_in))


@cache
def training_code() -> str:
    """A hash of distill's code that trains. The store reuses a lesson only while this is the same."""
    root = Path(__file__).parents[1]
    paths = [root / "seeding.py", *(path for part in TRAINING_CODE for path in (root / part).rglob("*.py"))]
    sources = sorted(path.read_bytes() for path in paths)
    # Parsing them takes a second, so the result is kept under a hash of their bytes.
    known = cache_dir() / "code" / hashlib.sha256(repr([sys.version, sources]).encode()).hexdigest()
    with contextlib.suppress(OSError, ValueError):
        return fingerprint(known.read_text(), str(torch.__version__))
    digest = fingerprint(sorted(map(_syntax_digest, sources)))
    with contextlib.suppress(OSError):
        write_text(known, digest)
    return fingerprint(digest, str(torch.__version__))


class _Description:
    """Turns a value into a structure whose repr is the same in every process."""

    def __init__(self) -> None:
        self.files: set[Path] = set()
        self.built_in: set[Any] = set()
        self.packages: dict[str, list[str]] = {}  # The digests of each user's package's sources.
        self.open: set[int] = set()

    def of(self, value: Any) -> Any:
        if value is None or isinstance(value, str | bytes | int | float | complex | Path):
            return value
        if id(value) in self.open:
            return "itself"
        self.open.add(id(value))
        try:
            return self._parts(value)
        finally:
            self.open.remove(id(value))

    def _parts(self, value: Any) -> Any:
        match value:
            case torch.Tensor():
                return tensor_digest(value.to_dense())
            case np.ndarray() if value.dtype != object:
                return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            case Recipe():
                if _package(value.target) == "distill" and isinstance(value.target, type | FunctionType):
                    self.built_in.add(value.target)
                options = sorted(value.options.items())
                added = [
                    item for name, item in vars(value).items() if name not in ("target", "options")
                ]  # By a subclass.
                return self.of([value.target, options, *added]), [_named_content(option) for _, option in options]
            case Mapping():
                return self.of(list(value.items()))
            case list() | tuple():
                return [self.of(item) for item in value]
            case set() | frozenset():
                return sorted(repr(self.of(item)) for item in value)
            case partial():
                return self.of([value.func, value.args, value.keywords])
            case MethodType():
                return self.of([value.__func__, value.__self__])
            case CodeType():
                return value.co_code, value.co_names, self.of(value.co_consts)
            case type() | FunctionType():
                return self._code(value)
        if dataclasses.is_dataclass(value):
            # Fields at their defaults are left out, so that a release may add one without changing any hash.
            parts = [(it.name, self.of(getattr(value, it.name)), it.default) for it in dataclasses.fields(value)]
            return self.of(type(value)), [(name, own) for name, own, usual in parts if not self._is(own, usual)]
        if hasattr(value, "__dict__") and (isinstance(value, torch.nn.Module) or _package(value) not in LIBRARIES):
            return self.of([type(value), {key: item for key, item in vars(value).items() if key != "training"}])
        try:
            return pickle.dumps(value)
        except Exception:  # A repr with an address only costs a retraining.
            return repr(value)

    def _is(self, described: Any, default: Any) -> bool:
        return default is not dataclasses.MISSING and described == self.of(default)

    def _code(self, code: Any) -> Any:
        if _is_library(_package(code)):
            return _package(code), code.__qualname__
        if _package(code) not in self.packages:
            self.files.update(paths := _reachable_sources(_package(code)))
            self.packages[_package(code)] = sorted(_syntax_digest(path.read_bytes()) for path in paths)
        files = self.packages[_package(code)]
        own: Any = None
        if isinstance(code, type) and not files:  # A script or a notebook has no package whose files could tell.
            own = [member for member in vars(code).values() if isinstance(member, FunctionType)]
        elif isinstance(code, FunctionType) and (not files or "<" in code.__qualname__):
            own = [code.__code__, code.__defaults__, code.__kwdefaults__, inspect.getclosurevars(code).nonlocals]
        return code.__module__, code.__qualname__, files, self.of(own)


@cache
def _syntax_digest(source: bytes) -> str:
    tree = _parsed(source)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):  # A string that stands alone is documentation.
            body[:] = [it for it in body if not (isinstance(it, ast.Expr) and isinstance(it.value, ast.Constant))]
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()


@cache
def _definition_digest(code: Any) -> str:
    return _syntax_digest(inspect.getsource(code).encode())


def _parsed(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # Nothing can import such a file.
        return ast.parse("")


def _named_content(option: Any) -> list[str]:
    """The digests of the file, or the model's folder, that an option names."""
    with contextlib.suppress(OSError, TypeError, ValueError):  # Most options are not paths.
        path = Path(option).expanduser()
        is_model = (path / "model.json").is_file() or (path / "config.json").is_file()
        files = [file for file in (sorted(path.iterdir()) if is_model else [path]) if file.is_file()]
        return [_digest_while_unchanged(file.resolve(), file.stat().st_size, file.stat().st_ctime_ns) for file in files]
    return []


@cache
def _digest_while_unchanged(path: Path, size: int, changed: int) -> str:
    return file_digest(path)


def _package(value: Any) -> str:
    return (getattr(value, "__module__", None) or type(value).__module__).partition(".")[0]


def _is_library(package: str) -> bool:
    return package in LIBRARIES or (package in sys.stdlib_module_names and package != "__main__")


def _reachable_sources(package: str) -> list[Path]:
    """The sources of a user's package, and of the user's other modules that it imports."""
    sources = {package: _sources(package)}
    pending = list(sources[package])
    while pending:
        for name in _imports(pending.pop().read_bytes()):
            if name not in sources and not _is_library(name):
                sources[name] = _sources(name, unless_installed=True)
                pending += sources[name]
    return [path for paths in sources.values() for path in paths]


def _sources(package: str, unless_installed: bool = False) -> list[Path]:
    try:
        spec = None if package == "__main__" else importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return []
    found = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    places = [Path(place) for place in dict.fromkeys(found) if place]  # sys.path may name a folder many times.
    places = [place for place in places if not (unless_installed and INSTALLED & set(place.parts))]
    return [path for place in places for path in ([place] if place.suffix == ".py" else place.rglob("*.py"))]


@cache
def _imports(source: bytes) -> set[str]:
    nodes = list(ast.walk(_parsed(source)))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return {name.partition(".")[0] for name in names}
