"""The examples, and the code in the README and the manual, run as written."""

import re
import runpy
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from helpers import ROOT

EXPECTED = {
    "anomalies": r"\[2.0, 54\]: \d\d.\d% [^:]*\n\[2.0, 85\]: 0.0% .*an anomaly",
    "em_story": r"-2\d\d.\d after 50 steps",
    "junk_rows": r"EM: .* truth [1-9].*\nEM with noise: .* truth 0.00.*\nMoments: .* truth 0.00.*\nOutliers: 10%",
    "penguins": r"3 components",
    "regression": r"After 4.5 minutes, expect to wait 81 ",
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    yield
    plt.close("all")


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_example(script, capsys):
    runpy.run_path(script)
    assert re.search(EXPECTED[script.stem], capsys.readouterr().out)


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if "```python\n" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_manual_page(page):
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(code, names)
    assert any(type(value).__module__.startswith("gaussmix") for value in names.values())


@pytest.mark.parametrize("page", ["command-line", "many-fits", "reporting"])
def test_manual_commands(cli, page):
    (code,) = re.findall(r"```sh\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.DOTALL)
    (first,) = re.findall(r"bin/(gaussmix fit .*)", (ROOT / "README.md").read_text("utf-8"))
    for line in [first, *code.splitlines()]:
        assert cli(*line.split()[1:])[0] == 0
        assert Path(line.split()[-1]).stat().st_size > (300 if line.endswith("fits.csv") else 1000)
