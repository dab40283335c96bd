"""Chat logs: a conversation per document, or one conversation as a file of messages."""

from collections import defaultdict, deque
from typing import Any, ClassVar

from spanlife.collector import content
from spanlife.collector.formats.base import Document, Format, Source, Unusable, first, folded, objects
from spanlife.model.records import LogPart
from spanlife.model.steps import Gap, Step

_IDS = ("runid", "traceid", "sessionid", "conversationid", "taskid", "id")


class Chat(Format):
    title: ClassVar[str] = 'chat logs such as {"messages": […]}'

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._loose: Conversation | None = None

    def recognises(self, document: Document) -> bool:
        fields = folded(document)
        return "role" in fields or any("role" in folded(message) for message in _messages(fields) or ())

    def add(self, line: int, document: Document) -> None:
        fields = folded(document)
        if (messages := _messages(fields)) is not None:
            conversation = Conversation()
            for message in messages:
                conversation.add(folded(message))
            self._emit(line, conversation, folded(content.parsed(fields.get("metadata"))) | fields)
        elif "role" in fields:
            self._loose = self._loose or Conversation()
            self._loose.add(fields)
        else:
            raise Unusable("no list of messages")

    def finish(self) -> None:
        if self._loose:
            self._emit(0, self._loose, {})

    def _emit(self, line: int, conversation: "Conversation", about: Document) -> None:
        key, fallback = self.whole_run(line)
        run_id = content.name(first(about, *_IDS)) or fallback
        if about.get("trial") is not None:
            run_id += f"/{content.name(about['trial'])}"
        self.batch.parts.append(
            LogPart(
                key,
                run_id,
                conversation.steps,
                self.source.origin,
                agent=content.name(first(about, "agent", "agentname")),
                model=content.name(about.get("model")),
                outcome=content.outcome(about.get("reward")),
                ended=True,
            )
        )


def _messages(fields: Document) -> list[Any] | None:
    messages = content.parsed(first(fields, "messages", "traj"))
    return messages if isinstance(messages, list) else None


class Conversation:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._turn = 0
        self._waiting: defaultdict[str, deque[Step]] = defaultdict(deque)
        """Ids get reused, so a result goes to the oldest call that waits under its id."""

    def add(self, message: Document) -> None:
        role = content.name(message.get("role")).lower()
        if role == "assistant":
            self._turn += 1
            for call in objects(content.parsed(message.get("toolcalls")) or [message.get("functioncall")]):
                self._call(folded(call))
        elif role in ("tool", "function") and (waiting := self._waiting.get(content.name(message.get("toolcallid")))):
            step = waiting.popleft()
            step.result, step.result_gap = content.result(_text(message.get("content")))
            flag = first(message, "iserror", "error")
            step.error = content.reports_error(step.result) if flag is None else content.flag(flag)

    def _call(self, call: Document) -> None:
        call |= folded(call.get("function"))
        args, gap = content.arguments({} if call.get("arguments") == "" else call.get("arguments"))
        step = Step(content.name(call.get("name")), args, None, False, gap, Gap.MISSING, turn=self._turn)
        step.call_id = content.name(call.get("id"))
        self.steps.append(step)
        self._waiting[step.call_id].append(step)


def _text(value: Any) -> Any:
    """Content may be a list of text parts."""
    parts = objects(value)
    return "".join(str(part["text"]) for part in parts) if parts and all("text" in part for part in parts) else value
