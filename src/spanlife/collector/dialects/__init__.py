"""What each instrumentation means by its spans. The dialect is told from each span's attributes, never its scope."""

from collections.abc import Iterable

from spanlife.collector.dialects import genai
from spanlife.collector.otlp.raw import RawEvent, RawSpan
from spanlife.model.records import Batch, Span, TracePart
from spanlife.model.report import Problem


def extract(items: Iterable[RawSpan | RawEvent], file: str, line: int = 0, origin: str = "") -> Batch:
    """Keep what the analyzers need of each span and log record, and drop the rest."""
    batch = Batch()
    traces: dict[str, list[Span]] = {}
    for item in items:
        if isinstance(item, RawEvent):
            span = genai.event(item) if item.trace else None
            batch.ignored += span is None
        elif item.trace and item.id:
            span = genai.span(item)
        else:
            span = None
            batch.problems.append(Problem(file, line, "a span needs a trace id of 16 bytes and a span id of 8"))
        if span:
            traces.setdefault(item.trace, []).append(span)
    batch.parts = [TracePart(trace, spans, origin) for trace, spans in traces.items()]
    return batch
