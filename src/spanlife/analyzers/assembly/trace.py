"""One trace's spans.

Everything here is a function of the set of spans, so neither their order nor repeats can change a result. Ancestors
arrive last or never, so "outermost" is judged by time, which needs no path to the root.
"""

from spanlife.analyzers.assembly.source import Arrival, Source
from spanlife.model.records import Kind, Span, TracePart
from spanlife.model.steps import Step

_WORK = (Kind.TOOL, Kind.CHAT, Kind.AGENT)


def depth(span: Span) -> tuple[bool, int, int, str]:
    """Sorts a span before those nested in it."""
    return bool(span.parent), span.start, -span.end, span.id


def _outer(known: Span | None, span: Span) -> Span:
    return span if known is None or depth(span) < depth(known) else known


def conversation_key(span: Span) -> str:
    return f"conversation\0{span.service}\0{span.conversation}"


def conversation_claim(part: TracePart) -> tuple[str, str] | None:
    """The conversation that a part would join its trace to, and its rank: of a trace's claims, the lowest wins."""
    span = min(
        (span for span in part.spans if span.conversation and span.kind is not Kind.EVENT), key=depth, default=None
    )
    if span is None:
        return None
    return conversation_key(span), f"{bool(span.parent):d}{span.start:020d}{2**64 - span.end:020d}{span.id}"


class Trace(Source):
    def __init__(self, key: str, origin: str) -> None:
        super().__init__(key, origin)
        self.spans: dict[str, Span] = {}
        self._steps: list[Step] = []
        self._outermost: Span | None = None
        """Of the spans that do an agent's work."""
        self._naming: Span | None = None
        self._joining: Span | None = None
        self._tops: list[Span] = []
        """Roots, agent spans and entries into a process, for as long as they could be what wraps the run."""
        self._last_start = 0
        self._has_agent = False

    def add(self, part: TracePart) -> Arrival:
        arrival = Arrival([])
        for span in part.spans:
            if span.id in self.spans:
                arrival.duplicate += 1
                continue
            self.spans[span.id] = span
            if span.kind is Kind.OTHER:
                arrival.ignored += 1
            else:
                arrival.applied += 1
            if span.step:
                arrival.steps.append(span.step)
            self._learn(span)
        self._steps += arrival.steps
        self.records = len(self.spans)
        if self._tops and self._outermost:
            self._tops = [top for top in self._tops if self._wraps(top)]
        return arrival

    def _learn(self, span: Span) -> None:
        if span.outcome is not None:
            self.outcome = span.outcome and self.outcome is not False
        if span.kind is Kind.EVENT:
            return
        self.end = max(self.end, span.end)
        if span.kind in _WORK:
            self.start = min(self.start, span.start) if self._outermost else span.start
            self._outermost = _outer(self._outermost, span)
            self.service = self._outermost.service
            self._last_start = max(self._last_start, span.start)
            self._has_agent |= span.kind is Kind.AGENT
        if span.agent:
            self._naming = _outer(self._naming, span)
            self.agent = self._naming.agent
        if span.conversation:
            self._joining = _outer(self._joining, span)
            self.conversation = conversation_key(self._joining)
        if span.end and (not span.parent or span.kind is Kind.AGENT or span.remote_parent):
            self._tops.append(span)

    def _wraps(self, span: Span) -> bool:
        """Whether no work so far began outside a span. Work only accumulates, so a no is final."""
        if not span.parent:
            return span.kind is Kind.AGENT or span.end >= self._last_start  # else it handed the work to the background
        return span.kind in (Kind.AGENT, Kind.OTHER) and span.start <= self.start and span.end >= self._last_start

    def steps(self) -> list[Step]:
        return sorted(self._steps, key=self.order)

    def order(self, step: Step) -> tuple[int, int, str]:
        return step.start, step.end, step.span_id

    @property
    def finished(self) -> bool:
        return any(not self._awaits_parent(top) for top in self._tops)

    def _awaits_parent(self, span: Span) -> bool:
        """A parent known to be in the same process has yet to end, and may call the agent again."""
        parent = self.spans.get(span.parent)
        outlived = parent is not None and parent.end < span.end
        return bool(span.parent) and span.remote_parent is False and not outlived

    @property
    def complete(self) -> bool:
        return bool(self._tops)

    @property
    def is_run(self) -> bool:
        return bool(self._steps) or self._has_agent

    @property
    def notes(self) -> list[str]:
        lone_call = self._outermost and not self._outermost.parent and self._outermost.kind is not Kind.AGENT
        return ["unjoined_traces"] if lone_call and not self.conversation else []
