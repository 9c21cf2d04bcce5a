"""The manual stays true: its links lead somewhere, its commands are valid, its snippets run."""

import re
import shlex

import pytest

from jaxdgp.cli.main import main
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
by_name = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@by_name
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


# The tests of that page write its files first, and then run its commands.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.name != "extending.md"], ids=lambda p: p.name
)
def test_commands_name_real_flags_configs_and_keys(page):
    for line in "".join(blocks(page, "bash")).replace("\\\n", " ").splitlines():
        words = shlex.split(line.removesuffix("&"), comments=True)
        if words[:1] == ["jaxdgp"] and words[1] in ("train", "study"):
            assert main([*words[1:], "--print-config"]) == 0, line


@pytest.mark.parametrize("name", ["methods.md", "reference.md"])
def test_snippets_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (snippet,) = blocks(ROOT / "docs" / name, "python")
    exec(snippet, {})
