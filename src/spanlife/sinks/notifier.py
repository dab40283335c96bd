"""What a destination for alerts must provide."""

from typing import Protocol

from spanlife.model.report import Transition


class Undelivered(Exception):
    """Try again later. The message must not hold secrets: it is logged."""


class Refused(Exception):
    """The destination will never take this notification."""


class Notifier(Protocol):
    @property
    def name(self) -> str:
        """The same across restarts, and safe to publish."""

    def send(self, transition: Transition) -> None: ...
