"""The offline driver: files in, report out, in memory that does not grow with the input."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from spanlife.analyzers.assembly.trace import conversation_claim
from spanlife.analyzers.engine import Engine
from spanlife.collector.files import reader
from spanlife.model.errors import InputError
from spanlife.model.records import Part, TracePart
from spanlife.model.report import Report
from spanlife.model.verdicts import RunSummary
from spanlife.pipeline.config import Config
from spanlife.rules import Rule
from spanlife.stream.spill import Spill, spill

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Part).decode


@dataclass(frozen=True)
class Watcher:
    """Told how the audit is going."""

    read: Callable[[int], None] = lambda size: None
    judging: Callable[[int], None] = lambda records: None
    judged: Callable[[RunSummary], object] = lambda run: None


def audit(
    files: Sequence[str], rules: Sequence[Rule], config: Config, per_file: bool = False, watcher: Watcher | None = None
) -> Report:
    watcher = watcher or Watcher()
    engine = Engine(rules, config.policy)
    accepted = 0
    with _rare_collections():
        for group in [[file] for file in files] if per_file else [files]:
            with spill() as by_run:
                records = sum(_read(file, config, engine, by_run, watcher) for file in group)
                accepted += records
                watcher.judging(records)
                for bodies in by_run.groups():
                    for run in engine.settle(map(_decode, bodies)):
                        watcher.judged(run)
    snapshot = engine.snapshot()
    snapshot.books.accepted = accepted
    report = snapshot.report()
    if not report.runs.total:
        cause = "".join(f" ({problem})" for problem in report.input.problems[:1])
        where = files[0] if len(files) == 1 else f"{len(files)} files"
        raise InputError(
            f"{where}: no agent runs among {accepted:,} records{cause}; expected tool calls or GenAI spans"
        )
    return report


def _read(file: str, config: Config, engine: Engine, by_run: Spill, watcher: Watcher) -> int:
    records = 0
    for batch in reader.read(file, watcher.read):
        records += batch.records
        engine.count_unused(batch)
        by_run.add((part.key for part in batch.parts), map(_encode, batch.parts))
        for part in batch.parts if config.run_scope == "conversation" else ():
            if isinstance(part, TracePart) and (claim := conversation_claim(part)):
                by_run.claim(part.key, *claim)
    return records


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Parsed JSON has no cycles, yet the default threshold has the collector scan it again and again."""
    before = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
