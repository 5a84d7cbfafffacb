"""The site's sources: the project's own files, with menus, lists of downloads and the API's pages added."""

import inspect
from collections.abc import Iterable
from importlib import import_module
from pathlib import PurePosixPath

import nbformat

from mixlib.workbook.running.project import linked_files
from mixlib.workbook.running.run import notebooks

PUBLIC = "mixlib", "mixlib.density", "mixlib.classify", "mixlib.decide", "mixlib.workbook"
UNLISTED = "---\norphan: true\n---\n"  # reached by links, and not from the menu


def site_sources() -> dict[str, bytes]:
    """The contents of each source file, by its path."""
    files = {name: path.read_bytes() for name, path in linked_files().items()}
    pages = _api() | _results(files) | _notebooks()
    readme = files["README.md"].decode()
    # The manual has the order of the README's closing table, and any page that it lacks comes last.
    manual = [name for name in files if name.startswith("docs/") and name.endswith(".md")]
    manual.sort(key=lambda name: readme.rfind(name) % len(readme))
    menus = {
        "Manual": manual,
        "Notebooks": [f"notebooks/{path.name}" for path in notebooks().values()],
        "Reference": ["api/index.md", "figures/index.md", "data/README.md", "CHANGELOG.md"],
    }
    pages["README.md"] = readme + "".join(
        _menu(names, ":hidden:", f":caption: {caption}") for caption, names in menus.items()
    )
    return files | {name: text.encode() for name, text in pages.items()}


def _menu(names: Iterable[str], *options: str) -> str:
    return "\n".join(["", "```{toctree}", *options, "", *names, "```", ""])


def _api() -> dict[str, str]:
    """A page for each public name, under the first of the PUBLIC modules that offers it."""
    pages, index = {}, "# Classes and functions\n\nEach page is a docstring, with a link to its source.\n"
    seen = []
    for module in map(import_module, PUBLIC):
        entries, rows = [], ""
        for name in sorted(module.__all__, key=str.lower):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if callable(value) and value not in seen:
                seen.append(value)
                kind = "class" if inspect.isclass(value) else "function"
                pages[f"api/{path}.rst"] = f"{name}\n{'=' * len(name)}\n\n.. auto{kind}:: {path}\n"
                summary = (inspect.getdoc(value) or "").partition("\n")[0].replace("|", r"\|")
                rows += f"| [`{name}`]({path}.rst) | {summary} |\n"
                entries.append(path)
        if entries:
            index += f"\n## `{module.__name__}`\n\n| Name | Summary |\n| --- | --- |\n{rows}"
            index += _menu(entries, ":hidden:")
    return pages | {"api/index.md": index}


def _results(files: dict[str, bytes]) -> dict[str, str]:
    """A page for each table, and one that lists every notebook's files for download."""
    pages = {}
    index = "# Downloads\n\nThese are the results of a run with the default parameters.\n"
    results = [PurePosixPath(name) for name in files if name.startswith("figures/")]
    for notebook, book in notebooks().items():
        index += f"\n## {notebook}\n\n- {{download}}`The notebook <../originals/{book.name}>`\n"
        own = [path for path in results if path.parent.name == notebook]
        for stem in sorted({path.stem for path in own}):
            links = [
                f"[{'view' if path.suffix == '.md' else path.suffix[1:].upper()}](/{path})"
                for path in own
                if path.stem == stem
            ]
            index += f"- {stem}: {', '.join(links)}\n"
    for table in (path for path in results if path.suffix == ".md"):
        title = f"# {table.parent.name}: {table.stem}\n\n"
        download = f"[Download as CSV]({table.stem}.csv)\n\n" if table.with_suffix(".csv") in results else ""
        pages[str(table)] = UNLISTED + title + download + files[str(table)].decode()
    index += "\n## All notebooks\n\n- [The scoreboard](scoreboard.csv)\n- [The manifest](manifest.json)\n"
    return pages | {"figures/index.md": index}


def _notebooks() -> dict[str, str]:
    """Each notebook with a line of downloads under its title, and as it was, to download."""
    pages = {}
    for name, path in notebooks().items():
        book = nbformat.read(path, as_version=4)
        title, _, rest = book.cells[0].source.partition("\n")
        downloads = (
            f"{{download}}`Download this notebook <../originals/{path.name}>`, "
            f"or [its tables and figures](../figures/index.md#{name})."
        )
        book.cells[0].source = f"{title}\n\n{downloads}\n\n{rest}"
        pages[f"notebooks/{path.name}"] = nbformat.writes(book)
        pages[f"originals/{path.name}"] = path.read_text(encoding="utf-8")
    return pages
