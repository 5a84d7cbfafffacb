"""Gather the suites' results into docs/benchmarks.md and docs/ratios.png, with the hardware and versions."""

import importlib
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import psutil
from matplotlib.ticker import LogLocator
from threadpoolctl import threadpool_info
from timing import COLUMNS, results_folder

from mixlib.workbook.plots.style import COLOURS

PACKAGES = "mixlib", "numba", "numpy", "scipy", "scikit-learn", "scikit-learn-intelex", "mlpack", "torch"
TEXT = dict.fromkeys(["peer", "unit", "note"], str)


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    for module in "scipy.linalg", "mlpack":  # each brings its own BLAS
        importlib.import_module(module)
    blas = set(
        f"{Path(lib['filepath']).parent.name.removesuffix('.libs')}: {lib['internal_api']} {lib['version']}, "
        f"{lib.get('architecture')} kernel"
        for lib in threadpool_info()
        if lib["user_api"] == "blas"
    )
    banner = subprocess.getoutput("autoclass")
    autoclass = [f"AutoClass C {found}" for found in re.findall(r"version ([\d.]+)", banner)[:1]]
    versions = [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in PACKAGES), *autoclass]
    return (
        f"- Hardware: {processor[1] if processor else platform.machine()}, "
        f"{len(psutil.Process().cpu_affinity())} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB\n"
        f"- Versions: {', '.join(versions)}\n- BLAS: {'; '.join(sorted(blas))}\n"
    )


def markdown(table: pd.DataFrame) -> str:
    def number(x: float) -> str:
        return f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}"

    def amount(x: float, unit: str) -> str:
        return f"{number(1000 * x)} ms" if unit == "s" and abs(x) < 1 else f"{number(x)} {unit}".strip()

    lines = []
    for row in table.itertuples():
        show = (lambda x: f"{number(x)}x") if row.peer else (lambda x, unit=row.unit: amount(x, unit))
        cells = {
            "Case": row.case,
            "mixlib": amount(row.mixlib, row.unit),
            "Peer": row.peer and f"{row.peer}, {amount(row.theirs, row.unit)}",
            "Ratio": row.peer and show(row.ratio),
            "Range": f"{show(row.low)} to {show(row.high)}" if row.low < row.high else "",
            "Target": "" if pd.isna(row.target) else f"{'≥' if row.peer else '≤'} {show(row.target)}",
            "Met": "" if pd.isna(row.met) else "yes" if row.met else "**no**",
            "Note": row.note,
        }
        lines.append(cells)
    return grid(pd.DataFrame(lines).loc[:, lambda cells: (cells != "").any()])


def grid(frame: pd.DataFrame) -> str:
    rows = [frame.columns, ["---"] * frame.shape[1], *frame.astype(str).to_numpy()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def plot(rows: pd.DataFrame, path: Path) -> None:
    fig, ax = plt.subplots(figsize=(11, 1.5 + 0.22 * len(rows)), layout="constrained")
    rows = rows.reset_index(level=0, names="suite").reset_index(drop=True)
    for met, label, colour, marker in (True, "met", COLOURS[0], "o"), (False, "missed", COLOURS[1], "D"):
        some = rows[rows.met == met]
        ax.hlines(some.index, some.low, some.high, color=colour)
        ax.plot(some.ratio, some.index, marker, color=colour, markersize=5, label=label)
    ax.plot(rows.target, rows.index, "k|", markersize=10, label="target")
    ax.set_yticks(rows.index, rows.suite + ": " + rows.case + " (" + rows.peer + ")", fontsize=8)
    ax.set(xscale="log", ylim=(len(rows), -1), xlabel="The peer's time over mixlib's: median and range")
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}x", minor_formatter="")
    ax.grid(alpha=0.3)
    fig.legend(loc="outside upper right", ncols=3)
    fig.savefig(path, dpi=120)


def main() -> None:
    folder = results_folder("--quick" in sys.argv)
    out = folder if "--quick" in sys.argv else Path(__file__).parents[1] / "docs"
    tables = {
        path.stem: pd.read_csv(path, dtype=TEXT).fillna(dict.fromkeys(TEXT, ""))
        for path in sorted(folder.glob("*.csv"))
    }
    others = {name: tables.pop(name) for name in list(tables) if list(tables[name]) != COLUMNS}
    if not tables:
        return
    text = "# Benchmarks\n\nWritten by `benchmarks/run`. [Speed](speed.md) gives the methods.\n\n" + machine()
    ratios = pd.concat(tables).dropna(subset=["ratio", "target"])
    if len(ratios):
        plot(ratios, out / "ratios.png")
        text += "\n![Each ratio against its target](ratios.png)\n"
    text += "".join(f"\n## {name}\n\n{markdown(table)}" for name, table in tables.items())
    text += "".join(f"\n## {name}\n\n{grid(table)}" for name, table in others.items())
    (out / "benchmarks.md").write_text(text, encoding="utf-8")
    print(f"The results are in {out / 'benchmarks.md'}")


if __name__ == "__main__":
    main()
