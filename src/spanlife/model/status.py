"""How a live pipeline is doing, beside what it has found."""

from msgspec import Struct

from spanlife.model.report import Report, Transition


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
