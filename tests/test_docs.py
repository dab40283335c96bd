"""The manual's examples work, and its reference tables are complete."""

import re
from pathlib import Path

import pytest

from spanlife.collector.formats.fields import ALIASES
from spanlife.model.report import HalfLife, Report
from spanlife.pipeline import config, rulebook
from tests.support.driving import PROJECT, audited

PAGES = [PROJECT / "README.md", PROJECT / "SPEC.md", *sorted((PROJECT / "docs").glob("*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def test_rules_files_load_and_the_sample_log_is_read():
    Path("log.jsonl").write_text(blocks("json")[0])
    for block in (block for block in blocks("python") if "RULES" in block):
        Path("rules.py").write_text(block)
        report, _ = audited("log.jsonl", rules=rulebook.in_force(Path("rules.py")))
        assert (report["tool_calls"], report["input"]["skipped"]) == (1, 0)
        assert len(report["rules"]) > 2


@pytest.mark.parametrize("block", [block for block in blocks("python") if "assert" in block])
def test_python_examples_hold(block):
    exec(block, {})


@pytest.mark.parametrize("text", [*blocks("toml"), (PROJECT / "examples" / "spanlife.toml").read_text()])
def test_configurations_load(text):
    Path("spanlife.toml").write_text(text)
    assert config.load(Path("spanlife.toml")) != config.load()


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("docs/configuration.md", config.Config.__struct_fields__),
        ("docs/inputs.md", [name for field, aliases in ALIASES.items() for name in (field, *aliases)]),
        ("SPEC.md", Report.__struct_fields__ + HalfLife.__struct_fields__),
    ],
)
def test_every_name_is_documented(page, names):
    text = (PROJECT / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
