"""How long a task can this agent be trusted with, and where does it break?

The public Python API is this module and `spanlife.rules`. Every other module may change between releases.
"""

__version__ = "0.1.0"
