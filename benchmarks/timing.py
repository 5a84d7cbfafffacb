"""What the suites share: interleaved timing, the check that answers agree, and the table of results."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mixlib.jit import Array

COLUMNS = ["case", "peer", "mixlib", "theirs", "unit", "ratio", "low", "high", "target", "met", "note"]
SHORT = 0.1  # seconds; a quicker call is warmed up, then repeated for this long


def results_folder(quick: bool) -> Path:
    return Path(__file__).parent / "results" / ("quick" if quick else "")


def agree(what: str, ours: ArrayLike, theirs: ArrayLike, tolerance: float) -> None:
    """Stop the suite unless the two answers are within `tolerance` of each other everywhere."""
    gap = np.max(abs(np.subtract(ours, theirs, dtype=float)))
    if not gap <= tolerance:
        raise SystemExit(f"The answers disagree. {what}: a gap of {gap:.3g}, where {tolerance:g} is allowed.")


def _settle() -> None:
    """Wait until the last contender's idle threads have stopped spinning on the cores."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


def clock(call: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that one call takes, and its answer."""
    _settle()
    start = time.perf_counter()
    answer = call()
    seconds = time.perf_counter() - start
    if seconds < SHORT:
        start, calls = time.perf_counter(), 0
        while (seconds := time.perf_counter() - start) < SHORT or not calls:
            call()
            calls += 1
        seconds /= calls
    return seconds, answer


class Suite:
    """One file's options and results. A row is a ratio to a peer's time, or an amount with no peer."""

    def __init__(self, file: str, paths: str = "") -> None:
        self.name, self.rows = Path(file).stem, []
        parser = argparse.ArgumentParser(prog=f"benchmarks/run {self.name}")
        parser.add_argument("--quick", action="store_true", help="fewer repeats, and only the fastest peer")
        if paths:
            parser.add_argument("paths", nargs="*", type=Path, help=paths)
        self.options = parser.parse_args()
        self.quick = self.options.quick

    def race(
        self, contenders: dict[str, Callable[[], Any]], repeats: int = 3
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        """Each contender's times and its answer. They take turns, so that any drift slows all alike."""
        for name, call in contenders.items():
            if name.startswith("mixlib"):
                call()  # compiling has a suite of its own
        times, answers = {name: [] for name in contenders}, {}
        for _ in range(min(repeats, 2) if self.quick else repeats):
            for name, call in contenders.items():
                seconds, answers[name] = clock(call)
                times[name].append(seconds)
        return {name: np.array(seconds) for name, seconds in times.items()}, answers

    def ratio(
        self, case: str, peer: str, ours: ArrayLike, theirs: ArrayLike, target: float | None, note: str = ""
    ) -> None:
        """How many times faster mixlib is, which should be at least `target`: the median of paired times."""
        ratios = np.divide(theirs, ours)
        ratio = np.median(ratios)
        met = None if target is None else ratio >= target
        times = np.median(ours), np.median(theirs), "s"
        self._add(case, peer, *times, ratio, ratios.min(), ratios.max(), target, met, note)

    def amount(
        self, case: str, values: ArrayLike, unit: str, most: float | None = None, note: str = ""
    ) -> None:
        """A measurement of mixlib alone, whose median should be at `most` this."""
        value, spread = np.median(values), (np.min(values), np.max(values))
        met = None if most is None else value <= most
        self._add(case, None, value, None, unit, None, *spread, most, met, note)

    def _add(self, *row: Any) -> None:
        self.rows.append(row)
        cells = [f"{x:.4g}" if isinstance(x, float) else str(x) for x in row if x is not None and x != ""]
        print(self.name, *cells, sep=" | ", flush=True)

    def save(self) -> None:
        folder = results_folder(self.quick)
        folder.mkdir(parents=True, exist_ok=True)
        table = pd.DataFrame(self.rows, columns=COLUMNS)
        table.to_csv(folder / f"{self.name}.csv", index=False, float_format="%.6g")
