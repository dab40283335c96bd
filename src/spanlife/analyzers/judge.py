"""Applies the rules to runs: to open ones for what is already certain, and to closed ones for the verdict."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from spanlife.analyzers.assembly.certainty import certain
from spanlife.analyzers.assembly.run import Run
from spanlife.analyzers.rules.base import AnyCheck, Rule
from spanlife.model.messages import Content
from spanlife.model.verdicts import Finding, Observation, Reason, RuleResult, RunSummary, Verdict


class Fold:
    """Every rule's check, part-way through one list of steps."""

    def __init__(self, rules: Sequence[Rule], run: Run) -> None:
        self.steps = run.steps
        self.continued = run.continued
        self.checks = [rule.start(run.continued) for rule in rules]
        self.early: dict[AnyCheck, tuple[int, list[Finding]]] = {
            check: (0, []) for check in self.checks if check.rule.irrevocable
        }
        """How many of a check's findings have been looked at, and those that were certain."""
        self._fed = 0

    def catch_up(self) -> None:
        if fresh := self.steps[self._fed :]:
            for check in self.checks:
                check.feed(fresh)
            self._fed += len(fresh)


class Judge:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._folds: WeakKeyDictionary[Run, Fold] = WeakKeyDictionary()

    def advance(self, run: Run) -> dict[str, list[Finding]]:
        """Feed an open run's new steps to the checks. Returns, by rule, the findings that no later span can undo."""
        fold = self._fold(run)
        for check, (seen, sure) in fold.early.items():
            sure += [finding for finding in check.findings[seen:] if certain(finding, run)]
            fold.early[check] = len(check.findings), sure
        return {check.rule.name: sure for check, (_, sure) in fold.early.items() if sure}

    def close(self, run: Run, content: Content, complete: bool) -> RunSummary:
        checks = self._fold(run).checks
        for check in checks:
            check.finish(complete)
        counted = [check for check in checks if check.rule.counted]
        if any(check.findings for check in counted):
            verdict = Verdict.FAIL
        elif not complete or run.continued or any(check.doubt for check in counted):
            verdict = Verdict.UNKNOWN
        else:
            verdict = Verdict.PASS
        return RunSummary(
            run_id=run.id,
            cohort=run.cohort,
            service=run.lead.service,
            verdict=verdict,
            steps=len(run.steps),
            complete=complete,
            tools={step.tool for step in run.steps},
            results=[
                RuleResult(check.rule.name, sorted(check.findings, key=_position), check.doubt, check.blind)
                for check in checks
                if check.findings or check.blind
            ],
            observation=_observe(counted, run, complete) if counted else None,
            outcome=run.outcome,
            content=content,
        )

    def _fold(self, run: Run) -> Fold:
        fold = self._folds.get(run)
        if fold is None or fold.steps is not run.steps or fold.continued != run.continued:
            fold = self._folds[run] = Fold(self._rules, run)
        fold.catch_up()
        return fold


def _position(finding: Finding) -> int:
    return finding.step or 0


def _observe(checks: Sequence[AnyCheck], run: Run, complete: bool) -> Observation:
    """A step counts as survived only if a failure there would have been seen.

    Otherwise a run that hides its failures would still lend the fit its successes, and inflate the half-life.
    """
    steps = run.steps
    findings = [finding for check in checks for finding in check.findings]
    no_args = bool(steps and steps[0].args_gap) and all(step.args_gap for step in steps)
    if run.continued or (no_args and any(check.rule.needs_args for check in checks)):
        return Observation(0, censored=True, unfitted=bool(findings))
    blind = len(steps) + 1
    for check in checks:
        if check.blind and (check.rule.located or check.blind.reason is not Reason.INCOMPLETE):
            blind = min(blind, check.blind.step)
    first = min((finding.step for finding in findings if finding.step), default=None)
    if first is not None and first <= blind:
        return Observation(first, failed=True)
    if blind <= len(steps):
        return Observation(max(blind - 1, 0), censored=True, unfitted=bool(findings))
    if not complete:
        return Observation(len(steps), unsettled=not all(check.rule.located for check in checks))
    return Observation(len(steps), omitted=bool(findings))
