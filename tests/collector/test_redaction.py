import json
from pathlib import Path

import pytest

from spanlife.collector.redaction import Redactor
from spanlife.rules import at_most_once, covers, never, requires
from tests.support.driving import audited, verdicts

BODY = "Zq7Lm2Xw9Rt4Yb6Nc8Vd1Kf3Hg5Js0PaQe2Ui"
"""Keys are put together from parts, so that no scanner takes this file for a leak."""


def scrubbed(value, key=b"key", **options):
    return json.loads(Redactor(key, **options).scrub(json.dumps(value).encode()))


@pytest.mark.parametrize(
    "value",
    [
        *(
            f"use {prefix}{BODY} here"
            for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "xoxb-", "AIza", "hf_")
        ),
        f"line\nsk-{BODY}",
        f"eyJ{BODY}.{BODY}.{BODY}",
        f"curl -H 'Authorization: Bearer {BODY}'",
        f"postgres://admin:{BODY}@db/claims",
        f"export OPENAI_API_KEY={BODY}",
        f"https://example.com/?apiKey={BODY}&page=2",
        f'{{"password": "{BODY}',
        "-----BEGIN RSA " + f"PRIVATE KEY-----\n{BODY}\n-----END",
        {"headers": {"X-Api-Key": BODY}},
        {"db_password": [BODY]},
        {f"sk-{BODY}": 1},
    ],
)
def test_credentials_are_replaced_wherever_they_are(value):
    found = json.dumps(scrubbed(value))
    assert "redacted:" in found
    assert BODY[:12] not in found


@pytest.mark.parametrize(
    "value",
    [
        "task-0123456789abcdef0123",
        "npm_install_package_dependencies",
        "a basic understanding-of-the-problem",
        "https://example.com:8080/a@b",
        {"prior_authorization": "PA-1", "max_tokens": 5, "next_token": "abc", "secretary": "Ann", "password": None},
        {"password": "<elided>"},
    ],
)
def test_ordinary_values_are_left_alone(value):
    assert scrubbed(value) == value


def test_digests_are_keyed_and_equal_for_equal_values():
    one, other, text = scrubbed([{"pin": 1.0}, {"PIN": "1"}, "my pin: 1"], fields=["user.pin"])
    assert (
        one["pin"]
        == other["PIN"]
        == text.removeprefix("my pin: ")
        != scrubbed({"pin": 1}, b"other", fields=["pin"])["pin"]
    )


def test_rules_work_on_redacted_fields_whatever_each_tool_calls_them():
    calls = [
        {"tool": "list", "args": {}, "result": {"people": ["a@x.org", "b@x.org"]}},
        {"tool": "verify", "args": {"email": "a@x.org"}},
        *({"tool": "send", "args": {"to": to}} for to in ("a@x.org", "b@x.org", "b@x.org")),
    ]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, calls)))
    rules = [
        covers("list", "people", "send", "to", name="all"),
        requires("send", "verify", {"to": "email"}, name="verified"),
        at_most_once("send", "to", name="once"),
        never("send", when=lambda args: not args["to"].endswith("x.org"), name="internal"),
    ]
    report, (run,) = audited("log.jsonl", rules=rules, redact=["email"])
    assert [rule["violations"] for rule in report["rules"]] == [0, 2, 1, 0]
    assert verdicts(report)["internal"] == "unknown"
    assert "@x.org" not in repr(run) + repr(report)
