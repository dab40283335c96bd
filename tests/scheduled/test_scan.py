import json
from pathlib import Path
from textwrap import indent

import pytest

from spanlife import audit_path, audit_source
from tests.support.processes import spanlife


def agent(seed, grow, start="pass", more=""):
    body = f"def __init__(self, path, given=None):\n{indent(seed, '  ')}\n{indent(start, '  ')}\n"
    return "class Agent:\n" + indent(f"{body}def work(self, k):\n{indent(grow, '  ')}\n{more}", "  ")


def flagged(source):
    return [finding.attr for finding in audit_source(source)]


@pytest.mark.parametrize(
    ("seed", "grow"),
    [
        ("self.x = 0", "self.x += 1"),
        ("self.x: float = 0.0", "self.x = self.x + k"),
        ("self.x, self.y = [], 'a'", "self.x.append(k)"),
        ("self.x = collections.defaultdict(int)", "self.x[k] += 1"),
        ("self.x = defaultdict(lambda: defaultdict(list))", "self.x[k][k].append(1)"),
        ("self.x: deque[int] = deque(maxlen=5)", "self.x.appendleft(k)"),
        ("self.x = {'runs': 0}", "self.x['runs'] += 1"),
        ("self.x = {}", "self.x.setdefault(k, []).append(1)"),
        ("self.x = Counter()", "self.x.update(k)"),
        ("self.x = set()", "seen = self.x\nseen.add(k)"),
        ("self.x = 0", "self.x += 1\njson.dump({'x': self.x}, open('f', 'w'))"),
        ("self.x = 0", "self.x += 1\nif k: self.x = 0"),
        ("self.x = []", "self.x.append(json.load(open(k)))"),
        ("self.x = 0\nself.config = json.load(open(path))", "self.x += self.config['step']"),
        ("self.x = set()", "self.x.update(json.loads(k.text))"),
    ],
)
def test_an_accumulator_that_is_never_restored_is_flagged(seed, grow):
    assert flagged(agent(seed, grow)) == ["x"]


@pytest.mark.parametrize(
    ("start", "more"),
    [
        ("self.x = json.loads(Path(path).read_text())['x']", ""),
        ("with open(path) as file:\n  data = json.load(file)\nsaved = data.get('x', {})\nself.x = saved", ""),
        ("self.x.update(PersistentState(path).load())", ""),
        ("self.saved = pickle.load(path)\nself.x = dict(self.saved)", ""),
        ("for key, n in self.db.execute('SELECT'):\n  self.x[key] = n", ""),
        ("self.x = self.previous()", "def previous(self): return yaml.safe_load(self.path)"),
        ("self._warm()", "def _warm(self):\n  for line in open('f'): self.x[line] = 1"),
        ("self.__dict__.update(json.load(path))", ""),
        ("for name, value in json.load(path).items():\n  setattr(self, name, value)", ""),
        ("if given: self.x = given", ""),
        ("pass", "def restore(self, state): self.x = state['x']"),
        ("pass", "def begin(self, redis): self.x = redis.hgetall('x')"),
        ("pass", "@classmethod\ndef resume(cls, path):\n  made = cls(path)\n  made.x = json.load(path)"),
    ],
)
def test_one_that_is_restored_is_not(start, more):
    assert flagged(agent("self.x = {}", "self.x[k] += 1", start, more)) == []


def test_a_restore_counts_only_for_its_own_attribute_and_only_if_it_can_run():
    assert flagged(agent("self.x = self.y = 0", "self.x += 1; self.y += 1", "self.y = store.load()")) == ["x"]
    assert flagged(agent("self.x = 0", "self.x += 1", more="def _load(self): self.x = json.load(self.f)")) == ["x"]


def test_what_is_not_accumulated_or_is_suppressed_is_not_flagged():
    assert flagged(agent("self.x = 0", "self.x = k")) == []
    assert flagged(agent("self.x = []", "pass", "self.x.append(1)")) == []
    assert flagged(agent("self.x = 0  # spanlife: ignore\nself.y = 0", "self.x += 1; self.y += 1")) == ["y"]


RECORD = """
@dataclasses.dataclass(slots=True)
class Agent:
    name: str
    runs: int = 0
    seen: list[str] = field(default_factory=list)

class Busy(Agent):
    def work(self):
        self.runs += 1
        self.seen.append(1)
"""


def test_dataclass_fields_are_seeds_unless_the_constructor_is_given_what_was_loaded():
    assert [(each.attr, each.line, each.kind) for each in audit_source(RECORD)] == [
        ("runs", 5, "counter"),
        ("seen", 6, "list"),
    ]
    assert flagged(RECORD + "agent = Agent('a', runs=json.load(file)['runs'])") == ["seen"]
    assert flagged(RECORD + "agent = Agent(**json.load(file))") == []


def test_the_command_reports_findings_and_what_does_not_parse():
    Path("src/.venv").mkdir(parents=True)
    for name in ("src/agent.py", "src/.venv/library.py"):
        Path(name).write_bytes(("# coding: latin-1\n# é\n" + agent("self.x = 0", "self.x += 1")).encode("latin-1"))
    Path("src/broken.py").write_text("def (")
    done = spanlife("scan", "src", "--json")
    found = json.loads(done.stdout)
    assert [(each["file"], each["line"], each["attr"]) for each in found["findings"]] == [("src/agent.py", 5, "x")]
    assert (done.returncode, [each["file"] for each in found["errors"]]) == (1, ["src/broken.py"])
    assert spanlife("scan", "src", "--exit-zero").returncode == 0
    with pytest.warns(RuntimeWarning, match="broken.py:1: does not parse"):
        assert len(audit_path("src")) == 1


def test_a_missing_path_is_an_error():
    assert spanlife("scan", "absent", "--exit-zero").returncode == 2
    with pytest.raises(FileNotFoundError):
        audit_path("absent")
