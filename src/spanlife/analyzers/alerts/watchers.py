"""The monitors wired to the board. Only a live engine has any use for these."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any

from spanlife.analyzers.alerts.board import Board
from spanlife.analyzers.alerts.broken import rule_broken
from spanlife.analyzers.alerts.drift import Drift
from spanlife.analyzers.alerts.stuck import Stuck
from spanlife.analyzers.assembly.run import Run
from spanlife.analyzers.fleet.cohorts import Cohorts
from spanlife.analyzers.journal import Journal
from spanlife.analyzers.liveness.monitor import Liveness
from spanlife.analyzers.policy import Policy
from spanlife.analyzers.rules.base import Rule
from spanlife.model.report import HalfLife, Transition
from spanlife.model.verdicts import Finding, Notice, RunSummary


class Watchers:
    def __init__(self, policy: Policy, cohorts: Cohorts) -> None:
        self._policy, self._cohorts = policy, cohorts
        self._rules: dict[str, Rule] = {}
        self.board = Board(policy.alerts, policy.resolve_after)
        self.drift = Drift()
        self.liveness = Liveness(policy.contracts)
        self.stuck = Stuck(policy.stall_after or policy.runs.idle * 2 / 3, cohorts, self._name)
        self.journals: dict[str, Journal[Any]] = {
            **self.board.journals,
            "drift": self.drift.journal,
            "contracts": self.liveness.journal,
        }

    def use(self, rules: Sequence[Rule]) -> None:
        self._rules = {rule.name: rule for rule in rules}
        counted = sorted(rule.fingerprint for rule in rules if rule.counted)
        counted += [probe.name for probe in self._policy.probes if probe.fail]
        self.drift.standard = blake2b(repr(counted).encode(), digest_size=8).hexdigest()

    def moved(self, run: Run, time: float, now: float) -> None:
        self.stuck.moved(run, now)
        if self.liveness.watches_stream and (lead := run.lead).is_run:
            calls = bool(run.steps) or any(source.asks_for_tools for source in run.sources.values())
            self.liveness.heard({run.cohort, lead.service}, calls, time)

    def closed(self, summary: RunSummary, cohort: str, time: float) -> None:
        self.liveness.closed(summary, time)
        if summary.observation:
            self.drift.add(cohort, summary.observation, summary.blame.first if summary.blame else None)

    def violated(
        self,
        run: Run,
        found: Mapping[str, list[Finding]],
        announce: Callable[[Run, str, int], None] | None,
        time: float,
        now: float,
    ) -> list[Transition]:
        """Pass on the findings that have not been passed on before. `announce` keeps count for a run that is open."""
        transitions = []
        for rule, findings in found.items():
            announced = sum(source.announced[rule] for source in run.sources.values())
            if len(findings) <= announced or (cohort := self._cohort(run, still_open=announce is not None)) is None:
                continue
            if announce:
                announce(run, rule, len(findings) - announced)
            condition = rule_broken(self._rules[rule], cohort, run.id, run.steps, findings[announced])
            transitions += self.board.observe(condition, time, now)
        return transitions

    def review(self, fits: Mapping[str, Mapping[str, HalfLife]], time: float, now: float) -> list[Transition]:
        floor = self._policy.floor
        conditions = chain(
            self.stuck.conditions(now),
            self.drift.conditions(),
            floor.conditions(fits, self._cohorts.tallies, self.drift.latest_failure) if floor else (),
            self.liveness.conditions(time),
        )
        return self.board.review(conditions, time, now)

    def restore(self, rows: Callable[[str], Iterable[tuple[str, Any]]]) -> None:
        self.board.restore(rows)
        self.drift.restore(rows("drift"))
        self.liveness.restore(rows("contracts"))

    def _cohort(self, run: Run, still_open: bool) -> str | None:
        lead = run.lead
        return self._cohorts.of(Notice(run.cohort, lead.service, still_open and not lead.agent))

    def _name(self, run: Run) -> str:
        """A stuck run may never get as far as naming its agent, so there is no waiting for that."""
        return self._cohort(run, still_open=True) or run.cohort
