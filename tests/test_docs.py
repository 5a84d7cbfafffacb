"""The examples in the README and the docs run, and their links lead somewhere."""

import inspect
import re

import nbformat
import pytest

import mixlib
from mixlib.datasets import ROOT
from mixlib.workbook.running.execute import defaults
from mixlib.workbook.running.run import notebooks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for example in EXAMPLE.findall(page.read_text("utf-8")):
        exec(example, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", notebooks())
def test_every_parameter_is_documented(name):
    page = (ROOT / "docs" / "notebooks.md").read_text("utf-8")
    section = page.split(f"## `{name}`")[1].split("\n## ")[0] + page.split("\n## ")[0]
    assert [p for p in defaults(nbformat.read(notebooks()[name], 4)) if f"`{p}`" not in section] == []


def test_the_page_of_equations_names_what_its_files_define():
    links = re.findall(r"\[`(\w+)`\]\(\.\./(\S+?\.py)\)", (ROOT / "docs" / "equations.md").read_text("utf-8"))
    assert len(links) > 20
    for name, path in links:
        assert re.search(rf"(def|class) {name}\b", (ROOT / path).read_text("utf-8")), name


@pytest.mark.parametrize("name", mixlib.__all__)
def test_every_public_name_has_an_example_and_documents_its_parameters(name):
    public = getattr(mixlib, name)
    assert ">>> " in public.__doc__ and f"`{name}`" in (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [p for p in inspect.signature(public).parameters if p not in public.__doc__] == []
