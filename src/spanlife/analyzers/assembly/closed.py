"""The memory of what has closed, which is how a late span is told from the start of a new run."""

from collections import deque
from collections.abc import Iterable
from hashlib import blake2b

from spanlife.analyzers.journal import Journal

FOR_GOOD = 2**64 - 1
"""No span ends later than this."""


class Closed:
    """The latest `limit` keys, each with the span time up to which it is closed."""

    def __init__(self, limit: int) -> None:
        self.journal: Journal[tuple[int, int]] = Journal(tuple[int, int])
        self._limit = limit
        self._until: dict[int, int] = {}
        self._order: deque[int] = deque()
        self._count = 0

    def until(self, key: str) -> int | None:
        return self._until.get(_digest(key))

    def add(self, key: str, until: int = FOR_GOOD) -> None:
        self._remember(digest := _digest(key), until)
        self.journal.put(f"{digest:x}", (self._count, until))

    def clear(self) -> None:
        self._until.clear()
        self._order.clear()

    def restore(self, rows: Iterable[tuple[str, tuple[int, int]]]) -> None:
        for digest, (count, until) in sorted(rows, key=lambda row: row[1]):
            self._remember(int(digest, 16), min(FOR_GOOD, until))
            self._count = count

    def _remember(self, digest: int, until: int) -> None:
        if digest not in self._until:
            self._order.append(digest)
        self._until[digest] = until
        self._count += 1
        if len(self._order) > self._limit:
            del self._until[oldest := self._order.popleft()]
            self.journal.drop(f"{oldest:x}")


def _digest(key: str) -> int:
    return int.from_bytes(blake2b(key.encode(), digest_size=8).digest())
