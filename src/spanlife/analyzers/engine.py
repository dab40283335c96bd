"""The analyzers wired together: assemble, judge, fleet. Every driver runs this one engine.

Two clocks come from the log and from nowhere else. *Log time* is the stamp on each entry; it dates alerts and slides
windows. *Observed time* advances with it except across gaps, which are our own outages; it drives every deadline.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from spanlife.analyzers.alerts.drift import THRESHOLD
from spanlife.analyzers.alerts.watchers import Watchers
from spanlife.analyzers.assembly.assembler import Assembler, Closing
from spanlife.analyzers.assembly.run import Run
from spanlife.analyzers.fleet.cohorts import Cohorts
from spanlife.analyzers.fleet.reporting import Snapshot
from spanlife.analyzers.fleet.windows import Windows
from spanlife.analyzers.journal import Journal
from spanlife.analyzers.judge import Judge
from spanlife.analyzers.policy import Policy
from spanlife.analyzers.rules.base import Rule
from spanlife.model.records import Batch, Part
from spanlife.model.report import Books, Transition
from spanlife.model.verdicts import RunSummary

_REVIEW_EVERY = 0.25


class Progress(Struct):
    time: float = 0.0
    observed: float = 0.0
    books: Books = msgspec.field(default_factory=Books)


class Engine:
    def __init__(self, rules: Sequence[Rule], policy: Policy) -> None:
        self._policy = policy
        self._progress = Progress()
        self._assembler = Assembler(policy.runs, self._progress.books)
        self._cohorts = Cohorts(policy.max_cohorts)
        self._windows = Windows(policy.windows, policy.refit_every)
        self._watchers = Watchers(policy, self._cohorts)
        self._begun = False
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
            **self._watchers.journals,
        }
        """The tables of stored state, by name."""
        self.use(rules)

    def use(self, rules: Sequence[Rule]) -> None:
        """Judge by these rules from now on. Runs that are open are judged afresh."""
        self._rules = rules
        self._judge = Judge(rules, self._policy.probes)
        self._watchers.use(rules)
        self._unjudged: dict[Run, None] = dict.fromkeys(self._assembler.runs.values())

    def apply(self, batch: Batch, time: float) -> list[Transition]:
        """Take one entry of a live log. Returns the alerts that changed state."""
        before = self._progress.observed
        now, watchers = self._keep_time(batch, time), self._watchers
        self.preview(batch)
        if batch.verdicts:
            watchers.liveness.told(batch.verdicts, time)
        for part in batch.parts:
            if run := self._assembler.add(part, now):
                self._unjudged[run] = None
                watchers.moved(run, time, now)
        transitions = self._close_live(self._assembler.due(now))
        for run in list(self._unjudged):
            if run.sources and not run.put_in_order(now):
                continue
            del self._unjudged[run]
            if run.sources:
                transitions += watchers.violated(run, self._judge.advance(run), self._assembler.announce, time, now)
                watchers.stuck.judged(run, self._judge.looping(run))
        self._windows.refit(lambda cohort: self._cohorts.tallies[cohort].evidence, time)
        is_news = batch.verdicts or (batch.parts and watchers.liveness.watches_stream)
        if is_news or now // _REVIEW_EVERY != before // _REVIEW_EVERY:
            transitions += watchers.review(self._windows.fits, time, now)
        return transitions

    def finish(self) -> list[Transition]:
        """A log that was being applied has ended: close every run."""
        transitions = self._close_live(self._assembler.drain())
        return transitions + self._watchers.review(self._windows.fits, self._progress.time, self._progress.observed)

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
            rules=self._rules,
            probes=self._policy.probes,
            workflow_length=self._policy.workflow_length,
            tallies={name: tally.copy() for name, tally in self._cohorts.tallies.items()},
            windows=dict(self._windows.fits),
            books=msgspec.structs.replace(self._progress.books),
            open_runs=len(self._assembler.runs),
            alerts=list(self._watchers.board.history),
            firing=self._watchers.board.firing,
            examples=dict(self._watchers.board.examples),
            contracts=self._watchers.liveness.reports(self._progress.time),
            drift={name: watch.score / THRESHOLD for name, watch in self._watchers.drift.watches.items()},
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
        self._watchers.restore(rows)
        for active_at, run in self._assembler.activity():
            self._watchers.stuck.moved(run, active_at)
            self._unjudged[run] = None
        for journal in self.journals.values():
            journal.recording = True

    def _keep_time(self, batch: Batch, time: float) -> float:
        """Move both clocks to an entry's stamp, and return observed time."""
        progress, liveness = self._progress, self._watchers.liveness
        gap = time - progress.time
        brief = abs(gap) <= self._policy.outage
        if not self._begun:
            liveness.begin(time)
        if brief and gap >= 0 and not batch.resumed:
            progress.observed += gap
        if batch.resumed or batch.refused or not brief:
            liveness.interrupted(time, gap, lossy=batch.refused or not brief)
        self._begun, progress.time = True, time
        self._clock.put("", progress)
        return progress.observed

    def _close_live(self, closings: Iterable[Closing]) -> list[Transition]:
        time, now, transitions = self._progress.time, self._progress.observed, []
        for closing in closings:
            self._watchers.stuck.closed(closing.run)
            if summary := self._close(closing):
                found = {result.rule: result.findings for result in summary.results}
                transitions += self._watchers.violated(closing.run, found, None, time, now)
                cohort = self._cohorts.add(summary)
                self._watchers.closed(summary, cohort, time)
                if summary.observation:
                    self._windows.add(cohort, summary.observation, time)
        return transitions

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
