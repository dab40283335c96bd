"""Between the analyzers' journals and the stream's tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from spanlife.analyzers.journal import Journal
from spanlife.model.errors import ServiceError
from spanlife.model.report import Transition
from spanlife.stream.contract import Checkpoint, Position, Stream

_encode = msgspec.json.Encoder().encode


def commit(
    stream: Stream, cursor: Position, journals: Mapping[str, Journal[Any]], outbox: Sequence[Transition]
) -> None:
    changes = {
        table: {key: None if row is None else _encode(row) for key, row in journal.changes.items()}
        for table, journal in journals.items()
    }
    stream.commit(Checkpoint(cursor, changes, list(map(_encode, outbox))))
    for journal in journals.values():
        journal.saved()


def stored(stream: Stream, table: str, row_type: type[Any]) -> Iterator[tuple[str, Any]]:
    decode = msgspec.json.Decoder(row_type).decode
    try:
        for key, row in stream.rows(table):
            yield key, decode(row)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        fix = "restore the state folder, or move it away to start afresh"
        raise ServiceError(f"the stored table {table!r} is damaged ({error}); {fix}") from None
