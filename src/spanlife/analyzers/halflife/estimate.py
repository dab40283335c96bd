"""From count tables to what may be said about the half-life. Only lengths that were observed count."""

from functools import lru_cache
from math import ceil, floor, inf, sqrt

import numpy as np
from msgspec.structs import replace

from spanlife.analyzers.halflife.evidence import Evidence
from spanlife.analyzers.halflife.observed import at_least, contradicts, dense, isotonic, kaplan_meier
from spanlife.analyzers.halflife.weibull import LONGEST, Array, Cause, Curves, fit
from spanlife.model.report import HalfLife

MIN_RUNS = 5
"""Five passes out of five are the fewest that rule out even odds at the 5% level."""
MIN_FAILURES = 3
_MISFIT_GAP, _GAP_Z = 0.05, 2.576
_QUITTING_Z = 2.326
_STEADY = (0.75, 4 / 3)
_CLIFF = 4


def estimate(evidence: Evidence) -> HalfLife:
    tables = tuple(tuple(sorted(table.items())) for table in evidence.tables)
    left_out = round(evidence.censored / evidence.runs, 4) if evidence.runs else 0.0
    half_life = replace(_estimate(tables, evidence.unsettled > 0), runs=evidence.runs, left_out=left_out)
    if half_life.status == "at_least" and evidence.unfitted >= 2 * half_life.failures + MIN_FAILURES:
        return replace(half_life, status="none", value=None)  # the runs that could be fitted are not the failing kind
    return half_life


@lru_cache(maxsize=1024)  # windows, cohorts and the total often hold the same runs
def _estimate(tables: tuple[tuple[tuple[int, int], ...], ...], unsettled: bool) -> HalfLife:
    size = max((table[-1][0] for table in tables if table), default=0)
    if not size:
        return HalfLife()
    with np.errstate(over="ignore", under="ignore"):
        return _Sample(*(dense(dict(table), size) for table in tables)).half_life(unsettled)


