"""Builds the report. It works on a copy of the state, so fitting never holds up the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from spanlife.analyzers.fleet.caveats import caveats
from spanlife.analyzers.fleet.tally import Tally
from spanlife.analyzers.halflife.estimate import estimate
from spanlife.analyzers.rules.base import Rule
from spanlife.model.report import Books, CohortReport, HalfLife, Report, Transition


@dataclass(frozen=True)
class Snapshot:
    rules: Sequence[Rule]
    tallies: dict[str, Tally]
    windows: dict[str, dict[str, HalfLife]]
    books: Books
    open_runs: int
    alerts: list[Transition]
    firing: list[Transition]

    def report(self, fit: bool = True) -> Report:
        """Without `fit`, only the scheduled fits are given, under each cohort's `windows`."""
        total = Tally()
        for tally in self.tallies.values():
            total.merge(tally)
        whole = self._cohort("", total, fit)
        report = Report(
            runs=whole.runs,
            open_runs=self.open_runs,
            tool_calls=whole.tool_calls,
            half_life=whole.half_life,
            outcome_half_life=whole.outcome_half_life,
            rules=whole.rules,
            input=self.books,
            warnings=[],
            alerts=self.alerts,
            cohorts=[
                self._cohort(name, tally, fit) for name, tally in sorted(self.tallies.items()) if tally.runs.total
            ],
        )
        report.warnings = list(caveats(report, total, self.rules))
        return report

    def _cohort(self, name: str, tally: Tally, fit: bool) -> CohortReport:
        labelled = fit and tally.outcomes.runs
        return CohortReport(
            name=name,
            runs=tally.runs,
            tool_calls=tally.tool_calls,
            half_life=estimate(tally.evidence) if fit else HalfLife(),
            # Failing changes how long a run is, so a label set against the run's own length is confounded.
            outcome_half_life=replace(estimate(tally.outcomes), confounded=True) if labelled else None,
            rules=tally.rule_reports(self.rules),
            windows=self.windows.get(name, {}),
        )
