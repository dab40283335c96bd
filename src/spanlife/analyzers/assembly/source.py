"""What a run is made of: one log, or one or more traces."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Any

from spanlife.model.steps import Step


@dataclass(slots=True)
class Arrival:
    """What one part brought."""

    steps: list[Step]
    revises: bool = False
    """Whether it may change steps that were known before."""
    applied: int = 0
    duplicate: int = 0
    ignored: int = 0


class Source(ABC):
    def __init__(self, key: str, origin: str) -> None:
        self.key = key
        self.origin = origin
        self.run_id = key
        self.conversation = ""
        self.service = ""
        self.agent = ""
        self.outcome: bool | None = None
        self.start = 0
        self.end = 0
        self.records = 0
        self.announced: Counter[str] = Counter()
        """How many violations of each rule have been sent on as notices."""

    @abstractmethod
    def add(self, part: Any) -> Arrival: ...

    @abstractmethod
    def steps(self) -> list[Step]:
        """Every step so far, in order. It depends on what has arrived, never on when."""

    @abstractmethod
    def order(self, step: Step) -> Any:
        """The key that `steps` are sorted by."""

    @property
    @abstractmethod
    def finished(self) -> bool:
        """Whether it looks over, so that only stragglers are awaited."""

    @property
    @abstractmethod
    def complete(self) -> bool:
        """Whether it counts as whole if nothing more arrives."""

    @property
    @abstractmethod
    def is_run(self) -> bool: ...

    @property
    def notes(self) -> list[str]:
        return []
