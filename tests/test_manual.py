"""The README's and the manual's code runs as it is written."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/tutorial.md",
        "docs/python.md",
        "docs/research.md",
        "docs/trees.md",
        "docs/changes.md",
        "docs/shipping.md",
    ],
)
def test_code_blocks_run(page, tmp_path, monkeypatch, catvec):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    text, names, ran = (ROOT / page).read_text(encoding="utf-8"), {}, 0
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
            ran += 1
        # Installing and running the tests is what has brought us here.
        for command in re.findall(r"\bcatvec [^&\n]+", code) if language == "sh" else ():
            if page == "README.md":
                result = subprocess.run(command, shell=True, capture_output=True, text=True)
                assert result.returncode == 0, result.stderr
            else:  # which spares starting JAX for each
                catvec(*shlex.split(command)[1:])
            ran += 1
    assert ran >= 3


def test_links_between_pages_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text(encoding="utf-8"))
    ]
    assert len(links) > 20
    assert [link for link in links if not link.exists()] == []


def test_links_to_sections_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text("utf-8")):
            text = (page.parent / file if file else page).read_text("utf-8").lower()
            headings = re.findall("^#+ (.*)", text, re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}, page
