"""Run Sphinx over the site's sources. A warning or a dead link fails the build."""

import html
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mixlib.datasets import ROOT
from mixlib.workbook.running.project import write_files
from mixlib.workbook.running.site.pages import site_sources

NEEDED = "sphinx", "myst_nb", "furo", "jupyter_server_mathjax"
MATHJAX = [  # what it takes to draw TeX in HTML
    *("MathJax.js", "LICENSE", "config/TeX*", "extensions/*.js", "extensions/TeX/*.js", "fonts/**/*.woff"),
    *("jax/element/**/*.js", "jax/input/**/*.js", "jax/output/HTML-CSS/**/*.js"),
]
LINK = re.compile(r'<(\w+)\b[^<>]*?\s(?:href|src)="([^"]*)"')


def render_site(folder: Path) -> Path:
    """Write the site into `folder`, and return its first page's path. A failed build writes nothing."""
    if missing := [name for name in NEEDED if not find_spec(name)]:
        raise ValueError(
            f"The site needs {', '.join(missing)}. Install mixlib again with its extra named site: "
            'in a clone, pip install ".[site]".'
        )
    with tempfile.TemporaryDirectory(prefix="mixlib-") as temporary:
        work = Path(temporary).resolve()
        sources, built = work / "sources", work / "site"
        write_files(sources, site_sources())
        write_files(built, _mathjax())
        sphinx = [sys.executable, "-P", "-m", "sphinx", "--quiet", "--fail-on-warning", "--no-color"]
        folders = ["--conf-dir", ROOT / "docs", "--doctree-dir", work / "doctrees", sources, built]
        run = subprocess.run([*sphinx, *map(str, folders)], capture_output=True, text=True, errors="replace")
        faults = run.stderr.replace(str(sources), ".") if run.returncode else "\n".join(dead_links(built))
        if run.returncode or faults:
            raise ValueError(f"The site was not built.\n{faults}")
        shutil.copyfile(built / "README.html", built / "index.html")
        shutil.copytree(built, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return folder / "index.html"


def dead_links(site: Path) -> list[str]:
    """Links to files that are missing, and whatever a page would fetch from the network.

    Sphinx checks the links that are written in Markdown. This also covers those in HTML outputs.
    """
    faults = []
    for page in sorted(site.rglob("*.html")):
        for tag, link in sorted(set(LINK.findall(page.read_text(encoding="utf-8")))):
            url = urlsplit(html.unescape(link))
            if url.netloc and tag != "a":
                faults.append(f"{page.relative_to(site)}: {link} needs the network")
            elif not (url.scheme or url.netloc or (page.parent / unquote(url.path)).exists()):
                faults.append(f"{page.relative_to(site)}: {link} leads nowhere")
    return faults


def _mathjax() -> dict[str, bytes]:
    static = Path(str(files("jupyter_server_mathjax"))) / "static"
    paths = [path for pattern in MATHJAX for path in static.glob(pattern)]
    return {f"_static/mathjax/{path.relative_to(static).as_posix()}": path.read_bytes() for path in paths}
