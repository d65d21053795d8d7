"""Every `python` and `sh` example of the manual runs as written, page by page."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import nullcline as nc
from nullcline.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.M | re.S)


def command(line):
    name, *words = shlex.split(line, comments=True)
    assert name == "nullcline" and not app(words, standalone_mode=False)


@pytest.mark.filterwarnings("ignore:outside-data")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.stem
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "build")
    monkeypatch.setattr(sys, "argv", ["generate.py", "build"])
    runpy.run_path(ROOT / "examples/generate.py", run_name="__main__")
    matplotlib.use("agg")
    parts = [
        text
        if kind == "python"
        else "".join(f"command({line!r})\n" for line in text.replace("\\\n", "").splitlines())
        for kind, text in BLOCK.findall(page.read_text("utf-8"))
    ]
    (tmp_path / "page.py").write_text("".join(parts), "utf-8")
    found = runpy.run_path("page.py", {"command": command})
    pyplot.close("all")
    verdicts = [each.verdict for each in found.values() if isinstance(each, nc.Fit)]
    assert "poor" not in verdicts and capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
