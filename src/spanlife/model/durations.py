"""Durations as people write them: `90`, `1.5s`, `15m`, `1h30m`."""

import re

_UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_TERM = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*"


def seconds(duration: str | float) -> float:
    """A bare number counts as seconds."""
    text = f"{duration:f}" if isinstance(duration, float) else str(duration).strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(f"(?:{_TERM})+", text):
        raise ValueError(f"{duration!r} is not a duration; write seconds, or a number with ms, s, m, h or d")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_TERM, text))
