"""`mixlib reproduce`: run notebooks, and replace their results only once all of them have succeeded."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import nbformat
from filelock import FileLock
from tqdm import tqdm

from mixlib.datasets import ROOT, verify_data
from mixlib.workbook.running.execute import Kernel, defaults, messages, parse_value
from mixlib.workbook.running.results import csv_bytes, gather
from mixlib.workbook.running.run import REFERENCE, NotebookRun, notebooks, versions
from mixlib.workbook.running.scoreboard import COLUMNS

INDEX = "index"  # reads the other notebooks' results, so it runs after them
LOCK_WAIT = 60  # seconds, for another run to finish moving its results in
BAR = "{percentage:3.0f}%|{bar:30}| {n}/{total} cells, {elapsed}"


def reproduce(names: Sequence[str], out: Path | None, given: Mapping[str, str], jobs: int) -> Path:
    """Run the named notebooks (or all), `jobs` at a time, and return the folder of their results.

    `given` holds parameters as typed. Each goes to the chosen notebooks that have it.
    """
    if jobs < 1:
        raise ValueError(f"--jobs must be at least 1, not {jobs}.")
    paths = _choose(names)
    texts = {name: path.read_text(encoding="utf-8") for name, path in paths.items()}
    books = {name: nbformat.reads(text, as_version=4) for name, text in texts.items()}
    usual = {name: defaults(book) for name, book in books.items()}
    changes = _changes(usual, given)
    changed = any(changes.values())
    data = verify_data()

    if out is None:
        checkout = (ROOT / "pyproject.toml").exists() and os.access(ROOT, os.W_OK)
        out = Path("results") if changed else REFERENCE if checkout else Path("figures")
    out = out.resolve()
    _read_manifest(out)
    existing = next(folder for folder in (out, *out.parents) if folder.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise ValueError(f"{existing} is not a folder that can be written to. Choose another with --out.")

    with tempfile.TemporaryDirectory(prefix="mixlib-") as staging, ThreadPoolExecutor(jobs) as pool:
        kernels = {
            name: Kernel(NotebookRun(name, usual[name] | changes[name], staging, str(out))) for name in paths
        }
        cells = sum(cell.cell_type == "code" for book in books.values() for cell in book.cells)
        bar = tqdm(total=cells + sum(map(bool, changes.values())), bar_format=BAR, mininterval=1)

        def run(name: str) -> None:
            start = time.perf_counter()
            Path(staging, name).mkdir()
            executed = kernels[name].execute(books[name], changes[name], bar.update)
            nbformat.write(executed, Path(staging, name, paths[name].name))
            bar.write(
                "\n".join([f"{name}: done in {time.perf_counter() - start:.0f} s", *messages(executed)])
            )

        with bar:
            try:
                for stage in [name for name in paths if name != INDEX], paths.keys() & {INDEX}:
                    for future in as_completed([pool.submit(run, name) for name in stage]):
                        future.result()
            finally:
                for kernel in kernels.values():
                    kernel.stop()

        # A default run into the reference results refreshes the notebooks, bar any edited meanwhile.
        refresh = {
            Path(name, path.name): path
            for name, path in paths.items()
            if out == REFERENCE.resolve() and not changed and path.read_text(encoding="utf-8") == texts[name]
        }
        entries = {name: _entry(kernel.run, data) for name, kernel in kernels.items()}
        try:  # Ctrl-C reaches only the main thread, so it can't leave this half done
            pool.submit(_publish, Path(staging), out, entries, refresh).result()
        except (OSError, ValueError) as error:
            kept = Path(staging).rename(f"{staging}-results")  # a rename needs no room
            raise OSError(
                f"The results could not be moved to {out}, so they are in {kept}. {error}"
            ) from error
    return out


def _choose(names: Sequence[str]) -> dict[str, Path]:
    known = notebooks()
    for name in names:
        if name not in known:
            raise ValueError(f"There is no notebook {name!r}. The notebooks are: {', '.join(known)}.")
    return {name: path for name, path in known.items() if name in names or not names}


def _changes(usual: dict[str, dict[str, Any]], given: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """For each notebook, the given parameters that it has and that differ from its defaults."""
    changes: dict[str, dict[str, Any]] = {name: {} for name in usual}
    for key, text in given.items():
        takers = [name for name in usual if key in usual[name]]
        if not takers:
            listing = "".join(f"\n  {name}: {', '.join(keys) or '(none)'}" for name, keys in usual.items())
            raise ValueError(f"There is no parameter {key!r}. The chosen notebooks take:{listing}")
        for name in takers:
            default = usual[name][key]
            value = parse_value(key, text, default)
            if value != (list(default) if isinstance(default, tuple) else default):
                changes[name][key] = value
    return changes


def _entry(run: NotebookRun, data: dict[str, str]) -> dict[str, Any]:
    seeds = {key: value for key, value in run.parameters.items() if "seed" in key}
    return {"parameters": run.parameters, "seeds": seeds, "versions": versions(), "data": data}


def _read_manifest(out: Path) -> dict[str, Any]:
    """What each notebook last wrote to `out`. No other file there is ever deleted."""
    path = out / "manifest.json"
    try:
        return json.loads(path.read_bytes())["notebooks"] if path.exists() else {}
    except (ValueError, LookupError, TypeError):
        raise ValueError(
            f"{path} is not mixlib's manifest. Move it, or choose another folder with --out."
        ) from None


def _publish(staging: Path, out: Path, entries: dict[str, Any], refresh: dict[Path, Path]) -> None:
    """Merge the staged results into `out`. All is copied first, so only renames touch earlier results."""
    out.mkdir(parents=True, exist_ok=True)
    with (
        FileLock(out / ".lock", timeout=LOCK_WAIT),  # the system releases it if a run dies
        tempfile.TemporaryDirectory(prefix=".incoming-", dir=out) as folder,
    ):
        incoming = Path(shutil.copytree(staging, folder, dirs_exist_ok=True))
        manifest = _read_manifest(out)
        stale = []
        for name, entry in entries.items():
            files = sorted(p.name for p in (incoming / name).iterdir() if Path(name, p.name) not in refresh)
            earlier = set(manifest.get(name, {}).get("files", [])) - set(files)
            stale += [path for path in (out / name).glob("*") if path.name in earlier]
            manifest[name] = entry | {"files": files}
        manifest = {name: manifest[name] for name in notebooks() if name in manifest}
        text = json.dumps({"notebooks": manifest}, indent=1)
        (incoming / "manifest.json").write_bytes(f"{text}\n".encode())
        (incoming / "scoreboard.csv").write_bytes(csv_bytes(gather("scores.csv", COLUMNS, [incoming, out])))

        new = [path.relative_to(incoming) for path in incoming.rglob("*") if path.is_file()]
        moves = {incoming / path: refresh.get(path, out / path) for path in new}
        for target in moves.values():
            target.parent.mkdir(exist_ok=True)
        for source, target in moves.items():
            shutil.move(source, target)
        for path in stale:
            path.unlink()
