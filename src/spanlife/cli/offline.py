"""Commands that read files."""

import sys
from contextlib import ExitStack, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spanlife.cli.options import ConfigFile, Json, NoDefaultRules, RulesFile, RunScope
from spanlife.model.errors import InputError

Paths = Annotated[list[str], Argument(metavar="PATH...", help="Files, folders, globs, or - for standard input.")]
PerFile = Annotated[bool, Option("--per-file", help="Keep runs in different files apart, even if ids match.")]


def audit(
    paths: Paths,
    rules: RulesFile = None,
    no_default_rules: NoDefaultRules = False,
    run_scope: RunScope = None,
    per_file: PerFile = False,
    config: ConfigFile = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where the report is saved.")] = Path(".spanlife"),
    runs_out: Annotated[Path | None, Option(metavar="FILE", help="Write each run's verdict and findings.")] = None,
    json: Json = False,
) -> None:
    """Judge logs and trace files, and measure the half-life."""
    from spanlife.cli import output, progress
    from spanlife.collector.files.paths import expand
    from spanlife.pipeline import audit, rulebook
    from spanlife.pipeline.config import load
    from spanlife.sinks import files

    settings = load(config, rules=rules, default_rules=False if no_default_rules else None, run_scope=run_scope)
    inputs = expand(paths)
    if runs_out and runs_out.resolve() in (Path(file.path).resolve() for file in inputs):
        raise InputError(f"{runs_out}: --runs-out would overwrite this input")
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # rules may print
        in_force = rulebook.in_force(settings.rules, settings.default_rules)
        lines = stack.enter_context(files.replacing(runs_out)) if runs_out else None
        watcher = stack.enter_context(progress.watching(inputs, lambda run: lines and lines.write(files.run_line(run))))
        report = audit.audit(inputs, in_force, settings, per_file, watcher)
    output.show(report, json)
    saved = out / f"audit-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z.json"
    try:
        with files.replacing(saved) as file:
            file.write(files.report_json(report))
    except InputError as error:
        output.note(f"The report was not saved: {error}")
    else:
        if not json:
            output.note(f"Saved as {saved}")


def inspect(
    paths: Paths,
    run: Annotated[str | None, Option(metavar="ID", help="Show only the runs with this id.")] = None,
    limit: Annotated[int, Option(metavar="N", min=0, help="How many runs to show; 0 for all.")] = 5,
    run_scope: RunScope = None,
    per_file: PerFile = False,
    config: ConfigFile = None,
    json: Annotated[bool, Option("--json", help="Print the runs as JSON, and nothing else.")] = False,
) -> None:
    """Show runs and steps as spanlife understood them, and what the instrumentation left out."""
    from spanlife.cli.output import Listing
    from spanlife.collector.files.paths import expand
    from spanlife.pipeline import audit
    from spanlife.pipeline.config import load

    listing = Listing(run, limit, json)
    report = audit.audit(
        expand(paths), [], load(config, run_scope=run_scope), per_file, audit.Watcher(judged=listing.add)
    )
    listing.finish(report)
