"""Results on disk. A file appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from spanlife.model.errors import InputError
from spanlife.model.report import FORMAT
from spanlife.model.verdicts import RunSummary


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """The new file keeps the permissions of the one it replaces."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        with suppress(OSError):  # not every system can sync a folder
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """For a path that a user named."""
    try:
        is_special = path.is_symlink() or (path.exists() and not path.is_file())  # such as /dev/stdout
        with path.open("wb") if is_special else atomically(path) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None


def report_json(report: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(report)) + b"\n"


def run_line(run: RunSummary) -> bytes:
    line = {
        "format": FORMAT,
        "run_id": run.run_id,
        "agent": run.cohort,
        "verdict": run.verdict,
        "steps": run.steps,
        "complete": run.complete,
        "outcome": run.outcome,
        "findings": sorted(run.findings, key=lambda finding: finding.step or run.steps + 1),
        "unknown": [
            {"check": result.rule, "reason": result.doubt.reason, "detail": result.doubt.detail}
            for result in run.results
            if result.doubt and not result.findings
        ],
    }
    return msgspec.json.encode(line) + b"\n"


@contextmanager
def reading(path: Path, damaged: str) -> Iterator[Any]:
    """Gives a saved document. If it does not parse, or does not convert in the block, the error says `damaged`."""
    try:
        yield msgspec.json.decode(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {damaged} ({error})") from None
