"""What was said around the tool calls."""

from typing import Any

from msgspec import Struct

from spanlife.model.steps import Step

ITEMS = "items"
"""The group of calls that an API lists one after another, and that belong together until something answers."""


class Message(Struct, array_like=True, omit_defaults=True):
    role: str
    """system, user, assistant or tool."""
    text: str = ""
    calls: list[Step] = []
    """Calls that were requested, which is not to say executed."""
    replies: list[Step] = []
    """Results. Only the call id, the result and the error are set, and sometimes the tool."""
    group: str = ""
    """Consecutive assistant messages of one group are pieces of a single message."""
    metadata: dict[str, Any] = {}


class Line(Struct):
    """A message's text, placed in its run."""

    role: str
    text: str
    after: int
    """How many steps came before it."""
    metadata: dict[str, Any] = {}

    @property
    def is_reply(self) -> bool:
        """Whether the agent said it to its user, and not as an aside while working."""
        return self.role == "assistant" and bool(self.text.strip()) and not self.metadata.get("aside")


class Content(Struct):
    """A run as it was understood."""

    steps: list[Step]
    transcript: list[Line] = []
    model: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    missing_head: bool = False
    """Whether there is evidence of steps that were not recorded, before or among these."""
    missing_tail: bool = False
    notes: set[str] = set()
    """Keys of `spanlife.model.notes.NOTES`."""
    version: str = ""
    """The agent's, or else its service's."""
    task: str = ""
    """Equal for runs that are attempts at the same task."""
    planned: int = 0
    """The task's length, where that was known before the run."""
