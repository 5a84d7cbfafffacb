"""Sphinx's settings, and the few hooks that let it read pages and docstrings that were written for GitHub."""

import inspect
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from docutils import nodes  # type: ignore[import-untyped]  # mypy 1 insists on its stubs
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from sphinx import addnodes

project = html_title = "mixlib"
release = metadata.version("mixlib")
root_doc = "README"
exclude_patterns = ["originals"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.linkcode", "sphinx.ext.napoleon"]
smartquotes_action = "D"  # dashes only: a quoted "cv" is code

myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 4
myst_update_mathjax = False  # it knows only later versions
nb_execution_mode = "off"
nb_ipywidgets_js: dict[str, Any] = {}  # widgets need a kernel, and their scripts need the network
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]
nb_render_markdown_format = "myst"

default_role = "literal"
autodoc_default_options = {"members": True, "inherited-members": True, "special-members": "__call__"}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
maximum_signature_line_length = 80
toc_object_entries_show_parents = "hide"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = napoleon_use_rtype = False  # keeps names that share a description together

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = html_use_index = False
html_show_search_summary = False  # a page that is opened as a file may not fetch another
mathjax_path = "mathjax/MathJax.js?config=TeX-AMS-MML_HTMLorMML-full"
mathjax2_config = {
    "tex2jax": {"ignoreClass": "page", "processClass": "math"},
    "HTML-CSS": {
        "availableFonts": [],
        "imageFont": None,
        "preferredFont": None,
        "webFont": "STIX-Web",
        "scale": 90,
        "linebreaks": {"automatic": True},
    },
    "fast-preview": {"disabled": True},
    "messageStyle": "none",
    "showMathMenu": False,
}

# Code and emphasis, which are meant; or else a character that only looks like markup.
MARKUP = re.compile(r"(`[^`]*`|\B\*\w[\w -]*\b\*\B)|([|*]|_\b)")
_linked_sources: set[str] = set()


def _source_link(page: str, file: str, line: int | str | None) -> str:
    """The link from a page to a source file's own page, which will then be written."""
    _linked_sources.add(file)
    return "../" * page.count("/") + f"{file}.html" + (f"#line-{line}" if line else "")


def linkcode_resolve(domain: str, info: dict[str, str]) -> str | None:
    value = inspect.unwrap(resolve_name(f"{info['module']}:{info['fullname']}"))
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        return None
    file = value.__module__.replace(".", "/") + ".py"
    return _source_link("api/", file, inspect.getsourcelines(value)[1])


def _source_pages(app: Any) -> Iterator[tuple[str, dict[str, str], str]]:
    for file in sorted(_linked_sources):
        text = Path(app.srcdir, file).read_text(encoding="utf-8")
        code = highlight(text, PythonLexer(), HtmlFormatter(linespans="line"))
        yield file, {"title": file, "body": f"<h1>{file}</h1>{code}"}, "page.html"


def _adapt_links(app: Any, page: Any) -> None:
    for link in list(page.findall(addnodes.download_reference)):
        if link["reftarget"].endswith(".py"):  # to be read, and not downloaded
            uri = _source_link(app.env.docname, app.env.relfn2path(link["reftarget"])[0], None)
            link.replace_self(nodes.reference("", "", nodes.inline("", "", *link[0].children), refuri=uri))
    for link in page.findall(addnodes.pending_xref):
        if link.get("reftargetid"):  # Jupyter's anchors keep a heading's capitals
            link["reftargetid"] = link["reftargetid"].lower()
    for image in page.findall(nodes.image):
        image["width"] = "100%"  # Sphinx links an image that has a width to its full size


def _as_plain_text(app: Any, what: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """Docstrings are written for help(): an indented paragraph is an equation, and a stray | * _ is text."""
    paragraphs = []
    for text in re.split(r"\n\n+", "\n".join(lines)):
        if text.startswith(" "):
            paragraphs.append(f".. code-block:: text\n\n{text}")
        else:
            prose, prompt, example = text.partition(">>>")
            prose = MARKUP.sub(lambda match: match[1] or f"\\{match[2]}", prose)
            paragraphs.append(prose + prompt + example)
    lines[:] = "\n\n".join(paragraphs).split("\n")


def _skip_foreign(app: Any, what: str, name: str, value: Any, skip: bool, options: Any) -> bool:
    """Leave out the members that scikit-learn and Python supply."""
    return skip or not str(getattr(getattr(value, "fget", value), "__module__", "")).startswith("mixlib")


def setup(app: Any) -> None:
    early = 100  # before napoleon reads a docstring, and before Sphinx collects downloads
    app.connect("autodoc-process-docstring", _as_plain_text, early)
    app.connect("autodoc-skip-member", _skip_foreign)
    app.connect("doctree-read", _adapt_links, early)
    app.connect("html-collect-pages", _source_pages)
