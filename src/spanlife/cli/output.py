"""What commands print."""

import sys

from rich.console import Console

from spanlife.model.report import Report
from spanlife.model.text import printable
from spanlife.sinks import files, terminal


def show(report: Report, as_json: bool) -> None:
    if as_json:
        sys.stdout.buffer.write(files.report_json(report))
    else:
        console = Console(width=None if sys.stdout.isatty() else 110, highlight=False)
        print(terminal.render(report, console), end="", flush=True)


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)
