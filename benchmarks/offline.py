"""`spanlife audit`, timed as a whole command."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tests.support import otlp, simulate
from tests.support.driving import RULES_FILE, Timeline

FLOOR = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
# A forked child starts with its parent's peak, so the peak is read from inside a small process.
PEAK = (
    "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)
CALLS_PER_RUN = 20.2


def timed(*arguments: object) -> tuple[float, float, str]:
    """The time, the peak memory in MB and the output of a Python command."""
    began = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-S", "-c", PEAK, sys.executable, *map(str, arguments)], text=True
    )
    printed, _, peak = output.rstrip().rpartition("\n")
    return time.perf_counter() - began, int(peak) / 1024, printed


def audits(folder: Path, calls: int, width: int, repeats: int) -> list[tuple[float, float, float]]:
    """Each audit's time and memory, with the floor's time just before it, since a shared machine's speed drifts."""
    runs, truth = simulate.claims(round(calls / CALLS_PER_RUN))
    with (log := folder / "log.jsonl").open("w") as file:
        file.writelines(simulate.jsonl(runs, width))
    results = []
    for _ in range(repeats):
        floor = timed("-c", FLOOR, log)[0]
        seconds, peak, output = timed("-m", "spanlife", "audit", log, "--rules", RULES_FILE, "--out", folder, "--json")
        assert simulate.totals(json.loads(output)) == truth
        results.append((seconds, peak, floor))
    return sorted(results, key=lambda result: result[0] / result[2])


def audit(folder: Path) -> Iterator[str]:
    for label, width, repeats in (("20 runs open at a time", 20, 3), ("every run open at once", 10**6, 1)):
        seconds, peak, floor = audits(folder, 10**6, width, repeats)[repeats // 2]
        yield f"1M calls, {label}: {seconds:.1f} s, {seconds / floor:.1f}× a json.loads loop, {peak:.0f} MB"


def suggest(folder: Path) -> Iterator[str]:
    for calls in (10_000, 200_000):
        plain = audits(folder, calls, 20, 3)[1][0]
        mining = timed(
            "-m", "spanlife", "audit", folder / "log.jsonl", "--suggest-rules", folder / "r.py", "--out", folder, "-q"
        )[0]
        yield f"{calls:,} calls: {mining / plain:.1f}× a plain audit"


def startup(folder: Path) -> Iterator[str]:
    yield f"--help: {min(timed('-m', 'spanlife', '--help')[0] for _ in range(3)):.2f} s"
    yield f"10,000 calls: {min(audits(folder, 10_000, 20, 3))[0]:.2f} s"


def long_run(_: Path) -> Iterator[str]:
    def seconds(steps: int, direction: int) -> float:
        spans = otlp.trace(1, [("get_claim", {"claim_id": n}) for n in range(steps)])[::direction]
        batches = [otlp.batch(spans[first : first + 512]) for first in range(0, len(spans), 512)]
        timeline, began = Timeline(), time.process_time()
        for batch in batches:
            timeline.apply(batch)
        assert timeline.wait(15).report.tool_calls == steps
        return time.process_time() - began

    for label, direction in (("in order", 1), ("reversed", -1)):
        short, long = (min(seconds(steps, direction) for _ in range(3)) for steps in (10_000, 100_000))
        yield f"100,000 steps {label}: {long / short:.1f}× the time for 10,000"
