import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import spanlife
from spanlife import Suite, probes
from tests.support import planted, simulate
from tests.support.driving import CLAIMS_RULES, RULES_FILE
from tests.support.planted import act, say, step


def test_paths_and_runs_in_memory_give_the_same_report():
    runs, truth = simulate.claims(40)
    Path("log.jsonl").write_text("".join(simulate.jsonl(runs)))
    documents = [{"run_id": f"run-{n}", "steps": [step(t, r, **a) for t, a, r in run]} for n, run in enumerate(runs)]
    from_file = spanlife.audit(Path("log.jsonl"), RULES_FILE, name="claims")
    assert isinstance(from_file, spanlife.Report)
    assert from_file.runs.failed == truth["failed"]
    assert from_file == spanlife.audit(iter(documents), CLAIMS_RULES, name="claims")
    assert not Path(".spanlife").exists()


@dataclass
class Call:
    tool: str
    args: dict


class Model:
    def model_dump(self):
        return {"turns": [{"role": "assistant", "tool_calls": [{"id": "1", "name": "get", "args": {"n": 1}}] * 2}]}


TRIPLES = [(n, {"name": "get", "args": {"n": np.int64(1)}}, "same") for n in range(2)]


@pytest.mark.parametrize(
    "one",
    [
        TRIPLES,
        [(0, ("get", {"n": 1}), "same"), (1, None, "Thinking."), (2, {"tool": "get", "arguments": '{"n": 1}'}, "same")],
        [(0, "get(1)", None), (1, "get(1)", None)],
        [say("user", "Hello"), *act("get", "same", n=1), *act("get", "same", n=1)],
        [step("get", "same", n=1)] * 2,
        [Call("get", {"n": 1})] * 2,
        {"steps": [step("get", "same", n=1)] * 2},
        Model(),
    ],
)
def test_a_trajectory_may_come_in_any_form_alone_or_among_others(one):
    for given, count in ((one, 1), ([one] * 3, 3)):
        found = Suite([probes.ToolRepetition()]).profile(given)["tool_repetition"]
        assert (found.runs, found.missed) == (count, count)


def test_one_long_trajectory_has_a_halftrace_of_its_own():
    trajectory = [(n, {"name": "get", "args": {"n": min(n, 40)}}, "same") for n in range(1, 81)]
    assert Suite(probes=[probes.ToolRepetition(), probes.StateAmnesia()]).run(trajectory) == {
        "tool_repetition": pytest.approx(40, rel=0.05),
        "state_amnesia": None,
    }


def test_a_suite_has_all_five_probes_by_default():
    found = Suite().run(planted.runs(planted.decay_annotated, planted.halving(15), 60))
    assert {name: value is not None for name, value in found.items()} == {
        name: name == "instruction_decay" for name in planted.KINDS.values()
    }


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: spanlife.audit([]), spanlife.InputError, "no agent runs"),
        (lambda: spanlife.audit([{"colour": "red"}]), spanlife.InputError, "no known format has the keys colour"),
        (lambda: spanlife.audit("absent.jsonl"), spanlife.InputError, "no such file"),
        (lambda: spanlife.audit(TRIPLES, [len]), spanlife.InputError, r"rules\[0\]"),
        (lambda: spanlife.audit(TRIPLES, min_half_life=5, gate_on="mean"), spanlife.InputError, "lower-bound"),
        (lambda: spanlife.audit([*TRIPLES, (1, 2)]), ValueError, "item 3"),
        (lambda: Suite([probes.StateAmnesia]).run(TRIPLES), ValueError, "instances"),
        (
            lambda: probes.InstructionDecay(instructions=[{"rule_id": "forbidden_pattern", "pattern": "("}]),
            ValueError,
            "RE2",
        ),
    ],
)
def test_bad_input_is_named(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def test_importing_the_package_loads_nothing_else():
    script = "import sys, spanlife; print([name for name in sys.modules if name.startswith(('spanlife.', 'numpy'))])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
