"""What commands print."""

import os
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from rich.console import Console
from typer import Exit

from spanlife.model.errors import InputError
from spanlife.model.notes import NOTES
from spanlife.model.report import FORMAT, Books, CohortReport, Comparison, HalfLife, Problem, Report, Transition
from spanlife.model.text import printable
from spanlife.model.verdicts import RunSummary
from spanlife.sinks import files, listing, terminal
from spanlife.sinks.notifier import headline
from spanlife.sinks.terminal import layout, side_by_side

_stdout = sys.__stdout__ or sys.stdout
"""This module may first be imported while a user's code has standard output redirected."""


def reserve_stdout() -> None:
    """From here on, whatever else prints goes to standard error, even from a stray thread or a child process."""
    global _stdout
    sys.stdout.flush()
    _stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    sys.stdout = sys.stderr


def show(report: Report, as_json: bool) -> None:
    if as_json:
        _stdout.buffer.write(files.report_json(report))
    elif report.benchmark and len(report.cohorts) > 1 and report.comparisons:
        _stdout.write(layout.render(side_by_side.results(report.cohorts, report.comparisons), _console()))
    else:
        _stdout.write(terminal.render(report, _console()))
    _stdout.flush()


def conclude(report: Report, path: Path | None, as_json: bool, quiet: bool) -> None:
    """Set a result against the one before it, show it, save it as `path` if there is one, and exit by its gate."""
    from spanlife.pipeline import results

    tell = (lambda _: None) if quiet else note
    repeated: list[str] = []
    if path and not report.comparisons:
        report.comparisons, repeated = results.against_history(report, path.parent, tell)
    if as_json or not quiet:
        show(report, as_json)
    if repeated:
        tell(f"The previous result for {', '.join(repeated[:3])} has the same counts: no detectable change.")
    try:
        if path and results.save(report, path) and not as_json:
            tell(f"Saved as {path}")
    except InputError as error:
        note(f"The report was not saved: {error}")
    if report.benchmark and report.benchmark.eval_pack and not as_json:
        tell(f"After a fix, run just the failing tasks with --replay {report.benchmark.eval_pack}")
    if report.gate and not report.gate.passed:
        if as_json or quiet or len(report.cohorts) > 1:
            note(f"The gate failed: {report.gate.reason}.")
        raise Exit(1)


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
    return Console(file=_stdout, width=None if _stdout.isatty() else layout.WIDTH, highlight=False)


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
