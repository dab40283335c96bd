"""How often the half-life's 95% interval holds a planted value."""

from collections.abc import Iterator
from pathlib import Path

from tests.support.coverage import SCENARIOS, covered


def coverage(_: Path) -> Iterator[str]:
    for scenario in SCENARIOS:
        shares = [
            covered(scenario, logs=200, runs=100, shape=shape, seed=seed) for seed, shape in enumerate((0.7, 1, 2), 1)
        ]
        yield f"{scenario}: {sum(shares) / 3:.1%} of 600 logs of 100 runs"
