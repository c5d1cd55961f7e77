"""A lesson in progress, saved at intervals and when the process is told to stop."""

import io
import json
import signal
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from distill.files import atomic, remove, write_json
from distill.training.processes import Processes

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


class Checkpoints:
    """One lesson's folder of progress. It exists from the lesson's start until its results are stored."""

    def __init__(self, folder: Path, interval: float, processes: Processes) -> None:
        self.folder, self.interval, self.processes = folder, interval, processes
        self.file = folder / "checkpoint.pt"
        self.saved_at = time.monotonic()
        self.received: set[int] = set()  # on preemption Slurm sends two signals at once, and the second requeues
        self.handlers: dict[int, Any] = {}

    def begin(self, seeds: list[int]) -> list[int]:
        """The seeds to train together: those of an unfinished attempt, so that even rounding is the same."""
        marker = self.folder / "seeds.json"
        try:
            earlier = json.loads(marker.read_bytes())
        except (FileNotFoundError, ValueError):
            earlier = []
        if not set(seeds) <= set(earlier):
            remove(self.folder)
            write_json(marker, seeds)
            return seeds
        return earlier

    def load(self) -> dict[str, Any] | None:
        try:
            with zipfile.ZipFile(self.file) as archive:
                if archive.testzip():
                    return None
        except (FileNotFoundError, zipfile.BadZipFile):
            return None
        return torch.load(self.file, map_location="cpu", weights_only=True)

    def save_if_due(self, state: Callable[[], dict[str, Any]]) -> None:
        """Call between steps. After saving for a signal, lets the signal do what it would have done."""
        due = int(time.monotonic() - self.saved_at >= self.interval)
        due, *heard = self.processes.highest(due, *(number in self.received for number in SIGNALS))
        if not (due or any(heard)):
            return
        if self.processes.leads:
            with atomic(self.file) as scratch, scratch.open("wb") as file:
                _save(state(), file)
        self.processes.wait()
        self.saved_at = time.monotonic()
        for number in compress(SIGNALS, heard):
            self._pass_on(number)

    @contextmanager
    def watching_signals(self) -> Iterator[None]:
        if threading.current_thread() is threading.main_thread():
            wanted = [number for number in SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
            self.handlers = {number: signal.signal(number, self._note) for number in wanted}
        try:
            yield
        finally:
            for number, handler in self.handlers.items():
                signal.signal(number, handler)
        for number in SIGNALS:
            if number in self.received:
                signal.raise_signal(number)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in self.received and self.processes.size == 1:
            self._pass_on(number)  # a second Ctrl-C does not wait
        self.received.add(number)

    def _pass_on(self, number: int) -> None:
        # A launcher's handler may requeue the job, or return so that training goes on.
        self.received.discard(number)
        ours = signal.signal(number, self.handlers.get(number, signal.SIG_DFL))
        signal.raise_signal(number)
        signal.signal(number, ours)


def _save(state: dict[str, Any], file: io.BufferedWriter) -> None:
    try:
        torch.save(state, file)
    except RuntimeError as error:
        if isinstance(error.__context__, OSError):  # torch buries a full disk's error under its own
            raise error.__context__ from None
        raise
