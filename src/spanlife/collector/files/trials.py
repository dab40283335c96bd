"""Outcome tables: `length,success[,task][,group]`, as CSV, Parquet or JSON."""

from math import inf
from typing import Any

from spanlife.collector import content
from spanlife.collector.files import reader
from spanlife.collector.loose import Document, folded
from spanlife.model.errors import InputError
from spanlife.model.evidence import Trial
from spanlife.model.report import Problem

UNGROUPED = "all"
_EXPECTED = "expected a table with the columns length and success, and optionally task and group"
_LENGTHS = (1e-9, 1e12)


def read(file: str) -> tuple[dict[str, list[Trial]], list[Problem]]:
    """The trials by group, and the rows that were skipped."""
    groups: dict[str, list[Trial]] = {}
    problems: list[Problem] = []
    for chunk in reader.rows(file, _has_columns):
        problems += (Problem(file, *problem) for problem in chunk.problems)
        for line, document in chunk.documents:
            row = folded(document)
            try:
                trial = Trial(_length(row.get("length")), _success(row.get("success")), content.name(row.get("task")))
            except ValueError as error:
                problems.append(Problem(file, line, str(error)))
            else:
                groups.setdefault(content.name(row.get("group")) or UNGROUPED, []).append(trial)
    if not groups:
        first = next((f" (line {each.line}: {each.cause})" for each in problems if " must be " in each.cause), "")
        raise InputError(f"{file}: no usable rows{first}; {_EXPECTED}")
    return groups, sorted(problems, key=lambda problem: problem.line)


def _has_columns(header: Document) -> bool:
    return folded(header).keys() >= {"length", "success"}


def _length(value: Any) -> float:
    try:
        length = inf if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        length = inf
    if not _LENGTHS[0] <= length <= _LENGTHS[1]:
        raise ValueError(f"length must be a positive number, not {value!r:.40}")
    return length


def _success(value: Any) -> bool:
    passed = content.outcome(value)
    if passed is None:
        raise ValueError(f"success must be 1 or 0, true or false, not {value!r:.40}")
    return passed
