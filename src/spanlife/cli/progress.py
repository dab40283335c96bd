"""An audit's progress bar, on standard error and only if that is a terminal."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from spanlife.collector.files.paths import File
from spanlife.model.verdicts import RunSummary
from spanlife.pipeline.audit import Watcher


@contextmanager
def watching(files: Sequence[File], on_run: Callable[[RunSummary], object]) -> Iterator[Watcher]:
    if not sys.stderr.isatty():
        yield Watcher(judged=on_run)
        return
    size = (
        sum(Path(file.path).stat().st_size for file in files)
        if all(Path(file.path).is_file() for file in files)
        else None
    )
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=5) as bar:
        reading, judging = bar.add_task("Reading", total=size), bar.add_task("Judging", visible=False)

        def judged(run: RunSummary) -> None:
            bar.advance(judging, run.steps)
            on_run(run)

        yield Watcher(
            read=lambda size: bar.advance(reading, size),
            judging=lambda steps: bar.reset(judging, total=steps, visible=True),
            judged=judged,
        )
