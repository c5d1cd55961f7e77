"""A job's progress bar, which only the first of its processes shows."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from distill.cli.console import printable
from distill.runner import lessons
from distill.training.processes import Processes


@contextmanager
def progress_bar(title: str, processes: Processes, live: bool) -> Iterator[lessons.Progress]:
    """Without `live`, as among jobs that share a terminal, the bar is printed once, when it ends."""
    columns = (
        TextColumn("{task.description:<36}", markup=False),
        BarColumn(24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    console = Console(stderr=True, force_terminal=None if live else False)
    with Progress(*columns, console=console, refresh_per_second=4, disable=not processes.leads) as bar:
        bar.add_task(printable(title), total=1)
        task = bar.tasks[0]
        yield lambda share: setattr(task, "completed", share)  # `update` takes a lock, and this runs at every step
