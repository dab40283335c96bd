"""Reads one file into batches."""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

from spanlife.collector.files import blocks, documents, paths
from spanlife.collector.formats import Interpreter
from spanlife.collector.formats.base import Source
from spanlife.model.errors import InputError
from spanlife.model.records import Batch
from spanlife.model.report import Problem


def read(file: str, on_read: Callable[[int], None] = lambda _: None) -> Iterator[Batch]:
    """Raises InputError for a file that cannot be opened, is empty, or is in no known format."""
    source = Source("standard input" if file == paths.STDIN else file, paths.origin(file))
    interpreter = Interpreter(source)
    damage: list[str] = []
    try:
        with nullcontext(sys.stdin.buffer) if file == paths.STDIN else Path(file).open("rb") as stream:
            content = _until_damaged(blocks.decompressed(stream, on_read), damage)
            for chunk in documents.chunks(blocks.as_utf8(next(content, b""), content)):
                yield interpreter.read(chunk)
    except OSError as error:
        raise InputError(f"{source.name}: {error.strerror or error}") from None
    if damage and not interpreter.recognised:
        raise InputError(f"{source.name}: {damage[0]}")
    last = interpreter.finish()
    last.problems += [Problem(source.name, 0, cause) for cause in damage]
    yield last


def _until_damaged(content: Iterator[bytes], damage: list[str]) -> Iterator[bytes]:
    try:
        yield from content
    except blocks.Damaged as error:
        damage.append(str(error))
