import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from spanlife import LivenessContract, LoudFail, PersistentState, Verdict, log_sink, notify_sink
from tests.support.processes import spanlife

NOW = 1_800_000_000
DOWN, UP = Verdict(False, "degraded", "stale"), Verdict(True, "healthy", "producing")


def write(payload, at, name="out.json"):
    Path(name).write_text(json.dumps({"__envelope__": True, "version": 1, "generated_at": at, "payload": payload}))


def verdict(now=NOW, name="out.json", **terms):
    """From a new object each time, as in a new process."""
    found = LivenessContract(name, **{"max_age_s": 100, **terms}).evaluate(now)
    assert found.healthy == (found.status in ("healthy", "warming"))
    return found.status, found.code


@pytest.mark.parametrize(
    ("payload", "age", "producing", "expected"),
    [
        ({"rows": 1}, 99, lambda payload: payload["rows"], ("healthy", "ok")),
        (0, 0, None, ("healthy", "ok")),
        ({"rows": 1}, 101, None, ("degraded", "stale")),
        ({}, 0, None, ("degraded", "empty")),
        ({"rows": 0}, 0, lambda payload: payload["rows"], ("degraded", "not_producing")),
        ({"other": 1}, 0, lambda payload: payload["rows"], ("degraded", "not_producing")),
        ({"rows": 1}, 0, lambda payload: 1 / 0, ("unknown", "predicate_raised")),
        ({"rows": 1}, -5000, None, ("unknown", "future_timestamp")),
    ],
)
def test_verdicts_go_by_the_time_that_a_file_states(payload, age, producing, expected):
    write(payload, NOW - age)
    assert verdict(producing=producing) == expected
    assert sorted(file.name for file in Path().iterdir()) == ["out.json"]


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("out.json", '{"rows": 1}', "ok"),
        ("out.json", '\ufeff{"rows": 1}', "ok"),
        ("out.json", '{"generated_at": "2020-01-01T00:00:00Z", "rows": 1}', "stale"),
        ("out.json", '{"rows": ', "corrupt"),
        ("out.json", "", "empty"),
        ("out.csv", "a,b\n1,2\n", "ok"),
        ("out.jsonl", '{"rows": 1}\n{}\n', "empty"),
        ("out.json", '{"__envelope__": true, "version": 9}', "unreadable"),
    ],
)
def test_other_files_go_by_their_modification_time(name, content, code):
    Path(name).write_text(content)
    os.utime(name, (NOW - 5, NOW - 5))
    assert verdict(name=name)[1] == code


def test_a_warm_up_expires_and_does_not_come_back():
    assert verdict() == ("degraded", "missing")
    assert [verdict(NOW + later, warmed=False)[0] for later in (0, 99, 101)] == ["warming", "warming", "degraded"]
    write(1, NOW, "new.json")
    assert verdict(name="new.json", warmed=False)[0] == "healthy"
    Path("new.json").unlink()
    assert verdict(name="new.json", warmed=False)[0] == "degraded"


@pytest.mark.parametrize(
    ("advancing", "counts", "codes"),
    [
        (False, [1, 1, 1, 1], "...."),
        (True, [1, 1, 1, 2], "..x."),
        ("runs", [1, 2, 3, 4], "...."),
        ("runs", [3, 1, 2, 1, 3], "..xxx"),
        ("runs", [90, 0, 1, 2, 3, 4, 5, 6], "..xxxx.."),
    ],
)
def test_fresh_output_must_also_move_on(advancing, counts, codes):
    seen = ""
    for index, runs in enumerate(counts):
        write({"runs": runs, "timestamp": index}, now := NOW + 60 * index)
        seen += {"ok": ".", "not_advancing": "x"}[verdict(now, advancing=advancing)[1]]
    assert seen == codes


def test_a_schedule_may_stand_in_for_an_age():
    write(1, NOW + 5)  # NOW is on the hour
    ages = [3600 + 599, 3600 + 601]
    assert [verdict(NOW + age, max_age_s=None, schedule="@hourly")[1] for age in ages] == ["ok", "stale"]
    with pytest.raises(ValueError, match="cron"):
        LivenessContract("out.json", schedule="hourly")


