"""Options that several commands share. One that is left out is None, so that a file of settings can fill it in."""

from collections.abc import Callable
from functools import partial, reduce
from math import isnan
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
OUT = Path(".spanlife")


class Number(click.FloatRange):
    """Click's own range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    return lambda command: reduce(lambda marked, option: option(marked), reversed(options), command)


PATH = click.Path(path_type=Path, readable=False)
flag = partial(click.option, is_flag=True)
file = partial(click.option, type=PATH, metavar="FILE")
folder = partial(click.option, type=PATH, metavar="DIR")
count = partial(click.option, type=click.IntRange(1), metavar="N")

paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...")
config = file("--config", help="Settings in TOML. Flags override them.")
rules = file("--rules", help="A Python file with a RULES list.")
rulebook = together(
    rules,
    flag(
        "--no-default-rules",
        "default_rules",
        callback=lambda _, __, given: False if given else None,
        help="Leave out no_loops and recovers_from_errors.",
    ),
)
run_scope = click.option(
    "--run-scope",
    metavar="conversation|trace",
    help="Whether traces with one conversation id make one run (the default).",
)
workflow_length = count("--workflow-length", help="Give the predicted success and autonomy tier at this length.")
by = click.option(
    "--by", type=click.Choice(["model", "version"]), help="Keep each model's or each version's runs apart."
)
gate = together(
    click.option("--min-half-life", type=float, metavar="N", help="Exit with 1 unless the half-life reaches this."),
    click.option(
        "--gate-on",
        type=click.Choice(["estimate", "lower-bound"]),
        default="estimate",
        help="What --min-half-life is held against.",
    ),
)
state = folder("--state", help="Where state is kept. [default: .spanlife/state]")

quick = flag("--quick", help="Lengths 5, 10 and 20, with 2 tasks of each and 2 runs of each task.")
suite = click.option("--suite", metavar="NAME", help="A suite's name, or a Python file with one.")
seed = click.option("--seed", type=int, metavar="N", help="The same seed gives the same tasks. [default: 0]")

out = folder("--out", default=OUT, help="Where results are saved.")
html = file("--html", help="Where to write the report as a page.")
page = together(html, flag("--no-html", help="Write no page."))
trace_url = click.option(
    "--trace-url", metavar="URL", help="Links runs to your tracing UI; {trace_id} and {run_id} are filled in."
)
details = flag("--details", help="Print every table, and not a summary that fits one screen.")
json = flag("--json", help="Print JSON, and nothing else.")
quiet = flag("--quiet", "-q", help="Print only errors and a failed gate.")

# halftrace's flags are taken and have no effect: formats are detected, and shapes and changes are decided by tests.
ignored = partial(click.option, hidden=True, expose_value=False)
halftrace = together(ignored("--format"), ignored("--commit-threshold", type=float))
