"""The file formats, one module each. A file's format is that of its first recognisable document."""

from collections.abc import Iterator
from typing import Any

from spanlife.collector import content
from spanlife.collector.files.documents import Chunk
from spanlife.collector.formats.base import Format, Source, Unusable, folded
from spanlife.collector.formats.calls import Calls
from spanlife.collector.formats.chat import Chat
from spanlife.collector.formats.otlp import Otlp
from spanlife.model.errors import InputError
from spanlife.model.records import Batch
from spanlife.model.report import Problem

FORMATS: tuple[type[Format], ...] = (Otlp, Chat, Calls)
"""The most particular first."""
_PATIENCE = 10_000
"""Documents and bad lines that may come before the first one recognised."""


class Interpreter:
    """Turns one file's documents into batches."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._candidates = [kind(source) for kind in FORMATS]
        self._format: Format | None = None
        self._unrecognised: list[Problem] = []

    @property
    def recognised(self) -> bool:
        return self._format is not None

    def read(self, chunk: Chunk) -> Batch:
        problems = [Problem(self._source.name, *problem) for problem in chunk.problems]
        for line, document in chunk.documents:
            try:
                if self._format and type(document) is dict:
                    self._format.add(line, document)
                else:
                    self._add_anything(line, document, problems)
            except Unusable as error:
                problems.append(Problem(self._source.name, line, str(error)))
        self._unrecognised += problems
        if self._format is None:
            if len(self._unrecognised) > _PATIENCE:
                raise self._unknown()
            return Batch()
        batch = self._format.take()
        batch.problems = sorted(self._unrecognised + batch.problems, key=lambda problem: problem.line)
        self._unrecognised = []
        return batch

    def finish(self) -> Batch:
        if self._format is None:
            raise self._unknown()
        self._format.finish()
        return self._format.take()

    def _add_anything(self, line: int, item: Any, problems: list[Problem]) -> None:
        for document in _unwrapped(item):
            try:
                if not isinstance(document, dict):
                    raise Unusable("not a JSON object")
                (self._format or self._detect(document)).add(line, document)
            except Unusable as error:
                problems.append(Problem(self._source.name, line, str(error)))

    def _detect(self, document: dict[str, Any]) -> Format:
        self._format = next((candidate for candidate in self._candidates if candidate.recognises(document)), None)
        if self._format is None:
            raise Unusable(f"no known format has the keys {', '.join(list(document)[:8])[:200] or '(none)'}")
        return self._format

    def _unknown(self) -> InputError:
        earliest = min(self._unrecognised, key=lambda problem: problem.line, default=None)
        found = str(earliest) if earliest else f"{self._source.name}: the file holds no records"
        return InputError(f"{found}. Expected one of: {'; '.join(kind.title for kind in FORMATS)}.")


def _unwrapped(item: Any) -> Iterator[Any]:
    """The documents in a line that is a JSON string or an array."""
    item = content.parsed(item)
    if not isinstance(item, list):
        yield item
    elif item and "role" in folded(item[0]):
        yield {"messages": item}
    else:
        yield from map(content.parsed, item)
