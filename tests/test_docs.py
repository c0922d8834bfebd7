"""The manual's code runs."""

import inspect
import re
import runpy
from pathlib import Path

import pytest
from small_fits import grouped

import robbins as rb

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


def public_names(owner):
    if inspect.ismodule(owner):
        return getattr(owner, "__all__", [])
    fields = [name for kind in owner.__mro__ for name in inspect.get_annotations(kind)]
    return [name for name in {*dir(owner), *fields} if not name.startswith("_")]


@pytest.mark.parametrize(
    "owner",
    [rb, rb.plot, rb.priors, rb.shrink, rb.Model, rb.EbFit, rb.FbFit, rb.ViFit, rb.Batch],
    ids=lambda owner: owner.__name__,
)
def test_the_reference_lists_every_public_name(owner):
    code = " ".join(re.findall("`(.*?)`", (ROOT / "docs" / "api.md").read_text()))
    assert set(public_names(owner)) - set(re.findall(r"\w+", code)) == set()


@pytest.mark.filterwarnings("ignore::robbins.BoundaryWarning")
def test_the_translations_are_models_that_fit():
    frame = grouped().assign(h=lambda frame: frame.index % 7, n=lambda frame: frame.trials)
    calls = re.findall(
        r"\| `(rb\.Model.*?)` \|$", (ROOT / "docs" / "translations.md").read_text(), re.M
    )
    assert len(calls) > 10
    for call in calls:
        assert rb.fit_eb(
            eval(call.replace("\\|", "|"), {"rb": rb, "d": frame})
        ).diagnostics.converged


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_demo_prints_both_fits_and_their_comparison(capsys):
    runpy.run_path(ROOT / "examples" / "eight_schools.py")
    assert re.search("Empirical Bayes.*Full Bayes.*Verdict", capsys.readouterr().out, re.DOTALL)
