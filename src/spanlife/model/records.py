"""What the collector hands to the analyzers: parts of traces and of logs, with nothing of their wire format left."""

from enum import StrEnum

from msgspec import Struct

from spanlife.model.report import Problem
from spanlife.model.steps import Step


class Kind(StrEnum):
    TOOL = "tool"
    AGENT = "agent"
    CHAT = "chat"
    EVENT = "event"
    """A log record about the span named as its parent."""
    OTHER = "other"
    """Not GenAI. Kept for its place in the tree, since it may be the root."""


class Span(Struct, array_like=True, omit_defaults=True, gc=False):
    id: str
    parent: str
    kind: Kind
    start: int
    end: int
    """0 for a span that never ended."""
    remote_parent: bool | None = None
    """Whether the parent lives in another process, if the sender says."""
    service: str = ""
    agent: str = ""
    conversation: str = ""
    step: Step | None = None
    model: str = ""
    outcome: bool | None = None


class TracePart(Struct, array_like=True, omit_defaults=True, tag="trace"):
    """The spans of one trace that arrived together."""

    key: str
    """The trace id."""
    spans: list[Span]
    origin: str = ""
    """The file's name, which names the cohort when nothing else does."""

    @property
    def records(self) -> int:
        return len(self.spans)


class LogPart(Struct, array_like=True, omit_defaults=True, tag="log"):
    """Consecutive steps of one run from a tool-call or chat log."""

    key: str
    """Equal for exactly the parts of one run."""
    run_id: str
    steps: list[Step]
    origin: str = ""
    service: str = ""
    agent: str = ""
    model: str = ""
    outcome: bool | None = None
    ended: bool = False

    @property
    def records(self) -> int:
        return len(self.steps) or 1


Part = TracePart | LogPart


class Batch(Struct, array_like=True, omit_defaults=True):
    """One request's worth of input. An empty batch is a tick: it only shows that time has passed."""

    parts: list[Part] = []
    ignored: int = 0
    """Records that were accepted but held nothing to keep."""
    problems: list[Problem] = []
    """Records that could not be accepted."""

    @property
    def records(self) -> int:
        return self.ignored + sum(part.records for part in self.parts)
