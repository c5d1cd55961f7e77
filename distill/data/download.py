"""Checked downloads, and unpacking archives without trusting them."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from distill.errors import UserError
from distill.files import atomic

TIMEOUT_SECONDS = 30


def file_name(url: str) -> str:
    return url.rpartition("/")[2]


def fetch(url: str, checksum: str, folder: Path) -> Path:
    """The file at `url`, downloaded into `folder` unless it is there. `checksum` is a SHA-256, or "md5:..."."""
    import pooch
    import requests

    path = folder / file_name(url)
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, checksum, path.name, folder, downloader=download_with_bar)
    except requests.HTTPError as error:
        reason = f"the server answered {str(error).partition(' for url')[0]}"
    except requests.RequestException:
        reason = "the connection failed or broke off"
    except ValueError:
        reason = "what arrived has the wrong checksum: it is cut off, or an error page"
    else:
        return path
    if path.exists():
        reason += ", and the copy here has the wrong checksum"
    raise UserError(f"Could not download {url}: {reason}. Get the file by hand and put it at {path}.")


def download_with_bar(url: str, scratch: str, _pooch: object) -> None:
    import requests
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    Path(scratch).unlink()  # pooch makes it private, and others may share the data folder
    with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response, Path(scratch).open("wb") as file:
        response.raise_for_status()
        size = None if "content-encoding" in response.headers else int(response.headers.get("content-length", 0))
        with Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True)) as bar:
            task = bar.add_task(file_name(url), total=size or None)
            for piece in response.iter_content(2**16):
                bar.advance(task, file.write(piece))


def unpack(archive: Path, target: Path, skip: str | None = None) -> None:
    """Unpack the archive's folder that has `target`'s name, all or nothing, less any subfolder named `skip`."""
    try:
        with atomic(target) as scratch:
            for name, content in regular_files(archive):
                parts = PurePosixPath(name).parts
                if name.startswith("/") or ".." in parts or any(sign in name for sign in "\\:"):
                    raise UserError(f"{archive} was not unpacked: {name!r} would land outside its folder.")
                if len(parts) > 1 and parts[0] == target.name and skip not in parts:
                    path = scratch.joinpath(*parts[1:])
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file)
            if not scratch.exists():
                raise UserError(f"{archive} holds no folder {target.name}.")
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise UserError(f"{archive} is damaged: {error}. Delete it, or put a whole copy there.") from error


def regular_files(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Links and devices are left out, so nothing that is unpacked can point elsewhere."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            yield from ((entry.filename, zipped.open(entry)) for entry in zipped.infolist() if not entry.is_dir())
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    yield member.name, content
