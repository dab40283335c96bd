"""How long a task can this agent be trusted with, and where does it break?

The public Python API is this module, `spanlife.rules` and `spanlife.probes`. Every other module may change between
releases. Names are imported on first use, so that importing the package costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanlife import probes, rules
    from spanlife.api import Suite, audit
    from spanlife.model.errors import InputError
    from spanlife.model.report import Report

__version__ = "0.1.0"
__all__ = ["InputError", "Report", "Suite", "audit", "probes", "rules"]

_HOMES = {"InputError": "model.errors", "Report": "model.report", "Suite": "api", "audit": "api"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'spanlife' has no attribute {name!r}")
    module = import_module(f"spanlife.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module
