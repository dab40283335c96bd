"""What a file format must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar

from spanlife.model.records import Batch
from spanlife.model.report import Problem

Document = dict[str, Any]


class Unusable(ValueError):
    """A document is not what its format calls for. The message says why."""


@dataclass(frozen=True)
class Source:
    name: str
    """For messages, and for the keys of runs that have no id."""
    origin: str
    fields: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """More names for the fields of a tool call, tried first."""


class Format(ABC):
    title: ClassVar[str]

    def __init__(self, source: Source) -> None:
        self.source = source
        self.batch = Batch()
        """What has been read since it was last taken."""
        self._whole_runs = 0

    @abstractmethod
    def recognises(self, document: Document) -> bool: ...

    @abstractmethod
    def add(self, line: int, document: Document) -> None:
        """Put a document's records in `batch`, or raise Unusable."""

    def finish(self) -> None:  # noqa: B027
        """The file has ended."""

    def take(self) -> Batch:
        batch, self.batch = self.batch, Batch()
        return batch

    def skip(self, line: int, cause: str) -> None:
        self.batch.problems.append(Problem(self.source.name, line, cause))

    def include(self, batch: Batch) -> None:
        self.batch.parts += batch.parts
        self.batch.ignored += batch.ignored
        self.batch.problems += batch.problems

    def whole_run(self, line: int) -> tuple[str, str]:
        """The key of a run that one document holds in full, which is its own even if ids repeat, and a fallback id."""
        self._whole_runs += 1
        return (
            f"whole\0{self.source.name}\0{line}\0{self._whole_runs}",
            f"{self.source.origin or 'run'}#{self._whole_runs}",
        )


@lru_cache(maxsize=4096)
def plain(key: str) -> str:
    """A key without its letter case or word separators: run_id, runId and "Run ID" are the same."""
    return key.strip().lower().replace("_", "").replace("-", "").replace(" ", "")


def folded(value: Any) -> Document:
    """An object with plain keys. Anything else gives an empty one."""
    return {plain(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def first(document: Document, *keys: str) -> Any:
    return next((document[key] for key in keys if document.get(key) is not None), None)


def objects(value: Any) -> Iterable[Document]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
