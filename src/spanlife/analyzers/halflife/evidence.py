"""Count tables. They merge by addition, and a fit from them costs the same for any number of runs."""

from msgspec import Struct

from spanlife.model.verdicts import Observation

Table = dict[int, int]


class Evidence(Struct, omit_defaults=True):
    failed_at: Table = {}
    """Runs by the step of their first failure."""
    survived: Table = {}
    """The other runs, by the last step known to be free of one."""
    failed_by: Table = {}
    """Runs by length that failed, at no particular step."""
    passed: Table = {}
    """Runs by length that could have, and did not."""
    runs: int = 0
    censored: int = 0
    unfitted: int = 0
    unsettled: int = 0

    def observe(self, run: Observation) -> None:
        self.runs += 1
        self.censored += run.censored
        self.unfitted += run.unfitted
        self.unsettled += run.unsettled
        _count(self.failed_at if run.failed else self.survived, run.steps)
        if run.omitted is not None:
            _count(self.failed_by if run.omitted else self.passed, run.steps)

    def label(self, length: int, passed: bool) -> None:
        """Add a run of which only the length and the outcome are known."""
        self.runs += 1
        _count(self.passed if passed else self.failed_by, length)

    def merge(self, other: "Evidence") -> None:
        self.runs += other.runs
        self.censored += other.censored
        self.unfitted += other.unfitted
        self.unsettled += other.unsettled
        for mine, theirs in zip(self.tables, other.tables, strict=True):
            for length, runs in theirs.items():
                _count(mine, length, runs)

    @property
    def tables(self) -> tuple[Table, Table, Table, Table]:
        return self.failed_at, self.survived, self.failed_by, self.passed


def _count(table: Table, length: int, runs: int = 1) -> None:
    if length:  # a run of no steps says nothing about any length
        table[length] = table.get(length, 0) + runs
