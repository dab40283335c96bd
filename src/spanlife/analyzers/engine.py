"""The analyzers wired together: assemble, judge, fleet. Every driver runs this one engine.

Two clocks come from the log and from nowhere else. *Log time* is the stamp on each entry; it dates alerts and slides
windows. *Observed time* advances with it except across gaps, which are our own outages; it drives every deadline.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from spanlife.analyzers.assembly.assembler import Assembler, Closing, RunPolicy
from spanlife.analyzers.assembly.run import Run
from spanlife.analyzers.fleet.alerts import Alerts
from spanlife.analyzers.fleet.cohorts import Cohorts
from spanlife.analyzers.fleet.reporting import Snapshot
from spanlife.analyzers.fleet.windows import Windows
from spanlife.analyzers.journal import Journal
from spanlife.analyzers.judge import Judge
from spanlife.analyzers.probes.base import Probe
from spanlife.analyzers.rules.base import Rule
from spanlife.model.records import Batch, Part
from spanlife.model.report import Books, Transition
from spanlife.model.verdicts import Finding, Notice, RunSummary

OUTAGE = 5.0
"""A longer gap between entries than this, in seconds, means spanlife was not running."""


@dataclass(frozen=True)
class Policy:
    runs: RunPolicy = field(default_factory=RunPolicy)
    windows: Mapping[str, float] = field(default_factory=lambda: {"1h": 3600.0, "24h": 86_400.0})
    max_cohorts: int = 500
    resolve_after: float = 900
    probes: Sequence[Probe] = ()
    workflow_length: int | None = None
    cohort: Callable[[RunSummary], str] = attrgetter("cohort")
    """The name that a closed run is counted under."""


class Progress(Struct):
    time: float = 0.0
    observed: float = 0.0
    books: Books = msgspec.field(default_factory=Books)


class Engine:
    def __init__(self, rules: Sequence[Rule], policy: Policy) -> None:
        self._policy = policy
        self.use(rules)
        self._progress = Progress()
        self._assembler = Assembler(policy.runs, self._progress.books)
        self._cohorts = Cohorts(policy.max_cohorts)
        self._windows = Windows(policy.windows)
        self._alerts = Alerts(policy.resolve_after)
        self._unjudged: dict[Run, None] = {}
        self._clock: Journal[Progress] = Journal(Progress)
        self.journals: dict[str, Journal[Any]] = {
            "progress": self._clock,
            "closed": self._assembler.closed.journal,
            "witnessed": self._assembler.witnessed.journal,
            "labels": self._assembler.labels.journal,
            "parts": self._assembler.held,
            "announced": self._assembler.announced,
            "cohorts": self._cohorts.journal,
            "windows": self._windows.journal,
            "firing": self._alerts.journal,
            "transitions": self._alerts.past,
        }
        """The tables of stored state, by name."""

    def use(self, rules: Sequence[Rule]) -> None:
        """Judge by these rules from now on. Runs that are open are judged afresh."""
        self._rules = {rule.name: rule for rule in rules}
        self._judge = Judge(rules, self._policy.probes)

    def apply(self, batch: Batch, time: float) -> list[Transition]:
        """Take one entry of a live log. Returns the alerts that changed state."""
        progress = self._progress
        if 0 < time - progress.time <= OUTAGE and not batch.resumed:
            progress.observed += time - progress.time
        progress.time, now = time, progress.observed
        self.preview(batch)
        self._clock.put("", progress)

        for part in batch.parts:
            if run := self._assembler.add(part, now):
                self._unjudged[run] = None
        transitions = []
        for closing in self._assembler.due(now):
            if summary := self._close(closing):
                found = {result.rule: result.findings for result in summary.results}
                transitions += self._raise(closing.run, found, still_open=False)
                cohort = self._cohorts.add(summary)
                if summary.observation:
                    self._windows.add(cohort, summary.observation, time)
        for run in list(self._unjudged):
            if run.sources and not run.put_in_order(now):
                continue
            del self._unjudged[run]
            if run.sources:
                transitions += self._raise(run, self._judge.advance(run), still_open=True)
        self._windows.refit(lambda cohort: self._cohorts.tallies[cohort].evidence, time)
        return transitions + self._alerts.expire(time, now)

    def settle(self, parts: Iterable[Part]) -> Iterable[RunSummary]:
        """Take everything there will ever be of some runs, and close them. No time passes and nobody is alerted."""
        for part in parts:
            self._assembler.add(part, 0)
            yield from self._count(self._assembler.due(-1))
        yield from self._count(self._assembler.drain())
        self._assembler.closed.clear()

    def preview(self, batch: Batch) -> None:
        """Note what a batch says beyond its own runs, before its parts are given to `settle`."""
        self._assembler.preview(batch)

    def snapshot(self) -> Snapshot:
        return Snapshot(
            rules=list(self._rules.values()),
            probes=self._policy.probes,
            workflow_length=self._policy.workflow_length,
            tallies={name: tally.copy() for name, tally in self._cohorts.tallies.items()},
            windows=dict(self._windows.fits),
            books=msgspec.structs.replace(self._progress.books),
            open_runs=len(self._assembler.runs),
            alerts=list(self._alerts.history),
            firing=[alert.transition for alert in self._alerts.firing.values()],
        )

    def restore(self, rows: Callable[[str], Iterable[tuple[str, Any]]]) -> None:
        """Load stored state, given each table's rows by name, and journal changes from here on."""
        for _, stored in rows("progress"):
            self._progress.time, self._progress.observed = stored.time, stored.observed
            for name in Books.__struct_fields__:
                setattr(self._progress.books, name, getattr(stored.books, name))
        self._assembler.closed.restore(rows("closed"))
        self._assembler.witnessed.restore(rows("witnessed"))
        self._assembler.labels.restore(rows("labels"))
        self._assembler.restore(rows("parts"), rows("announced"))
        self._cohorts.restore(rows("cohorts"))
        self._windows.restore(rows("windows"), self._cohorts.tallies)
        self._alerts.restore(rows("firing"), rows("transitions"))
        for journal in self.journals.values():
            journal.recording = True

    def _close(self, closing: Closing) -> RunSummary | None:
        self._unjudged.pop(closing.run, None)
        if closing.content is None:
            return None
        summary = self._judge.close(closing.run, closing.content, closing.complete)
        summary.cohort = self._policy.cohort(summary)
        return summary

    def _count(self, closings: Iterable[Closing]) -> Iterable[RunSummary]:
        for closing in closings:
            if summary := self._close(closing):
                self._cohorts.add(summary)
                yield summary

    def _raise(self, run: Run, found: Mapping[str, list[Finding]], still_open: bool) -> list[Transition]:
        """Pass on the findings that have not been passed on before."""
        transitions = []
        for rule, findings in found.items():
            announced = sum(source.announced[rule] for source in run.sources.values())
            if len(findings) <= announced:
                continue
            lead, step = run.lead, findings[announced].step
            notice = Notice(rule, run.cohort, lead.service, still_open and not lead.agent, run.id, step)
            if (cohort := self._cohorts.of(notice)) is None:
                continue
            if still_open:
                self._assembler.announce(run, rule, len(findings) - announced)
            time, now = self._progress.time, self._progress.observed
            transitions += self._alerts.rule_broken(self._rules[rule], cohort, notice, time, now)
        return transitions
