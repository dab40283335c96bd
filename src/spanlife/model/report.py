"""The report, exactly as `--json` and `/api/report` give it. Fields may be added, never renamed."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from spanlife.model.verdicts import Verdict

FORMAT = 1
MAX_PROBLEMS = 20


class HalfLife(Struct, frozen=True):
    status: Literal["estimate", "at_least", "at_most", "none"] = "none"
    value: float | None = None
    low: float | None = None
    high: float | None = None
    shape: float | None = None
    shape_low: float | None = None
    shape_high: float | None = None
    shape_name: Literal["early failures", "steady", "compounding", "cliff"] | None = None
    observed: int | None = None
    """The first length at which model-free success is at most one half."""
    unit: str = "tool calls"
    longest: int = 0
    """The greatest length with enough runs to speak of."""
    runs: int = 0
    failures: int = 0
    left_out: float = 0.0
    """The share of runs that were not fitted in full."""
    curve_fits: bool = True
    """When false, the value and its interval are model-free."""
    quits_early: bool = False
    confounded: bool = False


class RunCounts(Struct):
    total: int = 0
    passed: int = 0
    failed: int = 0
    unknown: int = 0
    incomplete: int = 0
    """Runs, failed or unknown, that were never seen to finish."""

    def by_verdict(self) -> dict[Verdict, int]:
        return {Verdict.PASS: self.passed, Verdict.FAIL: self.failed, Verdict.UNKNOWN: self.unknown}


class Example(Struct, frozen=True):
    run_id: str
    step: int | None
    message: str


class RuleReport(Struct):
    name: str
    description: str
    severity: str
    category: str
    violations: int
    runs_failed: int
    runs_unknown: int
    unknown_reasons: dict[str, int]
    example: Example | None


class CohortReport(Struct):
    name: str
    runs: RunCounts
    tool_calls: int
    half_life: HalfLife
    outcome_half_life: HalfLife | None
    rules: list[RuleReport]
    windows: dict[str, HalfLife]


class Problem(Struct):
    """Input that was skipped."""

    file: str
    line: int
    """0 where the input has no lines."""
    cause: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}" if self.line else f"{self.file}: {self.cause}"


class Books(Struct):
    """accepted = applied + duplicate + late + ignored + waiting. Skipped input was never accepted."""

    accepted: int = 0
    applied: int = 0
    duplicate: int = 0
    late: int = 0
    ignored: int = 0
    waiting: int = 0
    skipped: int = 0
    problems: list[Problem] = []
    """The first few of those skipped."""

    def skip(self, problems: list[Problem]) -> None:
        self.skipped += len(problems)
        self.problems = self.problems + problems[: MAX_PROBLEMS - len(self.problems)]


class Caveat(Struct):
    code: str
    message: str


class Transition(Struct, frozen=True):
    """An alert changed state."""

    name: str
    status: Literal["firing", "resolved"]
    at: datetime
    id: str
    """The same on every delivery of this transition, and on no other."""
    starts_at: datetime
    labels: dict[str, str]
    annotations: dict[str, str]


class Report(Struct, kw_only=True):
    format: int = FORMAT
    simulated: bool = False
    runs: RunCounts
    open_runs: int = 0
    tool_calls: int
    half_life: HalfLife
    outcome_half_life: HalfLife | None
    rules: list[RuleReport]
    input: Books = field(default_factory=Books)
    warnings: list[Caveat]
    alerts: list[Transition] = []
    cohorts: list[CohortReport]
