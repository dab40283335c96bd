"""The tools that spanlife replaces, each on the job that the two share. They are only run, never imported here."""

import json
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import workloads
from benchmarks.offline import SPANLIFE, Timed, audited, timed
from tests.support.driving import RULES_FILE


def halflife(folder: Path) -> Iterator[str]:
    if not (peer := _program("halflife")):
        yield "not measured: halflife-ai is not installed"
        return
    (rules := folder / "rules.py").write_text(RULES_FILE.read_text().replace("spanlife", "halflife"))
    for calls in (10_000, 10**6):
        ours = audited(log := folder / "log.jsonl", workloads.claims_log(log, calls))
        theirs = timed(peer, "audit", log, "--rules", rules, "--out", folder / "theirs", "--quiet")
        yield f"an audit of {calls:,} calls: {_beside(theirs, ours)}"


def halftrace(folder: Path) -> Iterator[str]:
    if not (peer := _program("halftrace")):
        yield "not measured: halftrace is not installed"
        return
    for runs in (200, 10_000):
        with (log := folder / "log.jsonl").open("w") as file:
            file.writelines(json.dumps({"messages": list(_chat(calls))}) + "\n" for calls in workloads.claims(runs)[0])
        ours = timed(*SPANLIFE, "audit", log, "--out", folder, "--json", "-q")
        assert json.loads(ours.output)["runs"]["total"] == runs
        yield f"{runs:,} chat logs: {_beside(timed(peer, 'analyse', '--input', log, '--format', 'openai'), ours)}"


def agentliveness(_: Path) -> Iterator[str]:
    if not (peer := _program("agentliveness")):
        yield "not measured: agentliveness is not installed"
        return
    code = Path(sysconfig.get_path("stdlib"), "asyncio")
    commands = (*SPANLIFE, "scan", code, "--exit-zero"), (peer, "audit", code, "--exit-zero")
    pairs = [[timed(*command) for command in commands] for _ in range(9)]
    ours, theirs = sorted(pairs, key=lambda pair: pair[0].seconds / pair[1].seconds)[len(pairs) // 2]
    yield f"a scan of the standard library's {code.name}: {_beside(theirs, ours)}"


def _program(name: str) -> str | None:
    return shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)


def _beside(theirs: Timed, ours: Timed) -> str:
    times = f"{theirs.seconds / ours.seconds:.1f}× as long ({theirs.seconds:.1f} s against {ours.seconds:.1f})"
    return f"the peer takes {times}, and {theirs.megabytes:.0f} MB against {ours.megabytes:.0f}"


def _chat(calls: workloads.Calls) -> Iterator[dict[str, Any]]:
    yield {"role": "user", "content": "Handle the claims in the queue."}
    for number, (tool, args, result) in enumerate(calls):
        call = {"id": f"call_{number}", "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
        yield {"role": "assistant", "content": f"Next is {tool}.", "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}
    yield {"role": "assistant", "content": "Every claim has been handled."}
