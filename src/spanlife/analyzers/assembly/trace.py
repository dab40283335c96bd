"""One trace's spans. Everything here is a function of the set of spans, so neither order nor repeats can matter."""

from collections.abc import Sequence
from itertools import chain
from typing import Self

from spanlife.analyzers.assembly import joining
from spanlife.analyzers.assembly.exchanges import exchanges, joined
from spanlife.analyzers.assembly.executions import executions
from spanlife.analyzers.assembly.source import Arrival, Source, content_notes
from spanlife.model.messages import Content
from spanlife.model.records import Kind, Mark, Span, TracePart
from spanlife.model.steps import Step

_WORK = (Kind.TOOL, Kind.CHAT, Kind.AGENT)


def _outer(known: Span | None, span: Span) -> Span:
    if known is None:
        return span
    return known if span.parent and span.start > known.start else min(known, span, key=joining.depth)


def _order(step: Step) -> tuple[int, int, str]:
    return step.start, step.end, step.span_id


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
        self._paused_at = 0
        self._marks = 0
        self._acts = False
        self._plain = True
        """Whether it has nothing but one agent's tool spans, which are then its steps as they stand."""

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
        arrival.revises = self._layered
        return arrival

    @property
    def _layered(self) -> bool:
        return bool(self._marks & (Mark.MCP | Mark.PAUSED))

    def _learn(self, span: Span) -> None:
        if span.outcome is not None:
            self.outcome = span.outcome and self.outcome is not False
        if span.marks or span.messages or span.kind is Kind.CHAT:
            self._plain = False
            self._marks |= span.marks
            self._acts |= bool(span.marks & Mark.CALLS_LOST) or any(message.calls for message in span.messages)
            self._paused_at = max(self._paused_at, span.end if span.marks & Mark.PAUSED else 0)
        if span.kind is Kind.EVENT:
            return
        if span.end > self.end:
            self.end = span.end
        if span.kind in _WORK:
            known = self._outermost
            self._outermost = _outer(known, span)
            self.service = self._outermost.service
            if known is None or span.start < self.start:
                self.start = span.start
            if span.start > self._last_start:
                self._last_start = span.start
            self._acts |= span.kind is not Kind.CHAT
            self._plain &= known is None or known.dialect == span.dialect
        if span.agent:
            self._plain &= self.agent in ("", span.agent)
            self._naming = _outer(self._naming, span)
            self.agent = self._naming.agent
        if span.conversation or (not span.parent and joining.thread(span)):
            self._joining = _outer(self._joining, span)
            self.conversation = joining.conversation(self._joining)
        if span.end and (not span.parent or span.kind is Kind.AGENT or span.remote_parent):
            self._tops.append(span)

    def _wraps(self, span: Span) -> bool:
        """Whether no work so far began outside a span. Work only accumulates, so a no is final."""
        if not span.parent:
            return span.kind is Kind.AGENT or span.end >= self._last_start  # else it handed the work to the background
        return span.kind in (Kind.AGENT, Kind.OTHER) and span.start <= self.start and span.end >= self._last_start

    def steps(self) -> list[Step]:
        return sorted(executions(self.spans, self.agent, final=False) if self._layered else self._steps, key=_order)

    def order(self, step: Step) -> tuple[int, int, str]:
        return _order(step)

    @classmethod
    def content(cls, sources: Sequence[Self], steps: list[Step], whole_conversations: bool) -> Content:
        first = min(
            (trace for trace in sources if trace._outermost),
            key=lambda trace: (trace.start, trace.key),
            default=sources[0],
        )
        if all(trace._plain and not trace._has_nested_calls() for trace in sources):
            content = Content(steps, model=first._outermost.model if first._outermost else "")
        else:
            executed = sorted(chain(*(executions(each.spans, first.agent, final=True) for each in sources)), key=_order)
            has_tool_spans = any(trace._steps for trace in sources)
            content = joined(executed, has_tool_spans, chain(*(exchanges(trace.spans) for trace in sources)))
        if whole_conversations and first._opens_midway(content.steps):
            content.missing_head = True
        outermost = first._outermost
        lone_call = len(sources) == 1 and outermost and not outermost.parent and outermost.kind is not Kind.AGENT
        if (lone_call and not first.conversation) or (
            content.missing_head and "calls_not_recorded" not in content.notes
        ):
            content.notes.add("unjoined_traces")
            content.missing_tail |= bool(lone_call and outermost and outermost.kind is Kind.CHAT)
        if any(trace._marks & Mark.DROPPED for trace in sources):
            content.notes.add("attributes_dropped")
        dialect = max((span.dialect for span in first.spans.values() if span.kind in _WORK), key=_telling, default="")
        content.notes |= content_notes(content.steps, dialect or "genai")
        return content

    def _has_nested_calls(self) -> bool:
        """Layers of one call share its id."""
        ids = [step.call_id for step in self._steps if step.call_id]
        return len(set(ids)) < len(ids)

    def _opens_midway(self, steps: list[Step]) -> bool:
        """Whether the first request to the model already had calls in its history, and none was seen before it."""
        chats = [] if self._plain else [span for span in self.spans.values() if span.kind is Kind.CHAT]
        opening = min(chats, key=lambda span: (span.start, span.id), default=None)
        return bool(opening and opening.thread and not (steps and steps[0].start <= opening.start))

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
    def paused(self) -> bool:
        return self._paused_at > 0 and self._paused_at >= self._last_start

    @property
    def is_run(self) -> bool:
        return self._acts


def _telling(dialect: str) -> tuple[bool, bool, str]:
    """The framework's own settings are more use than MCP's."""
    return bool(dialect), dialect != "mcp", dialect
