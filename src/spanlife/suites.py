"""For writing a suite of your own. examples/custom_suite.py is a whole one."""

from spanlife.analyzers.mistakes import Mistake
from spanlife.bench.simulated import simulated
from spanlife.bench.tools import ToolError, tool
from spanlife.bench.world import World

__all__ = ["Mistake", "ToolError", "World", "simulated", "tool"]
