"""The manual's code runs."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CODE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE.search(page.read_text())], ids=lambda page: page.name
)
def test_page(page):
    names = {}
    exec("\n".join(CODE.findall(page.read_text())), names)
    assert "rb" in names


def test_the_demo_prints_both_fits_and_their_comparison(capsys):
    runpy.run_path(ROOT / "examples" / "eight_schools.py")
    assert re.search("Empirical Bayes.*Full Bayes.*Verdict", capsys.readouterr().out, re.DOTALL)
