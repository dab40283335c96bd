"""The summary's account of why runs fail: causes, fixes, probes and outcome labels."""

from collections.abc import Iterator

from rich.console import Group
from rich.table import Table
from rich.text import Text

from spanlife.model.report import Fix, ProbeReport, Report
from spanlife.sinks.terminal.layout import describe, grid, shape, table, text

MAX_FIXES, _MAX_PREDICTORS = 3, 5
_BARS = "▁▂▃▄▅▆▇█"
_SIGNIFICANT = 0.05


def causes(report: Report) -> Table | None:
    found = table("Where runs first broke", "Runs", "By")
    for cause in report.causes:
        found.add_row(text(cause.title), f"{cause.runs:,} ({cause.share:.0%})", text(", ".join(cause.checks)))
    return found if report.causes else None


def fixes(report: Report) -> Group | None:
    found = grid()
    for rank, fix in enumerate(report.fixes[:MAX_FIXES], 1):
        found.add_row(f"{rank}.", text(fix.advice, "bold"))
        gain = f"{fix.runs_saved:,} fewer failed run{'s' * (fix.runs_saved != 1)}"
        gain = gain if fix.runs_saved else "later first failures, though in the same runs"
        gain += f", and a half-life of {describe(fix.half_life, interval=False)}" * (fix.half_life.status != "none")
        found.add_row("", text(f"{fix.kind.capitalize()}, for {fix.check!r}: {gain}."))
        for line in _evidence(fix, with_steps=rank == 1):
            found.add_row("", line)
    return Group(Text("Fix first", "dim"), found) if report.fixes else None


def _evidence(fix: Fix, with_steps: bool) -> Iterator[Text]:
    finding = fix.evidence.finding
    yield text(
        f"{fix.evidence.run_id}{f', step {finding.step}' if finding.step else ''}: {finding.message:.200}", "dim"
    )
    for call in fix.evidence.calls if with_steps else ():
        marked = call.step == finding.step
        line = f"{'→' if marked else ' '} {call.step:>3} {call.tool} {call.args}{' (error)' * call.error}"
        yield text(line, "red" if marked else "dim")


def probes(report: Report) -> Group | None:
    found = table("Probe", "Score", "Runs flagged", "By position")
    for probe in (probe for probe in report.probes if probe.runs):
        marks = " (dominant)" * (probe.name == report.dominant_probe) + " (experimental)" * probe.experimental
        flagged = f"{probe.runs_flagged:,} of {probe.runs:,}"
        found.add_row(text(probe.name + marks), f"{probe.score:.1%}", flagged, f"{_curve(probe)} {shape(probe)}")
    idle = grid()
    for probe in (probe for probe in report.probes if not probe.runs):
        idle.add_row(text(probe.name), text(f"not applicable: {probe.reason}", "dim"))
    return Group(*(part for part in (found, idle) if part.row_count)) if report.probes else None


def _curve(probe: ProbeReport) -> str:
    return "".join(_BARS[round(point.score * (len(_BARS) - 1))] for point in probe.curve)


def outcomes(report: Report) -> Group | None:
    if not (labels := report.outcomes):
        return None
    summary = grid()
    summary.add_row("Outcome labels", f"{labels.runs:,} runs, of which {labels.failed:,} failed their task")
    if labels.pass_k:
        values = ", ".join(f"pass^{each.k} {each.value:.1%}" for each in labels.pass_k)
        summary.add_row("Repeated tasks", f"{labels.pass_k[0].tasks:,}: {values}")
    found = table("As a predictor", "Flagged", "Of those, failed", "Of the others", "")
    for each in [each for each in labels.predictors if each.flagged][:_MAX_PREDICTORS]:
        others = f"{each.others_failed / each.others:.0%}" if each.others else ""
        verdict = f"predicts failure (p = {each.p_value:.2g})" if each.p_value < _SIGNIFICANT else "could be chance"
        found.add_row(text(each.check), f"{each.flagged:,}", f"{each.precision:.0%}", others, verdict)
    return Group(summary, found) if found.row_count else Group(summary)
