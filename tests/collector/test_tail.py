import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanlife.collector.files import layout
from spanlife.collector.files.blocks import BLOCK
from spanlife.collector.files.tail import Tail


class Follower:
    def __init__(self, folder, pattern="app.jsonl"):
        self.log, self.pattern = folder / "app.jsonl", str(folder / pattern)
        self.marks, self.seen, self.skipped, self.written, self.rotations, self.tail = {}, [], [], 0, 0, None
        self.restart()

    def restart(self):
        if self.tail:
            self.tail.close()
        self.tail = Tail([self.pattern], self.marks, self.store, {})

    def store(self, batch, marks):
        self.seen += [step.args["n"] for part in batch.parts for step in part.steps]
        self.skipped += [problem.line for problem in batch.problems]
        self.marks = {key: mark for key, mark in (self.marks | marks).items() if mark}

    def append(self, text):
        with self.log.open("a") as file:
            file.write(text)

    def line(self):
        self.written += 1
        return json.dumps({"run_id": "r", "tool": "t", "args": {"n": self.written}}) + "\n"

    def write(self):
        self.append(self.line())

    def write_in_halves(self):
        line = self.line()
        self.append(line[:-2])
        self.poll()
        self.append(line[-2:-1])
        self.poll()
        self.append("\n")

    def older(self):
        self.rotations += 1
        return self.log.with_name(f"app.jsonl-{20260100 + self.rotations}")

    def rename(self):
        self.log.rename(self.older())
        self.log.touch()

    def copy_and_truncate(self):
        shutil.copy(self.log, self.older())
        self.poll()
        self.log.write_text("")

    def poll(self):
        for _ in range(1000):
            if not self.tail.poll():
                return self.seen
        raise AssertionError("never went quiet")


@pytest.fixture
def follower(tmp_path):
    follower = Follower(tmp_path)
    yield follower
    follower.tail.close()


@pytest.mark.parametrize("pattern", ["app.jsonl", "app.jsonl*"])
@given(
    st.lists(
        st.sampled_from(["write", "write", "write_in_halves", "poll", "restart", "rename", "copy_and_truncate"]),
        max_size=14,
    )
)
def test_each_line_counts_once_and_in_order(pattern, actions):
    with tempfile.TemporaryDirectory() as folder:
        follower = Follower(Path(folder), pattern)
        follower.log.touch()
        follower.poll()
        rotated = False
        for action in actions:
            if action in ("rename", "copy_and_truncate") and rotated:
                follower.poll()  # a file that comes and goes between two polls may never be seen
            rotated |= action in ("rename", "copy_and_truncate")
            getattr(follower, action)()
        assert (follower.poll(), follower.skipped) == (list(range(1, follower.written + 1)), [])
        follower.tail.close()


def test_lines_that_only_the_rotated_copy_still_has(follower):
    follower.write()
    follower.poll()
    follower.write()
    shutil.copy(follower.log, follower.older())
    follower.log.write_text("")
    for _ in range(3):
        follower.write()
    assert follower.poll() == [1, 2, 3, 4, 5]


def test_a_file_that_is_deleted_is_finished_first(follower):
    follower.write()
    follower.poll()
    follower.write()
    follower.log.unlink()
    follower.write()
    assert (follower.poll(), len(follower.marks)) == ([1, 2, 3], 1)


def test_identical_lines_in_a_new_file_are_new_lines(follower):
    line = follower.line()
    follower.append(line)
    follower.poll()
    follower.rename()
    follower.append(line)
    assert follower.poll() == [1, 1]


def test_bad_and_overlong_lines_are_reported_by_number(follower, monkeypatch):
    monkeypatch.setattr(layout, "MAX_DOCUMENT", BLOCK)
    follower.append(follower.line() + "oops\n" + "x" * 3 * BLOCK + "\n" + follower.line() + "{\n")
    assert (follower.poll(), follower.skipped) == ([1, 2], [2, 3, 5])
