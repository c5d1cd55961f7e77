"""Checked downloads, and unpacking archives without trusting them."""

import tarfile
import time
import zipfile
import zlib
from pathlib import Path

from distill.errors import UserError
from distill.files import remove, scratch_beside

TIMEOUT_SECONDS = 30
PAUSES = (0, 1, 2, 4, 8)  # In seconds, before each attempt.


def file_name(url: str) -> str:
    return url.rpartition("/")[2]


def fetch(url: str, checksum: str, folder: Path) -> Path:
    """The file at `url`, downloaded into `folder` unless it is there. `checksum` is a SHA-256, or "md5:..."."""
    import pooch
    import requests

    path = folder / file_name(url)
    pooch.get_logger().setLevel("WARNING")

    def download(url: str, scratch: str, _pooch: object) -> None:
        # The catalog's lock keeps other jobs away from this file, which outlives a failure so that a rerun resumes.
        unfinished = path.with_name(f"{path.name}.part")
        for attempt, pause in enumerate(PAUSES, 1):
            time.sleep(pause)
            try:
                download_rest(url, unfinished)
                break
            except requests.RequestException as error:
                refused = error.response is not None and error.response.status_code in range(400, 429)
                if refused or attempt == len(PAUSES):
                    raise
        unfinished.replace(scratch)

    try:
        pooch.retrieve(url, checksum, path.name, folder, downloader=download)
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


def download_rest(url: str, path: Path) -> None:
    """Add the bytes that `path` lacks. A server that cannot resume sends all of them."""
    import requests
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    start = path.stat().st_size if path.exists() else 0
    headers = {"Range": f"bytes={start}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if start and response.status_code == requests.codes.range_not_satisfiable:
            return  # Nothing is left to fetch, and the checksum tells whether the file is right.
        response.raise_for_status()
        start = start if response.status_code == requests.codes.partial_content else 0
        size = int(response.headers.get("content-length", 0))
        bar = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True))
        with bar, path.open("ab" if start else "wb") as file:
            task = bar.add_task(file_name(url), total=start + size if size else None, completed=start)
            for piece in response.iter_content(2**16):
                bar.advance(task, file.write(piece))


def unpack(archive: Path, target: Path, skip: str | None = None) -> None:
    """Unpack the archive's folder that has `target`'s name, all or nothing, less any subfolder named `skip`."""
    try:
        with scratch_beside(target) as scratch:
            if archive.suffix == ".zip":
                with zipfile.ZipFile(archive) as zipped:
                    zipped.extractall(scratch)
            else:
                with tarfile.open(archive) as tar:
                    tar.extractall(scratch, (item for item in tar if skip not in item.name.split("/")), filter="data")
            if not (scratch / target.name).is_dir():
                raise UserError(f"{archive} holds no folder {target.name}.")
            remove(target)
            (scratch / target.name).rename(target)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise UserError(f"{archive} was not unpacked: {error}. Delete it, or put a whole copy there.") from error
