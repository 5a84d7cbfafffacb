"""`mixlib site` and `mixlib copy`, on the real project. tests/browser.py looks at the site in a browser."""

import re
from pathlib import Path

import nbformat
import pytest

import mixlib
from mixlib.workbook import cli
from mixlib.workbook.running.project import copy_notebooks, linked_files
from mixlib.workbook.running.run import notebooks
from mixlib.workbook.running.site import build


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build.render_site(tmp_path_factory.mktemp("site") / "dépôt à moi").parent


def links(page):
    """The text of each link on a page, with the file and the anchor that it leads to."""
    link = r'<a [^>]*href="([^"#:]+)(?:#([^"]*))?"[^>]*>(.*?)</a>'
    found = re.findall(link, page.read_text("utf-8"), re.DOTALL)
    return [(re.sub("<.*?>", "", text), page.parent / file, anchor) for file, anchor, text in found]


def test_the_first_page_leads_to_the_manual_the_notebooks_and_the_api(site):
    pages = [name for name in linked_files() if re.fullmatch(r"docs/.*\.md", name)]
    pages += [f"notebooks/{path.name}" for path in notebooks().values()]
    pages += [f"api/mixlib.{name}.rst" for name in mixlib.__all__ if callable(getattr(mixlib, name))]
    reached = {file for _, file, _ in links(site / "index.html")}
    assert {(site / name).with_suffix(".html") for name in pages} <= reached


def test_the_api_has_the_equations_and_leads_to_the_source(site):
    page = site / "api" / "mixlib.MMP.html"
    assert re.search(r"<pre>.*\(eq\. 5\)", re.sub("</?span.*?>", "", page.read_text("utf-8")))
    file, anchor = next((file, anchor) for text, file, anchor in links(page) if text == "[source]")
    source = re.sub("<.*?>", "", file.read_text("utf-8").split(f'id="{anchor}">')[1].split("</pre>")[0])
    assert "class MMP" in "".join(source.splitlines()[:2])


def test_every_notebook_and_table_can_be_downloaded_as_it_is(site):
    offered = {file.read_bytes() for _, file, _ in links(site / "figures" / "index.html")}
    tables = [path for name, path in linked_files().items() if re.fullmatch(r"figures/.*\.csv", name)]
    assert tables and [p for p in [*notebooks().values(), *tables] if p.read_bytes() not in offered] == []


def test_a_dead_link_fails_the_build_and_writes_nothing(tmp_path, monkeypatch):
    sources = {"README.md": b"# Title\n\n[A page](gone.md), and [a section](README.md#lost).\n"}
    monkeypatch.setattr(build, "site_sources", lambda: sources)
    with pytest.raises(ValueError, match=r"(?s)README.md:3.*gone.md.*lost"):
        build.render_site(tmp_path / "site")
    assert not (tmp_path / "site").exists()


def test_links_in_html_outputs_are_checked_too(tmp_path):
    (tmp_path / "a b.html").write_text(
        '<a href="a%20b.html#x"></a><a href="https://example.org"></a><a class="c" href="gone.csv"></a>'
        '<script src="https://example.org/a.js"></script>'
    )
    assert build.dead_links(tmp_path) == [
        "a b.html: gone.csv leads nowhere",
        "a b.html: https://example.org/a.js needs the network",
    ]


def test_without_the_extra_the_command_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(build, "find_spec", lambda name: name != "furo")
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit, match=r"needs furo.*\[site\]"):
        cli.main(["site"])


def test_links_work_in_a_copy(tmp_path):
    copy_notebooks(tmp_path)
    texts = {path: path.read_text("utf-8") for path in tmp_path.rglob("*.md")}
    for path in tmp_path.glob("*.ipynb"):
        cells = nbformat.read(path, 4).cells
        texts[path] = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    link = re.compile(r"\]\((?!https?:)([\w./-]+\.\w+)[#)]")
    targets = [path.parent / target for path, text in texts.items() for target in link.findall(text)]
    assert {".md", ".ipynb", ".png"} <= {target.suffix for target in targets}
    assert [target for target in targets if not target.is_file()] == []
    assert not Path(tmp_path, "mixlib").exists()  # a notebook would import it


def test_copy_never_overwrites_an_edited_notebook(tmp_path):
    (tmp_path / "02-jrad.ipynb").write_text("edited")
    with pytest.raises(ValueError, match="exists already"):
        copy_notebooks(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("02-jrad.ipynb", "edited")]
