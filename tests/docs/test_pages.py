"""The README and the pages under docs/: their Python runs, and their links lead somewhere."""

import re
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from launch import run

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(
    r"^(?P<indent> *)(?P<ticks>`{3,})(?P<language>\w*).*\n(?P<code>(?:.*\n)*?) *(?P=ticks)$", re.M
)
LINK = re.compile(r"\]\(<?([^)\s>]+)|^\[[^\]]+\]: +(\S+)|\b(?:src|href)=\"([^\"]+)\"", re.M)


def python_of(text):
    """A page's `python` blocks as one script, in which each line keeps its number."""
    script = ""
    for block in FENCE.finditer(text):
        if block["language"] == "python":
            script += "\n" * (text.count("\n", 0, block.start("code")) - script.count("\n"))
            script += re.sub(f"^{block['indent']}", "", block["code"], flags=re.M)
    return script


def anchors_of(text):
    """What GitHub makes of the headings."""
    headings = re.findall(r"^#+ +(.+)", FENCE.sub("", text), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text("utf-8")))
    for link in map("".join, LINK.findall(prose)):
        parts = urlsplit(link)
        target = page.parent / unquote(parts.path) if parts.path else page
        if parts.scheme:
            continue
        if not target.exists() or (
            parts.fragment
            and target.suffix == ".md"
            and parts.fragment not in anchors_of(target.read_text("utf-8"))
        ):
            yield link


@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_of(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_python_blocks_run_in_order_in_an_empty_folder(page, tmp_path):
    script, folder = tmp_path / f"{page.stem}_md.py", tmp_path / "empty"
    script.write_text(python_of(page.read_text("utf-8")), "utf-8")
    folder.mkdir()
    run(sys.executable, script, cwd=folder, env={"MPLBACKEND": "Agg"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert not list(broken_links(page))


def test_the_checks_see_what_they_should(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`, too\n```python\na = 1\n```\n```py\nf[0](x)\n```\n- item\n  ```python\n  b = 2\n  ```\n"
        "[a](page.md#a-title-too) [b](#gone) ![c](gone.png) [d](https://example.org) `e[0](x)`\n"
    )
    assert python_of(page.read_text()) == "\n\na = 1\n" + "\n" * 6 + "b = 2\n"
    assert list(broken_links(page)) == ["#gone", "gone.png"]
