"""The report as a summary for people. Users' text enters only through `_text`, never as markup."""

from collections.abc import Iterator

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from spanlife.model.report import HalfLife, Report, RuleReport, RunCounts
from spanlife.model.text import printable

_MAX_COHORTS, _MAX_EXAMPLES, _MAX_WARNINGS = 8, 5, 8


def render(report: Report, console: Console) -> str:
    """The summary as `console` would print it, without the padding at the ends of lines."""
    sections = [_headline(report), _rules(report), _examples(report), _cohorts(report), _warnings(report)]
    spaced = [piece for section in sections if section for piece in (Text(), section)]
    with console.capture() as captured:
        console.print(Group(*spaced[1:]))
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())


def plain(report: Report) -> str:
    return render(report, Console(width=110, color_system=None, force_terminal=False))


def describe(half_life: HalfLife) -> str:
    """A half-life in a few words."""
    value = half_life.value or 0
    if half_life.status == "none":
        return "unknown"
    if half_life.status != "estimate":
        return f"{'≥' if half_life.status == 'at_least' else '≤'} {value:,.0f} {half_life.unit}"
    within = half_life.high is not None and half_life.high <= half_life.longest
    high = f"{half_life.high:,.1f}" if within else f"over {half_life.longest:,}"
    return f"{value:,.1f} {half_life.unit} (95%: {half_life.low:,.1f} to {high})"


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _grid() -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", overflow="fold")
    grid.add_column(overflow="fold")
    return grid


def _table(first: str, *others: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(first, overflow="fold")
    for title in others[:-1]:
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column(others[-1], overflow="fold")
    return table


def _headline(report: Report) -> Table:
    grid, half_life = _grid(), report.half_life
    grid.add_row("Half-life", Text(describe(half_life), "bold"))
    for note in _notes(half_life):
        grid.add_row("", note)
    if report.outcome_half_life:
        grid.add_row(
            "By outcome", f"{describe(report.outcome_half_life)}; confounded, since failing changes a run's length"
        )
    grid.add_row("Runs" + (" (simulated)" if report.simulated else ""), _runs(report.runs))
    grid.add_row("Tool calls", f"{report.tool_calls:,}")
    if report.open_runs:
        grid.add_row("Open runs", f"{report.open_runs:,}, not counted yet")
    return grid


def _notes(half_life: HalfLife) -> Iterator[str]:
    if half_life.status == "none":
        yield "too few runs could be checked to say"
    if half_life.status == "at_least":
        yield "success stays above one half that far; beyond it there is too little evidence"
    if half_life.shape is not None:
        name = half_life.shape_name or "not clear yet"
        yield f"shape: {name} (k = {half_life.shape:.2f}, 95%: {half_life.shape_low:.2f} to {half_life.shape_high:.2f})"
    if half_life.observed and half_life.curve_fits:
        yield f"observed success falls to one half at {half_life.observed:,}"


def _runs(runs: RunCounts) -> Text:
    return Text.assemble(
        f"{runs.total:,}: ",
        (f"{runs.passed:,} passed", "green" if runs.passed else ""),
        ", ",
        (f"{runs.failed:,} failed", "red" if runs.failed else ""),
        ", ",
        (f"{runs.unknown:,} unknown", "yellow" if runs.unknown else ""),
        f" ({runs.incomplete:,} never finished)" if runs.incomplete else "",
    )


def _worst_first(report: Report) -> list[RuleReport]:
    return sorted(report.rules, key=lambda rule: (-rule.runs_failed, -rule.runs_unknown))


def _rules(report: Report) -> Table | None:
    table = _table("Rule", "Runs failed", "Violations", "Runs unknown")
    for rule in _worst_first(report):
        share = rule.runs_failed / max(report.runs.total, 1)
        reasons = ", ".join(reason.replace("_", " ") for reason in rule.unknown_reasons)
        table.add_row(
            _text(rule.name if rule.severity == "error" else f"{rule.name} ({rule.severity})"),
            Text(f"{rule.runs_failed:,} ({share:.1%})", "red") if rule.runs_failed else "0",
            f"{rule.violations:,}",
            Text(f"{rule.runs_unknown:,} ({reasons})", "yellow") if rule.runs_unknown else "0",
        )
    return table if report.rules else None


def _examples(report: Report) -> Group | None:
    grid = _grid()
    for example in [rule.example for rule in _worst_first(report) if rule.example][:_MAX_EXAMPLES]:
        place = example.run_id + (f", step {example.step}" if example.step else "")
        grid.add_row(_text(place), _text(example.message[:200]))
    return Group(Text("For example", "dim"), grid) if grid.row_count else None


def _cohorts(report: Report) -> Table | None:
    table = _table("Agent", "Runs", "Failed", "Unknown", "Half-life")
    cohorts = sorted(report.cohorts, key=lambda cohort: -cohort.runs.total)
    for cohort in cohorts[:_MAX_COHORTS]:
        counts = (f"{count:,}" for count in (cohort.runs.total, cohort.runs.failed, cohort.runs.unknown))
        table.add_row(_text(cohort.name), *counts, describe(cohort.half_life))
    if len(cohorts) > _MAX_COHORTS:
        table.add_row(Text(f"and {len(cohorts) - _MAX_COHORTS} more", "dim"))
    return table if len(cohorts) > 1 else None


def _warnings(report: Report) -> Table | None:
    grid = _grid()
    for warning in report.warnings[:_MAX_WARNINGS]:
        grid.add_row(Text("Warning", "not dim yellow"), _text(warning.message))
    if len(report.warnings) > _MAX_WARNINGS:
        grid.add_row("", f"and {len(report.warnings) - _MAX_WARNINGS} more, in the JSON report")
    return grid if report.warnings else None
