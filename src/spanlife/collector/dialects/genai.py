"""OpenTelemetry's GenAI semantic conventions."""

from hashlib import blake2b

from spanlife.collector import content
from spanlife.collector.otlp.raw import Attributes, RawEvent, RawSpan
from spanlife.collector.timestamps import LATEST
from spanlife.model.records import Kind, Span
from spanlife.model.steps import Gap, Step

_KINDS = {
    "execute_tool": Kind.TOOL,
    "invoke_agent": Kind.AGENT,
    "invoke_workflow": Kind.AGENT,
    "chat": Kind.CHAT,
    "generate_content": Kind.CHAT,
    "text_completion": Kind.CHAT,
}
_EVALUATION = "gen_ai.evaluation.result"


def span(raw: RawSpan) -> Span:
    get = raw.attributes.get
    kind = _KINDS.get(content.name(get("gen_ai.operation.name")), Kind.OTHER)
    start, end = min(raw.start, LATEST), min(raw.end, LATEST)
    labels = [_outcome(event.attributes) for event in raw.events if event.name == _EVALUATION]
    return Span(
        raw.id,
        raw.parent,
        kind,
        start,
        end,
        raw.remote_parent,
        raw.service,
        content.name(get("gen_ai.agent.name")),
        content.name(get("gen_ai.conversation.id")),
        _step(raw, start, end) if kind is Kind.TOOL else None,
        content.name(get("gen_ai.request.model")),
        False if False in labels else True if True in labels else None,
    )


def event(raw: RawEvent) -> Span | None:
    if (raw.name or raw.attributes.get("event.name")) != _EVALUATION or (outcome := _outcome(raw.attributes)) is None:
        return None
    # A log record has no id. Its span, time and name stand in for one, so that a resent record is recognised.
    identity = blake2b(f"{raw.span} {raw.time} {raw.attributes.get('gen_ai.evaluation.name')}".encode(), digest_size=9)
    time = min(raw.time, LATEST)
    return Span(identity.hexdigest(), raw.span, Kind.EVENT, time, time, outcome=outcome)


def _step(raw: RawSpan, start: int, end: int) -> Step:
    get = raw.attributes.get
    args, args_gap = content.arguments(get("gen_ai.tool.call.arguments"))
    recorded = get("gen_ai.tool.call.result")
    result, result_gap = (None, Gap.MISSING) if recorded is None else content.result(recorded)
    return Step(
        content.name(get("gen_ai.tool.name") or raw.name.removeprefix("execute_tool ")),
        args,
        result,
        raw.error or bool(get("error.type")) or (isinstance(result, dict) and content.reports_error(result)),
        args_gap,
        result_gap,
        start,
        max(start, end),
        call_id=content.name(get("gen_ai.tool.call.id")),
        span_id=raw.id,
    )


def _outcome(attributes: Attributes) -> bool | None:
    if attributes.get("error.type"):  # the evaluator failed, not the agent
        return None
    label = content.outcome(attributes.get("gen_ai.evaluation.score.label"))
    return content.outcome(attributes.get("gen_ai.evaluation.score.value")) if label is None else label
