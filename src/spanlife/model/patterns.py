"""A mined rule, as data."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace


class Pattern(Struct, frozen=True):
    """Each call to one of `subjects` goes with a call to one of `partners`, before it or after."""

    kind: Literal["requires", "eventually", "covers", "at_most_once"]
    subjects: tuple[str, ...]
    partners: tuple[str, ...] = ()
    subject_key: tuple[str, ...] = ()
    partner_key: tuple[str, ...] = ()
    field: str | None = None
    """For `covers`, where the subject's result lists its items."""

    @property
    def predicate(self) -> "Pattern":
        """What it says, whichever tools it says that of."""
        return replace(self, subjects=())


class Suggestion(Struct, frozen=True):
    pattern: Pattern
    held: int
    opportunities: int
    by_chance: float
    """The share of opportunities at which it would have held anyway."""

    @property
    def confidence(self) -> float:
        return self.held / self.opportunities
