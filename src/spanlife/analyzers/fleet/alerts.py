"""Alert states. Only a change of state is announced.

state      a violation        `quiet` seconds without one
inactive   -> firing          -
firing     restarts the wait  -> inactive, announced as resolved
"""

from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from spanlife.analyzers.journal import Journal
from spanlife.analyzers.rules.base import Rule
from spanlife.model.report import Transition
from spanlife.model.verdicts import Notice

HISTORY = 1000


class Firing(Struct):
    transition: Transition
    """The one with which it began."""
    seen_at: float
    """When the condition last held, in observed time."""


class Alerts:
    def __init__(self, quiet: float) -> None:
        self.journal: Journal[Firing] = Journal(Firing)
        self.past: Journal[Transition] = Journal(Transition)
        self.firing: dict[str, Firing] = {}
        self.history: deque[Transition] = deque()
        self._quiet = quiet
        self._count = 0

    def rule_broken(self, rule: Rule, cohort: str, notice: Notice, time: float, now: float) -> list[Transition]:
        key = f"RuleBroken\0{cohort}\0{rule.name}"
        known = self.firing.get(key)
        transition = known.transition if known else self._record(_rule_broken(rule, cohort, notice, _instant(time)))
        self.firing[key] = Firing(transition, now)
        self.journal.put(key, self.firing[key])
        return [] if known else [transition]

    def expire(self, time: float, now: float) -> list[Transition]:
        resolved = []
        for key in sorted(key for key, alert in self.firing.items() if now - alert.seen_at >= self._quiet):
            self.journal.drop(key)
            resolved.append(
                self._record(replace(self.firing.pop(key).transition, status="resolved", at=_instant(time)))
            )
        return resolved

    def restore(self, firing: Iterable[tuple[str, Firing]], past: Iterable[tuple[str, Transition]]) -> None:
        self.firing.update(firing)
        for number, transition in sorted(past, key=lambda row: row[0]):
            self.history.append(transition)
            self._count = int(number, 16)

    def _record(self, transition: Transition) -> Transition:
        """Give a transition its id, which replaying the log repeats, and add it to the history."""
        self._count += 1
        identity = f"{self._count} {transition.at.isoformat()} {transition.labels}"
        transition = replace(transition, id=blake2b(identity.encode(), digest_size=12).hexdigest())
        self.history.append(transition)
        self.past.put(f"{self._count:012x}", transition)
        if len(self.history) > HISTORY:
            self.history.popleft()
            self.past.drop(f"{self._count - HISTORY:012x}")
        return transition


def _rule_broken(rule: Rule, cohort: str, notice: Notice, at: datetime) -> Transition:
    where = f"run {notice.run_id}" + (f", step {notice.step}" if notice.step else "")
    return Transition(
        name="RuleBroken",
        status="firing",
        at=at,
        id="",
        starts_at=at,
        labels={"alertname": "RuleBroken", "agent": cohort, "rule": rule.name, "severity": rule.severity},
        annotations={
            "summary": f"{cohort} broke the rule {rule.name!r} in {where}",
            "description": rule.description,
            "run_id": notice.run_id,
            **({"step": str(notice.step)} if notice.step else {}),
        },
    )


def _instant(time: float) -> datetime:
    return datetime.fromtimestamp(round(time, 3), UTC)
