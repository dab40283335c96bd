"""One run's lines in a tool-call or chat log."""

from spanlife.analyzers.assembly.source import Arrival, Source
from spanlife.model.records import LogPart
from spanlife.model.steps import Step


class Log(Source):
    """Steps go by their timestamps if they all have one, and otherwise as written."""

    def __init__(self, key: str, origin: str) -> None:
        super().__init__(key, origin)
        self._steps: list[Step] = []
        self._timed = True
        self._ended = False

    def add(self, part: LogPart) -> Arrival:
        self.run_id = part.run_id
        self.service = self.service or part.service
        self.agent = self.agent or part.agent
        self.outcome = self.outcome if part.outcome is None else part.outcome
        self.records += part.records
        self._ended |= part.ended
        loses_time = self._timed and not all(step.start for step in part.steps)
        revises = loses_time and bool(self._steps)
        self._timed &= not loses_time
        self._steps += part.steps
        return Arrival(part.steps, revises, applied=part.records)

    def steps(self) -> list[Step]:
        return sorted(self._steps, key=self.order) if self._timed else self._steps.copy()

    def order(self, step: Step) -> int:
        return step.start if self._timed else 0

    @property
    def finished(self) -> bool:
        return self._ended

    @property
    def complete(self) -> bool:
        return True

    @property
    def is_run(self) -> bool:
        return True
