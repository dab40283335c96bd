"""Probes: ways of going wrong that show in any log, scored by position in the run.

    from spanlife import Suite, probes

    Suite(probes=[probes.StateAmnesia(), probes.ToolRepetition(polling=["job_status"])]).run(trajectories)

A probe only reports, unless it is made with `fail=True`.
"""

from spanlife.analyzers.probes.amnesia import StateAmnesia
from spanlife.analyzers.probes.base import Probe
from spanlife.analyzers.probes.custom import CustomProbe, Scorer
from spanlife.analyzers.probes.decay import InstructionDecay
from spanlife.analyzers.probes.narration import NarrationSubstitution
from spanlife.analyzers.probes.repetition import ToolRepetition
from spanlife.analyzers.probes.termination import PrematureTermination

__all__ = [
    "InstructionDecay",
    "NarrationSubstitution",
    "PrematureTermination",
    "Probe",
    "StateAmnesia",
    "ToolRepetition",
    "custom",
]


def custom(fn: Scorer, name: str | None = None, *, fail: bool = False) -> Probe:
    """`fn(steps)` gives a `(step, held)` pair for each step that was an opportunity. Steps are as in a custom rule."""
    if not callable(fn):
        raise ValueError(f"custom needs a function of the steps, not {fn!r}")
    return CustomProbe(name=name or getattr(fn, "__name__", "custom"), fn=fn, fail=fail)
