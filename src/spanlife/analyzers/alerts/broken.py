"""`RuleBroken`: a rule was violated."""

from collections.abc import Sequence

from spanlife.analyzers.alerts.board import RULE_BROKEN, Condition, Story
from spanlife.analyzers.observation import excerpt
from spanlife.analyzers.rules.base import Rule
from spanlife.model.steps import Step
from spanlife.model.verdicts import Finding


def rule_broken(rule: Rule, agent: str, run_id: str, steps: Sequence[Step], finding: Finding) -> Condition:
    def story() -> Story:
        where = f"run {run_id}" + (f", step {finding.step}" if finding.step else "")
        summary = f"{agent} broke the rule {rule.name!r} in {where}"
        labels = {"rule": rule.name, "severity": rule.severity}
        return Story(summary, rule.description, excerpt(run_id, steps, finding), labels)

    return Condition(RULE_BROKEN, agent, rule.name, True, story)