class _Sample:
    """Counts at lengths 1, 2, ... for the two causes: failures with a step, and failures without."""

    def __init__(self, failed_at: Array, survived: Array, failed_by: Array, passed: Array) -> None:
        self.lengths = np.arange(1.0, len(passed) + 1)
        self.quits_early = bool(survived.any()) and self._shorter(failed_by, passed)
        if self.quits_early:
            failed_at, survived, failed_by = failed_at + failed_by, survived - failed_by, 0 * failed_by
        self.failed_at, self.survived, self.failed_by, self.passed = failed_at, survived, failed_by, passed
        self.at_risk, self.tried = at_least(failed_at + survived), failed_by + passed
        self.located = kaplan_meier(failed_at, self.at_risk)
        self.observed = self.located * isotonic(failed_by, self.tried)

    def half_life(self, unsettled: bool) -> HalfLife:
        longest = self._longest()
        crossing = self.observed.crossing()
        failures = int(self.failed_at.sum() + self.failed_by.sum())
        nothing = HalfLife(
            observed=crossing if crossing and crossing <= longest else None,
            longest=longest,
            failures=failures,
            quits_early=self.quits_early,
        )
        if not longest:
            return nothing
        # Runs that ended too early to show a failure with no step cannot vouch for any length.
        vouched = min(longest, _reach(at_least(self.tried))) if unsettled else longest
        if not failures:
            return _lower_bound(nothing, vouched, 1)
        best, around = fit(self._causes())
        if self._misfits(best, longest):
            nothing = replace(nothing, curve_fits=False)
            low, value, high = (float(self.observed.crossing(side) or inf) for side in (-1, 0, 1))
            shortest, at_least_value = self._shortest(None, value), low - 1
        else:
            value, half_lives = float(best.half_lives[0]), around.half_lives
            low, high = min(value, half_lives.min()), max(value, half_lives.max())
            shortest, at_least_value = self._shortest(best, value), low
        if value > longest or failures < MIN_FAILURES:
            return _lower_bound(nothing, floor(min(at_least_value, vouched)), shortest)
        if value < shortest:
            most = ceil(min(max(high, shortest), LONGEST))
            return replace(nothing, status="at_most", value=float(most)) if most <= longest else nothing
        found = replace(
            nothing,
            status="estimate",
            value=round(value, 2),
            low=round(float(low), 2),
            high=round(float(high), 2) if high < LONGEST else None,
        )
        return _with_shape(found, best, around) if found.curve_fits else found

    def _causes(self) -> list[Cause]:
        lengths, causes = self.lengths, []
        for failures, survivors, after in (
            (self.failed_at, self.survived, lengths - 1),
            (self.failed_by, self.passed, 0 * lengths),
        ):
            if failures.any():
                failed, lived = failures > 0, survivors > 0
                causes.append(Cause(after[failed], lengths[failed], failures[failed], lengths[lived], survivors[lived]))
        return causes

    def _longest(self) -> int:
        """The greatest length to which enough runs were followed, counting those that failed on the way."""
        if not self.at_risk.any():
            return _reach(at_least(self.tried))
        alive = np.concatenate([[1.0], self.located.success[:-1]])
        return _reach(self.at_risk / np.maximum(alive, 1e-300))

    def _shortest(self, best: Curves | None, half_life: float) -> int:
        """A pass or fail at one length says little of shorter ones, unless failures with a step carry the curve."""
        if not self.failed_by.any():
            return 1
        if self.failed_at.any():
            hazards = None if best is None else best.hazards(np.array([half_life]))[0]
            if hazards is None or hazards[0] >= hazards[1]:
                return 1
        return int(np.flatnonzero(self.tried)[0]) + 1

    def _misfits(self, best: Curves, longest: int) -> bool:
        """The gap must be real, and large enough to matter: with enough runs, any curve is rejected."""
        hazards = best.hazards(self.lengths)
        rejected = self.failed_at.any() and contradicts(
            self.failed_at, self.at_risk, -np.expm1(-np.diff(hazards[:, 0], prepend=0))
        )
        rejected |= self.failed_by.any() and contradicts(self.failed_by, self.tried, -np.expm1(-hazards[:, -1]))
        gaps = np.abs(np.exp(-hazards.sum(axis=1)) - self.observed.success)
        noise = _GAP_Z * self.observed.success * np.sqrt(self.observed.variance)
        return bool(rejected and (gaps > np.maximum(_MISFIT_GAP, noise))[:longest].any())

    def _shorter(self, failed: Array, passed: Array) -> bool:
        """Whether failing runs are significantly shorter than passing ones, by mean log length."""
        if min(failed.sum(), passed.sum()) < MIN_FAILURES:
            return False
        logs = np.log(self.lengths)
        variance = np.average((logs - np.average(logs, weights=failed + passed)) ** 2, weights=failed + passed)
        gap = np.average(logs, weights=passed) - np.average(logs, weights=failed)
        return bool(gap > 1e-9 + _QUITTING_Z * sqrt(variance * (1 / failed.sum() + 1 / passed.sum())))


def _reach(runs: Array) -> int:
    return int((runs >= MIN_RUNS - 1e-6).sum())


def _lower_bound(nothing: HalfLife, length: int, shortest: int) -> HalfLife:
    return replace(nothing, status="at_least", value=float(length)) if length >= shortest else nothing


def _with_shape(found: HalfLife, best: Curves, around: Curves) -> HalfLife:
    shape, shapes = float(best.shapes[0]), around.shapes
    low, high = min(shape, float(shapes.min())), max(shape, float(shapes.max()))
    found = replace(found, shape=round(shape, 3), shape_low=round(low, 3), shape_high=round(high, 3))
    if _STEADY[0] <= low and high <= _STEADY[1]:
        return replace(found, shape_name="steady")
    if high < 1:
        return replace(found, shape_name="early failures")
    if low > 1:
        return replace(found, shape_name="cliff" if low >= _CLIFF else "compounding")
    return found
