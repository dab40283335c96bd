import json
from pathlib import Path

import pytest

from tests.support import recordings
from tests.support.driving import audited
from tests.support.exports import EXPORTS, STEPS


def only_run(name):
    Path("export.jsonl").write_text("\n".join(map(json.dumps, EXPORTS[name])))
    report, (run,) = audited("export.jsonl")
    assert (report["input"]["skipped"], run.complete) == (0, True)
    return run


@pytest.mark.parametrize("name", EXPORTS)
def test_every_format_gives_the_same_steps(name):
    first, second, third = steps = only_run(name).content.steps
    assert [(step.tool, step.args, step.result, step.error) for step in steps] == STEPS
    assert (first.ended_before(second), second.ended_before(third)) == (True, False)


def test_prompts_annotations_and_rewards_are_kept():
    assert [(line.role, line.text) for line in only_run("Anthropic").content.transcript] == [
        ("system", "Be careful."),
        ("user", "Handle the claims."),
    ]
    assert only_run("halftrace").content.transcript[0].metadata["state_amnesia"]["fact"] == "blue"
    assert only_run("tau2").outcome is True


@pytest.mark.parametrize("frame", [lambda body: body, lambda body: len(body).to_bytes(4) + body])
def test_protobuf_bodies_end_to_end_or_after_their_lengths(frame):
    whole = b"".join(frame(body) for body, *_ in recordings.requests("openai-v2-content-logs"))
    Path("otlp.binpb").write_bytes(whole)
    recordings.assert_expected("openai-v2-content-logs", audited("otlp.binpb")[0])
    Path("otlp.binpb").write_bytes(whole[:-10])
    assert "cut short" in audited("otlp.binpb")[0]["input"]["problems"][0]["cause"]


def test_a_speaker_by_another_name_keeps_its_calls_and_any_other_is_reported():
    call = {"id": "1", "function": {"name": "get_claim", "arguments": "{}"}}
    said = [
        {"role": "user", "content": "Go."},
        {"role": "bot", "tool_calls": [call]},
        {"role": "boss", "content": "No."},
    ]
    Path("log.jsonl").write_text(json.dumps({"messages": said}))
    report, _ = audited("log.jsonl")
    assert report["tool_calls"] == 1
    assert [each["cause"] for each in report["input"]["problems"]] == [
        "message 3: the role 'boss' is not system, user, assistant or tool"
    ]