class TestLoudFail:
    def report(self, verdict, *sinks, path="alert.json"):
        return LoudFail("agent", path, sinks).report(verdict)

    def test_fires_once_per_edge(self):
        lines, unknown = [], Verdict(False, "unknown", "")
        edges = [self.report(each, log_sink(lines.append)) for each in (UP, DOWN, DOWN, unknown, DOWN, UP, UP)]
        assert edges == ["none", "down", "none", "none", "none", "recovered", "none"]
        assert lines == ["[spanlife] agent DOWN: stale", "[spanlife] agent recovered: producing"]

    def test_only_the_sink_that_failed_is_tried_again_and_in_order(self):
        good, late = [], []
        for each in (DOWN, DOWN, UP):
            self.report(each, lambda *_: sys.exit(1), lambda event, *_: good.append(event))
        for _ in range(2):
            self.report(UP, lambda event, *_: late.append(event), lambda event, *_: good.append(event))
        assert good == late == ["down", "recovered"]

    @pytest.mark.filterwarnings("ignore:.*corrupt")
    @pytest.mark.parametrize("content", ["{", "[1]", '{"__envelope__": true, "version": 9}', None])
    def test_tells_the_sinks_whatever_is_wrong_with_its_state(self, content):
        Path("alert.json").write_text(content or "")
        lines = []
        assert self.report(DOWN, log_sink(lines.append), path="alert.json" if content else "alert.json/below") == "down"
        assert (len(lines), self.report(None)) == (1, "none")

    def test_an_incident_that_agentliveness_recorded_is_not_announced_again(self):
        PersistentState("alert.json").save({"status": "down"})
        assert [self.report(each) for each in (DOWN, UP, UP)] == ["none", "recovered", "none"]

    def test_of_several_processes_one_tells_and_exits_with_the_code(self):
        script = (
            "from spanlife import *\n"
            "verdict = LivenessContract('absent', 1).evaluate()\n"
            "LoudFail('a', 'alert.json', [log_sink(print), exit_sink(7)]).report(verdict)\n"
            "print('went on')"
        )
        racers = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) for _ in range(4)]
        ends = sorted((len(racer.communicate()[0].splitlines()), racer.returncode) for racer in racers)
        assert ends == [(1, 0), (1, 0), (1, 0), (2, 7)]

    def test_a_desktop_notification_keeps_text_as_text(self, monkeypatch):
        stand_in = Path("notify-send").absolute()
        stand_in.write_text('#!/bin/sh\nprintf "%s|" "$@" > shown')
        stand_in.chmod(0o755)
        monkeypatch.setenv("PATH", str(stand_in.parent))
        self.report(Verdict(False, "degraded", "<b>$(id)"), notify_sink("-title"))
        assert Path("shown").read_text() == "--app-name=spanlife|--|-title|down: &lt;b&gt;$(id)|"


def test_check_pages_once_from_cron_and_retries_what_was_not_delivered(hook):
    Path("etc").mkdir()
    Path("etc/checks.py").write_text("def has_rows(payload): return payload['rows']")
    contract = '[[contract]]\nname = "nightly"\npath = "out.json"\nmax_age = "1h"\nproducing = "checks.py:has_rows"\n'
    Path("etc/spanlife.toml").write_text(f'webhooks = ["{hook.url}"]\n{contract}')

    def check(rows, *flags):
        write({"rows": rows}, time.time(), "etc/out.json")
        done = spanlife("check", "--config", "etc/spanlife.toml", "--json", *flags)
        return done.returncode, json.loads(done.stdout)["contracts"][0]["code"], len(hook.received)

    assert check(0, "--no-notify") == (1, "not_producing", 0)
    hook.status = 503
    assert check(0) == (1, "not_producing", 0)
    hook.status = 200
    assert [check(0), check(0), check(5)] == [(1, "not_producing", 1), (1, "not_producing", 1), (0, "ok", 2)]
    assert [each["status"] for each in hook.received] == ["firing", "resolved"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('[[contract]]\nname = "a"\nmax_age = "1h"', "an agent or a path"),
        ('[[contract]]\nname = "a"\nagent = "a"', "max_age"),
        ('[[contract]]\nname = "a"\nagent = "a"\nmaxage = 5', "did you mean 'max_age'"),
        ('[[contract]]\nname = "a"\nagent = "a"\nschedule = "61 * * * *"', "not a cron schedule"),
        ('[[contract]]\nname = "a"\nagent = "a"\nschedule = "@daily"\ntimezone = "Mars"', "time zone"),
        ('[[contract]]\nname = "a"\nagent = "a"\nmax_age = 5\n' * 2, "two contracts"),
        ('[[sink]]\ntype = "slack"', "url"),
        ('[[sink]]\ntype = "slack"\nurl_env = "SPANLIFE_TEST_UNSET"', "is not set"),
        ('[[sink]]\ntype = "command"\ncommand = ["no-such-program"]', "no such program"),
        ('[alerts.HalfLifeLow]\nwindow = "2h"', "not among windows"),
        ("[alerts.HalflifeLow]", "did you mean 'HalfLifeLow'"),
        ('rules = "absent.py"', "No such file"),
    ],
)
def test_check_names_what_is_wrong_with_a_configuration(settings, message):
    Path("spanlife.toml").write_text(settings)
    done = spanlife("check", "--config", "spanlife.toml")
    assert (done.returncode, message in done.stderr) == (2, True)
