"""The project's files that a reader can reach by links, and `mixlib copy`, which writes them out."""

from pathlib import Path

from mixlib.datasets import ROOT
from mixlib.workbook.running.run import notebooks

PACKAGE = Path(__file__).resolve().parents[2]
# A wheel carries these too, so a link that works in a clone's site works in an installed package's.
PATTERNS = [
    *("README.md", "CHANGELOG.md", "CITATION.cff", "LICENSE", "docs/**/*.*"),
    *("data/*.*", "benchmarks/*.py", "benchmarks/results/*.csv"),
    *(f"figures/**/*.{suffix}" for suffix in ("csv", "html", "json", "md", "pdf", "png")),
]
# In a copy, all but the notebooks go here. Beside them, the source would be imported in place of mixlib.
BESIDE = "reference"


def linked_files() -> dict[str, Path]:
    """The pages, results and source files, each by its path in a clone. The notebooks are not among them."""
    files = {path.relative_to(ROOT): path for pattern in PATTERNS for path in ROOT.glob(pattern)}
    files |= {path.relative_to(PACKAGE.parent): path for path in PACKAGE.rglob("*.py")}
    return {
        name.as_posix(): path
        for name, path in sorted(files.items())
        if not any(part.startswith(".") or part == "_bundled" for part in name.parts)
    }


def write_files(folder: Path, contents: dict[str, bytes]) -> None:
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def copy_notebooks(folder: Path) -> None:
    """Write the notebooks into `folder`, and what they link to under it. Nothing is overwritten."""
    contents = {
        path.name: path.read_bytes().replace(b"](../", f"]({BESIDE}/".encode())
        for path in notebooks().values()
    }
    for name, path in linked_files().items():
        content = path.read_bytes()
        if path.suffix == ".md":
            up = "../" * name.count("/")
            content = content.replace(f"]({up}notebooks/".encode(), f"]({up}../".encode())
        contents[f"{BESIDE}/{name}"] = content
    for name in contents:
        if (folder / name).exists():
            raise ValueError(f"{folder / name} exists already. Nothing was copied: choose another folder.")
    write_files(folder, contents)
