"""The pieces that every terminal view is made of. Users' text enters only through `text`, never as markup."""

from collections.abc import Iterable

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from spanlife.model.report import Autonomy, Change, HalfLife, ProbeReport, Tier
from spanlife.model.text import printable

WIDTH = 110
"""Where there is no terminal to ask."""
TIERS: dict[Tier, str] = {
    "autonomous": "act autonomously",
    "approval": "act with approval",
    "suggest": "suggest only",
    "shadow": "shadow mode",
}


def render(sections: Iterable[RenderableType | None], console: Console) -> str:
    """The sections as `console` would print them, without the padding at the ends of lines."""
    spaced = [piece for section in sections if section for piece in (Text(), section)]
    with console.capture() as captured:
        console.print(Group(*spaced[1:]))
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def grid() -> Table:
    found = Table.grid(padding=(0, 2))
    found.add_column(style="dim", overflow="fold")
    found.add_column(overflow="fold")
    return found


def table(first: str, *others: str) -> Table:
    """Numbers between two columns of words."""
    found = Table(box=None, pad_edge=False, header_style="dim")
    found.add_column(first, overflow="fold")
    for title in others[:-1]:
        found.add_column(title, justify="right", no_wrap=True)
    found.add_column(others[-1], overflow="fold")
    return found


def describe(half_life: HalfLife, interval: bool = True) -> str:
    """A half-life in a few words."""
    value, unit = half_life.value or 0, f" {half_life.unit}".rstrip()
    if half_life.status == "none":
        return "unknown"
    if half_life.status != "estimate":
        return f"{'≥' if half_life.status == 'at_least' else '≤'} {value:,g}{unit}"
    within = half_life.high is not None and half_life.high <= half_life.longest
    high = _number(half_life.high or 0) if within else f"over {half_life.longest:,g}"
    return f"{_number(value)}{unit}" + (f" (95%: {_number(half_life.low or 0)} to {high})" if interval else "")


def _number(value: float) -> str:
    return f"{value:,.1f}" if value >= 1 else f"{value:.2g}"


def shape(probe: ProbeReport) -> str:
    if probe.halftrace is None:
        return probe.shape.replace("_", " ")
    high = f"{probe.high:,.1f}" if probe.high else "beyond the runs"
    return f"gradient, halves at {probe.halftrace:,.1f} (95%: {probe.low:,.1f} to {high})"


def tier(autonomy: Autonomy, unit: str) -> str:
    return f"{TIERS[autonomy.tier]} at {autonomy.workflow_length:,} {unit}"


def change(verdict: Change) -> Text:
    return Text(verdict, {"better": "green", "worse": "red"}.get(verdict, ""))
