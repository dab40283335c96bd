"""How a live pipeline is doing, beside what it has found."""

from msgspec import Struct

from spanlife.model.report import Report, Transition
from spanlife.model.verdicts import Excerpt


class SinkStatus(Struct):
    name: str
    pending: int
    delivered: int
    failed_attempts: int
    refused: int


class Status(Struct):
    report: Report
    firing: list[Transition]
    lag: float
    """Seconds since the last entry that the analyzers applied was logged."""
    requests: dict[str, int]
    sinks: list[SinkStatus]
    drift: dict[str, float] = {}
    """By cohort, how far the evidence of a drop has come towards an alert, from 0 to 1."""
    rules_loaded: bool = True
    """Whether the last attempt to load the rules worked."""
    examples: dict[str, Excerpt] = {}
