"""What `mixlib reproduce` tells the notebook that it runs, and where results are found."""

import json
import os
import platform
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mixlib.datasets import ROOT

REFERENCE = ROOT / "figures"
STORED = "stored"  # the folder, within a set of results, of the tables that are costly to compute
VARIABLE = "MIXLIB_RUN"


class NotebookError(Exception):
    """A notebook stopped before its end."""


@dataclass(frozen=True)
class NotebookRun:
    notebook: str
    parameters: dict[str, Any]
    staging: str  # results gather here, and move to `out` once every notebook has succeeded
    out: str

    def environment(self) -> dict[str, str]:
        return {**os.environ, VARIABLE: json.dumps(asdict(self))}


def current_run() -> NotebookRun | None:
    """None in JupyterLab and under nbval, where notebooks only display their results."""
    return NotebookRun(**json.loads(os.environ[VARIABLE])) if VARIABLE in os.environ else None


def write(name: str, content: bytes, folder: str | None = None) -> None:
    """Add a file to the current run's results, by default in the notebook's own folder."""
    if run := current_run():
        path = Path(run.staging, folder or run.notebook, name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)


def sources() -> list[Path]:
    """The sets of results that a notebook may read, freshest first."""
    run = current_run()
    return [Path(run.staging), Path(run.out), REFERENCE] if run else [REFERENCE]


def notebooks() -> dict[str, Path]:
    """The notebooks in reading order, by name: 01-chen.ipynb is `chen`."""
    return {path.stem[3:]: path for path in sorted((ROOT / "notebooks").glob("[0-9][0-9]-*.ipynb"))}


def versions() -> dict[str, str]:
    packages = "mixlib", "numba", "numpy", "scipy", "scikit-learn", "pandas", "matplotlib"
    return {"python": platform.python_version()} | {name: version(name) for name in packages}
