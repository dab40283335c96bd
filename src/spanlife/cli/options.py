"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE", help="Settings in TOML. Flags override them.")]
RulesFile = Annotated[Path | None, Option("--rules", metavar="FILE", help="A Python file with a RULES list.")]
NoDefaultRules = Annotated[bool, Option("--no-default-rules", help="Leave out no_loops and recovers_from_errors.")]
RunScope = Annotated[
    str | None,
    Option(metavar="conversation|trace", help="Whether traces with one conversation id make one run (the default)."),
]
Json = Annotated[bool, Option("--json", help="Print the report as JSON, and nothing else.")]
