"""Runs the Python blocks of the README and the manual: a page's blocks in order, in one namespace."""

import re
import sys
import textwrap
import types
from pathlib import Path

import pytest

import maskwright as mw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^( *)(`{3,})([^\n]*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)


def python_blocks(page: Path) -> list[str]:
    """Each is padded with empty lines, so that a traceback gives the line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(4)) + textwrap.dedent(block[4])
        for block in FENCE.finditer(text)
        if block[3].split()[:1] in (["python"], ["py"]) and 'title="fragment"' not in block[3]
    ]


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_page_runs(page: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    # A real module, because dataclasses and Pydantic look a class's module up by name.
    module = types.ModuleType("documentation_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    for block in python_blocks(page):
        if page.name == "README.md":  # Each of its examples is pasted alone.
            for name in [name for name in vars(module) if not name.startswith("__")]:
                delattr(module, name)
        exec(compile(block, str(page), "exec"), vars(module))


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page: Path) -> None:
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_reference_names_all_that_is_public() -> None:
    code = " ".join(re.findall(r"`([^`\n]*)`", prose(ROOT / "docs" / "api.md")))
    classes = [mw.Vocabulary, mw.Grammar, mw.Masker, mw.CompiledGrammar, mw.Matcher, mw.ChatStream]
    names = {*mw.__all__, *mw.tools.__all__, *(name for each in classes for name in dir(each))}
    assert {name for name in names if name[0] != "_"} - set(re.findall(r"\w+", code)) == set()
