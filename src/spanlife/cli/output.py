"""What commands print."""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec
from rich.console import Console

from spanlife.model.errors import InputError
from spanlife.model.notes import NOTES
from spanlife.model.report import FORMAT, Books, CohortReport, Comparison, HalfLife, Problem, Report, Transition
from spanlife.model.text import printable
from spanlife.model.verdicts import RunSummary
from spanlife.sinks import files, listing, terminal
from spanlife.sinks.notifier import headline
from spanlife.sinks.terminal import layout, side_by_side


def show(report: Report, as_json: bool) -> None:
    if as_json:
        sys.stdout.buffer.write(files.report_json(report))
    else:
        print(terminal.render(report, _console()), end="", flush=True)


def show_comparison(results: Sequence[CohortReport], tests: Sequence[Comparison], as_json: bool) -> None:
    if as_json:
        sys.stdout.buffer.write(files.report_json({"format": FORMAT, "results": results, "comparisons": tests}))
    else:
        print(layout.render(side_by_side.results(results, tests), _console()), end="")


def show_fits(groups: Mapping[str, HalfLife], curve: str, problems: list[Problem], as_json: bool) -> None:
    books = Books(accepted=sum(fit.runs for fit in groups.values()))
    books.skip(problems)
    if as_json:
        sys.stdout.buffer.write(files.report_json({"format": FORMAT, "curve": curve, "groups": groups, "input": books}))
    else:
        print(layout.render([side_by_side.fits(groups)], _console()), end="")
    if problems:
        note(f"Rows skipped because they could not be read: {len(problems):,}. The first: {problems[0]}.")


def show_timeline(transitions: Sequence[Transition]) -> None:
    print()
    for transition in transitions:
        print(f"{transition.at:%Y-%m-%d %H:%M:%S}Z  {headline(transition)}")
    fired = Counter(each.name for each in transitions if each.status == "firing")
    print(
        f"Fired: {', '.join(f'{name} {count:,}' for name, count in fired.most_common())}."
        if fired
        else "No alert would have fired."
    )


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else layout.WIDTH, highlight=False)


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class Listing:
    """Prints runs as they are found, so that a log of any size can be listed in full."""

    def __init__(self, run_id: str | None, limit: int, as_json: bool) -> None:
        self._run_id, self._limit, self._as_json = run_id, limit, as_json
        self._width = shutil.get_terminal_size((160, 0)).columns
        self._shown = 0
        self._notes: Counter[str] = Counter()

    def add(self, run: RunSummary) -> None:
        self._notes.update(run.content.notes)
        if self._run_id not in (None, run.run_id) or 0 < self._limit <= self._shown:
            return
        if self._as_json:
            opening = b",\n" if self._shown else b'{"format":%d,"runs":[\n' % FORMAT
            sys.stdout.buffer.write(opening + msgspec.json.encode(listing.document(run)))
        else:
            print(*listing.lines(run, self._width), "", sep="\n")
        self._shown += 1

    def finish(self, report: Report) -> None:
        total = report.runs.total
        if not self._shown:
            raise InputError(f"none of the {total:,} runs has the id {self._run_id!r}")
        if self._as_json:
            sys.stdout.buffer.write(b'\n],"total":%d,"input":%b}\n' % (total, msgspec.json.encode(report.input)))
            return
        more = "; see others with --run or --limit" if self._shown < total else ""
        print(f"Shown: {self._shown:,} of {total:,} runs, which have {report.tool_calls:,} tool calls{more}.")
        for name, runs in sorted(self._notes.items()):
            print(
                textwrap.fill(
                    f"Left out: {runs:,} of {total:,} runs {NOTES[name]}", self._width, subsequent_indent="  "
                )
            )
        for problem in report.input.problems:
            print(printable(f"Skipped: {problem}"))
        if unlisted := report.input.skipped - len(report.input.problems):
            print(f"Skipped: {unlisted:,} more")
