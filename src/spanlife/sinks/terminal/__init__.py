"""The report as a summary for people."""

from collections.abc import Iterator

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from spanlife.model.report import Comparison, HalfLife, ProbeReport, Report, RuleReport, RunCounts
from spanlife.sinks.terminal import benchmark, diagnosis, layout, operations
from spanlife.sinks.terminal.layout import describe, text

_MAX_COHORTS, _MAX_EXAMPLES, _MAX_WARNINGS = 8, 5, 8


def render(report: Report, console: Console) -> str:
    views = (
        _headline,
        benchmark.lengths,
        benchmark.replayed,
        _rules,
        diagnosis.causes,
        diagnosis.fixes,
        diagnosis.probes,
        _examples,
        diagnosis.outcomes,
        _cohorts,
        operations.contracts,
        _warnings,
    )
    return layout.render((view(report) for view in views), console)


def plain(report: Report) -> str:
    return render(report, Console(width=layout.WIDTH, color_system=None, force_terminal=False))


def _headline(report: Report) -> Table:
    grid, half_life = layout.grid(), report.half_life
    if report.benchmark:
        grid.add_row("Suite", text(f"{report.benchmark.suite}, seed {report.benchmark.seed}"))
    if not report.benchmark or report.benchmark.replayed is None:
        grid.add_row("Half-life", Text(describe(half_life), "bold"))
        for note in _notes(half_life):
            grid.add_row("", note)
    if (by_outcome := report.outcome_half_life) and not report.benchmark:
        caveat = "; confounded, since failing changes a run's length" * by_outcome.confounded
        grid.add_row("By outcome", describe(by_outcome) + caveat)
    grid.add_row("Runs" + (" (simulated)" if report.simulated else ""), _runs(report.runs))
    grid.add_row("Tool calls", f"{report.tool_calls:,}")
    if report.benchmark and (used := benchmark.tokens(report.benchmark)):
        grid.add_row("Tokens", used)
    if report.open_runs:
        grid.add_row("Open runs", f"{report.open_runs:,}, not counted yet")
    if report.autonomy.workflow_length:
        grid.add_row("Autonomy", _autonomy(report))
    for comparison in report.comparisons[:_MAX_COHORTS]:
        grid.add_row("Since last", _comparison(comparison, len(report.cohorts) > 1))
    if gate := report.gate:
        verdict = ("passed", "bold green") if gate.passed else ("failed", "bold red")
        grid.add_row("Gate", Text.assemble(verdict, text(f": {gate.reason}")))
    return grid


def _autonomy(report: Report) -> str:
    autonomy = report.autonomy
    tier = layout.tier(autonomy, report.half_life.unit)
    if autonomy.untested:
        return f"{tier}: untested, since too few runs were checked that far"
    interval = f"{autonomy.success_low:.0%} to {autonomy.success_high:.0%}"
    basis = "succeed" if report.benchmark else "keep the rules" if autonomy.basis == "rules" else "succeed by outcome"
    return f"{tier}, where {autonomy.success:.0%} of runs {basis} (95%: {interval})"


def _comparison(test: Comparison, with_name: bool) -> Text:
    before = f"; it was {describe(test.half_life_before)}" if test.change != "not comparable" else ""
    probes = [f"; {probe} is {change}" for probe, change in test.probes.items() if change in ("better", "worse")]
    rest = f"{f', as {test.reason}' if test.reason else ''}{before}{''.join(probes)}"
    return Text.assemble(text(f"{test.after}: " * with_name), layout.change(test.change), text(rest))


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
    table = layout.table("Rule", "Runs failed", "Violations", "Runs unknown")
    for rule in _worst_first(report):
        share = rule.runs_failed / max(report.runs.total, 1)
        reasons = ", ".join(reason.replace("_", " ") for reason in rule.unknown_reasons)
        table.add_row(
            text(rule.name if rule.severity == "error" else f"{rule.name} ({rule.severity})"),
            Text(f"{rule.runs_failed:,} ({share:.1%})", "red") if rule.runs_failed else "0",
            f"{rule.violations:,}",
            Text(f"{rule.runs_unknown:,} ({reasons})", "yellow") if rule.runs_unknown else "0",
        )
    return table if report.rules else None


def _examples(report: Report) -> Group | None:
    grid = layout.grid()
    shown = {fix.check for fix in report.fixes[: diagnosis.MAX_FIXES]}
    checks: list[RuleReport | ProbeReport] = [*_worst_first(report), *report.probes]
    for example in [each.example for each in checks if each.example and each.name not in shown][:_MAX_EXAMPLES]:
        place = example.run_id + (f", step {example.step}" if example.step else "")
        grid.add_row(text(place), text(example.message[:200]))
    return Group(Text("For example", "dim"), grid) if grid.row_count else None


def _cohorts(report: Report) -> Table | None:
    table = layout.table("Agent", "Runs", "Failed", "Unknown", "Half-life")
    cohorts = sorted(report.cohorts, key=lambda cohort: -cohort.runs.total)
    for cohort in cohorts[:_MAX_COHORTS]:
        counts = (f"{count:,}" for count in (cohort.runs.total, cohort.runs.failed, cohort.runs.unknown))
        table.add_row(text(cohort.name), *counts, describe(cohort.half_life))
    if len(cohorts) > _MAX_COHORTS:
        table.add_row(Text(f"and {len(cohorts) - _MAX_COHORTS} more", "dim"))
    return table if len(cohorts) > 1 else None


def _warnings(report: Report) -> Table | None:
    grid = layout.grid()
    for warning in report.warnings[:_MAX_WARNINGS]:
        grid.add_row(Text("Warning", "not dim yellow"), text(warning.message))
    if len(report.warnings) > _MAX_WARNINGS:
        grid.add_row("", f"and {len(report.warnings) - _MAX_WARNINGS} more, in the JSON report")
    return grid if report.warnings else None
