import json
from pathlib import Path

from spanlife.collector.otlp import from_protobuf
from tests.support.driving import verdicts

RECORDINGS = Path(__file__).parents[1] / "recordings"
EXPECTED = json.loads((RECORDINGS / "expected.json").read_text())
ONE_PER_DIALECT = [
    "pydantic-ai",
    "pydantic-ai-mcp",
    "langgraph-openinference",
    "langgraph-openllmetry",
    "strands",
    "vercel-ai-6",
    "google-adk-schema1",
    "openai-v2-content-logs",
]


def requests(name):
    """Each body as it was sent, with its signal and content type."""
    for file in sorted((RECORDINGS / name).glob("0*")):
        _, signal, encoding = file.name.split(".")
        yield file.read_bytes(), signal, {"Content-Type": f"application/{'x-protobuf' if encoding == 'pb' else 'json'}"}


def decoded(name):
    return [item for body, signal, _ in requests(name) for item in from_protobuf.decode(signal, body)]


def assert_expected(name, report):
    expected, found = EXPECTED[name], verdicts(report)
    assert (report["runs"]["total"], report["tool_calls"]) == (expected["runs"], expected["tool_calls"])
    assert {rule: found[rule] for rule, allowed in expected["rules"].items() if found[rule] not in allowed} == {}
