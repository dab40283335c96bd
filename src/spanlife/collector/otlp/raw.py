"""Spans and log records as sent, free of their encoding but not yet of their dialect."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from spanlife.collector import content

Signal = Literal["traces", "logs", "metrics"]
Attributes = dict[str, Any]


class Malformed(ValueError):
    """The request is not OTLP. Sending it again would not help."""


class RawEvent(Struct, gc=False):
    """A span event or a log record."""

    name: str
    attributes: Attributes
    body: Any = None
    time: int = 0
    trace: str = ""
    span: str = ""


class RawSpan(Struct, gc=False):
    trace: str
    id: str
    parent: str
    name: str
    start: int
    end: int
    attributes: Attributes
    service: str = ""
    error: bool = False
    message: str = ""
    events: list[RawEvent] = []
    flags: int = 0
    dropped: int = 0
    """Attributes that the sender's limit left out."""
    link: tuple[str, str] | None = None
    """The trace and span that its first link points to."""
    version: str = ""
    """The service's."""

    # Set by dialects, for what the conventions have no attribute for.
    dialect: str = ""
    marks: int = 0
    requests: Sequence[Any] = ()
    """Calls that a span which is no chat span was asked to make."""


def service(resource: Attributes) -> tuple[str, str]:
    """Its name and version."""
    return content.name(resource.get("service.name")), content.name(resource.get("service.version"))


def hex_id(raw: bytes, size: int) -> str:
    """Empty for an id that is absent or invalid."""
    return raw.hex() if len(raw) == size and any(raw) else ""
