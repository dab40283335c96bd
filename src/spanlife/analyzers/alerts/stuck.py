"""`RunStuck`: a run that is still open is going round in circles, or has gone quiet."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from spanlife.analyzers.alerts.board import RUN_STUCK, Condition, Story
from spanlife.analyzers.assembly.run import Run
from spanlife.analyzers.fleet.cohorts import Cohorts
from spanlife.analyzers.observation import excerpt
from spanlife.model.durations import spoken
from spanlife.model.verdicts import Finding

_Reason = Literal["looping", "stalled"]
_ENOUGH_RUNS = 20


class Stuck:
    """Holds nothing that a restart cannot work out again from the open runs."""

    def __init__(self, stall_after: float, cohorts: Cohorts, name: Callable[[Run], str]) -> None:
        self._stall_after, self._cohorts, self._name = stall_after, cohorts, name
        self._active_at: OrderedDict[Run, float] = OrderedDict()
        self._stuck: dict[Run, tuple[_Reason, str]] = {}

    def moved(self, run: Run, now: float) -> None:
        self._active_at.pop(run, None)
        self._active_at[run] = now
        if self._stuck.get(run, ("looping",))[0] == "stalled":
            del self._stuck[run]

    def judged(self, run: Run, looping: bool) -> None:
        if looping and not run.finished:
            self._stuck[run] = "looping", self._name(run)
        elif self._stuck.get(run, ("stalled",))[0] == "looping":
            del self._stuck[run]

    def closed(self, run: Run) -> None:
        self._active_at.pop(run, None)
        self._stuck.pop(run, None)

    def conditions(self, now: float) -> Iterator[Condition]:
        while self._active_at and next(iter(self._active_at.values())) + self._stall_after <= now:
            run, _ = self._active_at.popitem(last=False)
            if run not in self._stuck and self._owes_an_ending(run):
                self._stuck[run] = "stalled", self._name(run)
        groups: dict[tuple[_Reason, str], list[Run]] = {}
        for run, group in list(self._stuck.items()):
            if run.sources:
                groups.setdefault(group, []).append(run)
            else:  # it has joined a conversation
                del self._stuck[run]
        for (reason, agent), runs in sorted(groups.items(), key=lambda item: item[0]):
            yield Condition(RUN_STUCK, agent, reason, True, partial(self._story, agent, reason, runs))

    def _owes_an_ending(self, run: Run) -> bool:
        """Silence means nothing from a run that waits for approval, or from an agent whose runs never say they end."""
        sources = run.sources.values()
        if run.finished or run.paused or not any(source.is_run for source in sources):
            return False
        tally = self._cohorts.tallies.get(self._name(run))
        if all(source.complete for source in sources):  # a log, or a trace that lacks only a parent from elsewhere
            return bool(tally and tally.ended > tally.runs.total / 2) and not any(each.end for each in sources)
        return not tally or tally.runs.total < _ENOUGH_RUNS or tally.runs.incomplete < tally.runs.total

    def _story(self, agent: str, reason: _Reason, runs: list[Run]) -> Story:
        run = min(runs, key=lambda run: (run.opened_at, run.key))
        last = run.steps[-1] if run.steps else None
        what = "keeps repeating" if reason == "looping" else f"has been silent for {spoken(self._stall_after)} after"
        what += f" {last.tool}, at step {last.number}" if last else " it began"
        finding = Finding(RUN_STUCK, last.number if last else None, None, f"the run {what}")
        others = f", and {len(runs) - 1:,} more are {reason}" if len(runs) > 1 else ""
        description = "The run is still open. This resolves once it moves on or closes."
        return Story(
            f"{agent}: run {run.id} {what}{others}",
            description,
            excerpt(run.id, run.steps, finding),
            {"reason": reason},
        )
