"""Every request to a model repeats the conversation so far. Only what is new is kept, or storage would be quadratic."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from spanlife.collector import content, messages
from spanlife.collector.loose import mapping
from spanlife.collector.otlp.raw import Attributes, RawEvent
from spanlife.model.messages import Message

INPUT, OUTPUT, SYSTEM = "gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions"
DETAILS, CHOICE = "gen_ai.client.inference.operation.details", "gen_ai.choice"
ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_FINAL_ANSWERS = ("final_answer", "final_result")
"""How smolagents and pydantic-ai have a model end its run. They are not calls."""
_OPENING = 50

T = TypeVar("T")


def of_attributes(attributes: Attributes) -> tuple[list[Message], str]:
    """An exchange's new messages, and its thread."""
    history = messages.listed(attributes.get(INPUT))
    news, thread = _new_in(history, messages.parse, messages.speaker)
    heard = [message for _, message in news]
    # A request that only returns results has the system prompt of the one before it.
    if not any(message.replies for message in heard) and (prompt := messages.text(attributes.get(SYSTEM))):
        heard.insert(0, Message("system", prompt))
    return heard + said(attributes.get(OUTPUT)), thread


def of_events(events: Sequence[RawEvent]) -> tuple[list[Message], str]:
    news, thread = new_events([event for event in events if event.name in ROLES])
    return [message for _, message in news] + [from_event(event) for event in events if is_choice(event)], thread


def new_events(events: Sequence[RawEvent]) -> tuple[list[tuple[RawEvent, Message]], str]:
    return _new_in(events, from_event, lambda event: from_event(event).role)


def _new_in(
    history: Sequence[T], parse: Callable[[T], Message], speaker: Callable[[T], str]
) -> tuple[list[tuple[T, Message]], str]:
    """What follows the model's last message, and the id of the first call before that."""
    known = len(history)
    while known and speaker(history[known - 1]) != "assistant":
        known -= 1
    news = [(item, said) for item in history[known:] if (said := parse(item)).role and (said.text or said.replies)]
    earlier = (parse(item) for item in history[: min(known, _OPENING)] if speaker(item) == "assistant")
    return news, next((call.call_id or "?" for message in earlier for call in message.calls), "")


def said(output: Any) -> list[Message]:
    """A response as one assistant message. Of alternative choices, only the first was acted on."""
    reply = Message("assistant")
    for item in messages.listed(output):
        piece = messages.parse(item, "assistant")
        if piece.role == "assistant":
            reply.text += "" if piece.text.startswith("ResponseFunctionToolCall(") else piece.text
            reply.calls += (call for call in piece.calls if call.tool not in _FINAL_ANSWERS)
            if "finish_reason" in mapping(item) and (reply.text or reply.calls):
                break
    return [reply] if reply.text or reply.calls else []


def is_choice(event: RawEvent) -> bool:
    return event.name == CHOICE and not _payload(event).get("index")


def from_event(event: RawEvent) -> Message:
    payload = _payload(event)
    if event.name == CHOICE:
        inner = content.parsed(payload.get("message", payload.get("content")))
        whole = {"tool_calls": payload.get("tool_calls")} | inner if isinstance(inner, dict) else {"content": inner}
        return next(iter(said([whole | {"role": "assistant"}])), Message("assistant"))
    body = payload.get("content")
    parts = content.parsed(body)
    is_whole = isinstance(parts, dict) and "parts" in parts
    whole = parts if is_whole else {"content": parts if isinstance(parts, list) else body}
    return messages.parse({"role": ROLES[event.name]} | payload | whole)


def _payload(event: RawEvent) -> Attributes:
    """Log records keep it in their body, and span events in their attributes."""
    return mapping(content.parsed(event.body or event.attributes.get("gen_ai.event.content"))) or event.attributes
