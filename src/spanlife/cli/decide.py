"""Commands that work on results."""

import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from spanlife.cli.options import (
    OUT,
    By,
    ConfigFile,
    Curve,
    Detected,
    Html,
    Json,
    NoDefaultRules,
    NoHtml,
    Out,
    RulesFile,
    Tested,
    WorkflowLength,
)
from spanlife.model.errors import InputError

if TYPE_CHECKING:
    from spanlife.model.report import CohortReport


def compare(
    paths: Annotated[
        list[str] | None,
        Argument(metavar="[RESULT|LOG]...", help="By default, the latest result and the one before it."),
    ] = None,
    before: Annotated[str | None, Option(metavar="RESULT|LOG", help="Put first.")] = None,
    after: Annotated[str | None, Option(metavar="RESULT|LOG", help="Put last.")] = None,
    by: By = None,
    rules: RulesFile = None,
    no_default_rules: NoDefaultRules = False,
    workflow_length: WorkflowLength = None,
    config: ConfigFile = None,
    out: Out = OUT,
    html: Html = None,
    no_html: NoHtml = False,
    format: Detected = None,
    commit_threshold: Tested = None,
    delta_threshold: Tested = None,
    json: Json = False,
) -> None:
    """Set saved results or logs side by side, and test each against the first."""
    from msgspec.structs import replace

    from spanlife.analyzers import comparison
    from spanlife.cli import output
    from spanlife.collector.files.paths import expand, spare
    from spanlife.pipeline import audit, results, rulebook
    from spanlife.pipeline.config import load

    settings = load(
        config, rules=rules, default_rules=False if no_default_rules else None, workflow_length=workflow_length
    )
    given = [path for path in (before, *(paths or ()), after) if path]
    spare(expand(given) if html else (), {"--html": html})
    columns = [] if given else _latest_two(out)
    in_force = cache(lambda: rulebook.in_force(settings.rules, settings.default_rules))
    options = audit.Options(by=by.value if by else None)
    for path in given:
        if results.is_saved(Path(path)):
            if by:
                raise InputError(f"{path}: --by splits logs, and this is a saved result")
            report = results.load(Path(path))
        else:
            with redirect_stdout(sys.stderr):  # rules may print
                report = audit.audit(expand([path]), in_force(), settings, options)
        if len(given) == 1:
            columns += report.cohorts
        else:
            columns += (
                [replace(each, name=f"{path}: {each.name}") for each in report.cohorts]
                if by
                else [report.overall(path)]
            )
    if len(columns) < 2:
        fix = f"its runs have only one {by}" if by else "give another, or split a log with --by model or --by version"
        raise InputError(f"{given[0]}: nothing to compare with; {fix}")
    tests = [comparison.compare(columns[0], column, among=len(columns) - 1) for column in columns[1:]]
    page = output.page_path(html, no_html, results.new_path(out, "compare"))
    output.show_comparison(columns, tests, output.Showing(json, html=page, trace_url=settings.trace_url))


def _latest_two(folder: Path) -> "list[CohortReport]":
    from spanlife.cli import output
    from spanlife.pipeline import results

    history = results.history(folder, output.note)
    for name, latest in history:
        agents = {cohort.name for cohort in latest.cohorts}
        for earlier_name, earlier in history:
            same_suite = results.suite(earlier) == results.suite(latest)
            if same_suite and agents == {cohort.name for cohort in earlier.cohorts}:
                return [earlier.overall(earlier_name), latest.overall(name)]
    raise InputError(f"{folder}: there are no two results for the same agent here; name the results or logs to compare")


def fit(
    table: Annotated[str, Argument(metavar="TABLE", help="length,success[,task][,group] as CSV, Parquet or JSONL.")],
    curve: Annotated[Curve, Option(help="Logistic is in log length, as time-horizon studies use.")] = Curve.WEIBULL,
    unit: Annotated[str, Option(metavar="NAME", help="What the lengths count, such as minutes.")] = "",
    json: Json = False,
) -> None:
    """Measure the half-life from a table of task lengths and outcomes."""
    from spanlife.analyzers.halflife.table import fit_table
    from spanlife.cli import output
    from spanlife.collector.files import trials

    groups, problems = trials.read(table)
    output.show_fits(
        {name: fit_table(rows, curve.value, unit) for name, rows in groups.items()}, curve.value, problems, json
    )
