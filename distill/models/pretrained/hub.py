"""The files of a model on the Hugging Face Hub or in a folder."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from distill.errors import UserError

NO_REMOTE_CODE: dict[str, Any] = {"trust_remote_code": False}
SETTINGS = ["*.json", "*.txt", "*.model"]
OTHER_FORMATS = ["onnx/*", "openvino/*", "coreml/*"]
LONGEST_WAIT_SECONDS = 86_400


def limit_timeout() -> None:
    """Call this before a download. Behind a mirror, HF_HUB_ETAG_TIMEOUT may be years, which overflows in httpcore2."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT_SECONDS)


def model_folder(name: str) -> Path:
    """A folder with the model's files. One that was downloaded before is used without asking the Hub."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    from huggingface_hub import snapshot_download

    limit_timeout()

    def files(weights: str, **options: Any) -> Path | None:
        wanted = [*SETTINGS, weights]
        folder = Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=OTHER_FORMATS, **options))
        return folder if any(folder.glob(weights)) else None

    with contextlib.suppress(Exception):
        if folder := files("*.safetensors", local_files_only=True):
            return folder
    try:
        if folder := files("*.safetensors") or files("*pytorch_model*.bin"):
            return folder
        raise ValueError("it has no PyTorch weights")
    except Exception as error:  # the Hub's client and its HTTP library each raise their own kinds
        raise UserError(
            f"The encoder {name} is not a folder, and cannot be downloaded from the Hugging Face Hub: "
            f"{first_line(error)}\nTo work offline, give `distill fit` the option --teacher none, "
            "or `distill train` the override teacher=tfidf."
        ) from error


def settings(path: Path) -> Any:
    """A JSON file that a model may lack."""
    return json.loads(path.read_bytes()) if path.is_file() else {}


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """No loading report or progress bar from transformers: the callers check the report themselves."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
