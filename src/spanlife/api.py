"""The Python entry points. They run the same analyzers as the commands, and keep no history."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from math import ceil
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal

from spanlife.analyzers.fleet.reporting import Snapshot
from spanlife.analyzers.probes.scores import Scores
from spanlife.analyzers.probes.shape import describe
from spanlife.bench import agents, runner
from spanlife.bench.attempts import Agent
from spanlife.bench.judging import Judged
from spanlife.bench.runner import Entrant, Plan
from spanlife.bench.world import World
from spanlife.collector import memory
from spanlife.collector.files.paths import expand
from spanlife.model.report import GateOn, ProbeReport, Report
from spanlife.pipeline import audit as driver
from spanlife.pipeline import results, rulebook
from spanlife.pipeline.config import Config, load
from spanlife.probes import Probe
from spanlife.rules import Rule
from spanlife.sinks import terminal

_Path = str | PathLike[str]


def audit(
    runs: _Path | Iterable[Any],
    rules: _Path | Sequence[Rule] | None = None,
    *,
    default_rules: bool | None = None,
    probes: Sequence[Probe] | None = None,
    workflow_length: int | None = None,
    min_half_life: float | None = None,
    gate_on: GateOn = "estimate",
    name: str | None = None,
    by: Literal["model", "version"] | None = None,
    config: _Path | None = None,
) -> Report:
    """Judge `runs`, which are paths as for `spanlife audit`, or one run in memory, or many.

    A run in memory is a dict in any log format, or a list of chat messages, of tool calls, or of
    `(step, tool_call, response)`. `rules` is a list or a rules file. Unusable input raises InputError.
    """
    settings = load(Path(config) if config else None, default_rules=default_rules, workflow_length=workflow_length)
    in_force = _in_force(settings.rules if rules is None else rules, settings.default_rules)
    report = _judge(runs, in_force, settings, driver.Options(name=name, by=by), probes).report()
    return results.gated(report, min_half_life, gate_on)


class Suite:
    """Probes to run on trajectories, which are given as for `audit`. By default, all five."""

    def __init__(self, probes: Sequence[Probe] | None = None) -> None:
        self.probes = Config().probes.in_force() if probes is None else list(probes)

    def run(self, trajectories: _Path | Iterable[Any]) -> dict[str, float | None]:
        """Each probe's halftrace, or None where its score does not fall to half."""
        return {name: probe.halftrace for name, probe in self.profile(trajectories).items()}

    def profile(self, trajectories: _Path | Iterable[Any]) -> dict[str, ProbeReport]:
        """Each probe's curve and shape too. Given one trajectory, they describe that one and not the agent."""
        tallies = _judge(trajectories, [], Config(), driver.Options(name="all"), self.probes).tallies
        (tally,) = tallies.values()
        lone_run = tally.runs.total == 1
        return {each.name: describe(each.name, tally.probes.get(each.name, Scores()), lone_run) for each in self.probes}


def evaluate(
    agent: Agent,
    suite: str | type[World] | None = None,
    lengths: Sequence[int] | None = None,
    tasks: int | None = None,
    runs: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    *,
    quick: bool = False,
    timeout: float | None = None,
    rules: _Path | Sequence[Rule] | None = None,
    workflow_length: int | None = None,
    agent_name: str | None = None,
    save_traces: _Path | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Report:
    """Benchmark an agent. What is left out comes from its `@benchmark`, or else is as for `spanlife run`.

    `progress(done, total)` is called after each run. An outage raises InfrastructureError.
    """
    agents.takes_a_task(agent)
    given = {"suite": suite, "lengths": lengths, "tasks": tasks, "runs": runs, "seed": seed, "workers": workers}
    plan = Plan.of(**agents.settings_for(agent, quick, timeout=timeout, **given))
    in_force, settings = _in_force(rules, defaults=True), load(workflow_length=workflow_length)
    entrant = Entrant(agent_name or getattr(agent, "__name__", type(agent).__name__), agent)
    done, total = count(1), len(plan.cases) * plan.runs
    attempts = runner.run(entrant, plan, [], lambda _: progress and progress(next(done), total))
    judged = Judged(plan, {entrant.name: attempts}, in_force, settings)
    if save_traces:
        judged.save_traces(Path(save_traces))
    return judged.report


def assert_reliable(
    agent: Agent, min_half_life: float, quick: bool = True, *, gate_on: GateOn = "estimate", **options: Any
) -> Report:
    """For a test: fails with the report unless the half-life reaches a minimum. `options` are those of `evaluate`.

    Where the quick lengths are too short to show that minimum, it is added to them.
    """
    __tracebackhide__ = True
    results.check_gate(min_half_life, gate_on)
    lengths = runner.QUICK_LENGTHS
    if quick and "lengths" not in options and min_half_life > max(lengths):
        options["lengths"] = [*lengths, ceil(min_half_life)]
    report = results.gated(evaluate(agent, quick=quick, **options), min_half_life, gate_on)
    if report.gate and not report.gate.passed:
        raise AssertionError(f"{report.gate.reason}\n\n{terminal.plain(report)}")
    return report


def _in_force(rules: _Path | Sequence[Rule] | None, defaults: bool) -> list[Rule]:
    given = rulebook.load(Path(rules)) if isinstance(rules, str | PathLike) else rulebook.checked(rules or [], "rules")
    return rulebook.completed(given, defaults)


def _judge(
    runs: Any, rules: Sequence[Rule], config: Config, options: driver.Options, probes: Sequence[Probe] | None
) -> Snapshot:
    names = [probe.name for probe in probes or () if isinstance(probe, Probe)]
    if probes and len(set(names)) < len(probes):
        raise ValueError("probes must be instances from spanlife.probes, each with a name of its own")
    watcher = driver.Watcher()
    if isinstance(runs, str | PathLike):
        runs = [runs]
    elif hasattr(runs, "__next__"):
        runs = list(runs)
    if isinstance(runs, list | tuple) and runs and all(isinstance(each, str | PathLike) for each in runs):
        paths = list(map(fspath, runs))
        where, sources = ", ".join(paths[:3]), [driver.read(file, config, watcher) for file in expand(paths)]
    else:
        where, sources = memory.NAME, [memory.batches(runs, config.field_names)]
    return driver.judge(where, sources, rules, config, options, watcher, probes)
