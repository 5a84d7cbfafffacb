"""`mixlib site`: the executed notebooks as linked pages that need no network, equations included."""

import re
import shutil
from importlib.resources import files
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter
from pygments.formatters import HtmlFormatter

from mixlib.workbook.running.run import notebooks

MATHJAX = "MathJax.js", "LICENSE", "config/*", "extensions/**/*", "fonts/**/*", "jax/**/*"


def render_site(folder: Path) -> Path:
    """Write a page for each notebook into `folder`, and return the first page's path."""
    books = {path.name: nbformat.read(path, as_version=4) for path in notebooks().values()}
    pages = {path.name: f"{name}.html" for name, path in notebooks().items()}
    menu = {
        pages[file]: name.replace("-", " ").capitalize()
        for name, file in zip(notebooks(), books, strict=True)
    }
    template = Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8")
    exporter = HTMLExporter(
        template_name="classic", raw_template=template, exclude_input_prompt=True, exclude_output_prompt=True
    )

    def relink(link: re.Match[str]) -> str:
        """Point links to notebooks at their pages. The repository's other files aren't in the site."""
        target, fragment, text = link.groups("")
        page = pages.get(Path(target).name)
        return f'<a href="{page}{fragment}">{text}</a>' if page else text

    folder.mkdir(parents=True, exist_ok=True)
    for file, book in books.items():
        resources = {
            "menu": menu,
            "page": pages[file],
            "code_css": HtmlFormatter().get_style_defs(".highlight"),
        }
        html, _ = exporter.from_notebook_node(book, resources)
        html = re.sub(r'<a href="([^"#:]+)(#[^"]*)?">(.*?)</a>', relink, html, flags=re.DOTALL)
        (folder / pages[file]).write_text(html, encoding="utf-8")

    static = Path(str(files("jupyter_server_mathjax"))) / "static"
    for path in (path for pattern in MATHJAX for path in static.glob(pattern) if path.is_file()):
        copy = folder / "mathjax" / path.relative_to(static)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return folder / next(iter(menu))
