"""The offline driver: files in, report out, in memory that does not grow with the input."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from spanlife.analyzers.assembly import joining
from spanlife.analyzers.engine import Engine
from spanlife.collector.files import reader
from spanlife.collector.files.paths import File
from spanlife.collector.redaction import Redactor
from spanlife.model.errors import InputError
from spanlife.model.records import Batch, Part, TracePart
from spanlife.model.report import MAX_PROBLEMS, Report
from spanlife.model.verdicts import RunSummary
from spanlife.pipeline import privacy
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
    files: Sequence[File], rules: Sequence[Rule], config: Config, per_file: bool = False, watcher: Watcher | None = None
) -> Report:
    watcher = watcher or Watcher()
    engine = Engine(rules, config.policy)
    redactor = privacy.redactor(config, rules)
    accepted = 0
    with _rare_collections():
        for group in [[file] for file in files] if per_file else [files]:
            with spill() as by_run:
                records = 0
                for batch in (batch for file in group for batch in _read(file, config, watcher)):
                    records += batch.records
                    _sort(batch, by_run, redactor, joins=config.run_scope == "conversation")
                    engine.preview(batch)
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
        where = files[0].path if len(files) == 1 else f"{len(files)} files"
        raise InputError(
            f"{where}: no agent runs among {accepted:,} records{cause}; expected tool calls or GenAI spans"
        )
    return report


def _read(file: File, config: Config, watcher: Watcher) -> Iterator[Batch]:
    try:
        yield from reader.read(file.path, watcher.read, config.field_names)
    except reader.Unrecognised as error:
        if file.named:
            raise
        yield Batch(problems=[error.problem])  # a folder may hold other things too


def _sort(batch: Batch, by_run: Spill, redactor: Redactor, joins: bool) -> None:
    bodies = list(map(_encode, batch.parts))
    if redactor.suspects(b"".join(bodies)):
        bodies = list(map(redactor.scrub, bodies))
        batch.parts = list(map(_decode, bodies))
    for problem in batch.problems[:MAX_PROBLEMS]:
        problem.cause = redactor.text(problem.cause)
    by_run.add((part.key for part in batch.parts), bodies)
    for part in batch.parts if joins else ():
        if isinstance(part, TracePart) and (claim := joining.claim(part)):
            by_run.claim(part.key, *claim)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Parsed JSON has no cycles, yet the default threshold has the collector scan it again and again."""
    before = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
