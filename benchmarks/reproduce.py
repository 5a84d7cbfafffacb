"""`mixlib reproduce chen jrad` from an empty cache, and again once compiled. The difference is compiling.

Memory is the peak of the resident sizes summed over its processes, so shared libraries count more than once.
The quick mode makes one run, with the usual cache.
"""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil
from timing import Suite, agree

PAPERS = "chen", "jrad"


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    gibibytes: float
    scoreboard: pd.DataFrame


def reproduce(**variables: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        out, start, peak, cpu = Path(folder, "figures"), time.perf_counter(), 0, {}
        command = psutil.Popen(["mixlib", "reproduce", *PAPERS, "--out", out], env=os.environ | variables)
        while command.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):  # one ended while it was being read
                processes = [command, *command.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in processes))
                cpu |= {process.pid: sum(process.cpu_times()[:2]) for process in processes}
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        if command.returncode:
            raise subprocess.CalledProcessError(command.returncode, command.args)
        return Run(seconds, sum(cpu.values()), peak / 2**30, pd.read_csv(out / "scoreboard.csv"))


def main() -> None:
    suite = Suite(__file__)
    if suite.quick:
        warm = reproduce()
    else:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = reproduce(NUMBA_CACHE_DIR=cache), reproduce(NUMBA_CACHE_DIR=cache)
        agree(
            "The scoreboard, cold and compiled", *(r.scoreboard.reproduced.dropna() for r in (cold, warm)), 0
        )
        suite.amount("compiling adds", cold.seconds - warm.seconds, "s", 90)
        suite.amount(
            "compiling adds, summed over the processes", cold.cpu_seconds - warm.cpu_seconds, "CPU s"
        )
        suite.amount("cold: peak memory", cold.gibibytes, "GiB")
    suite.amount("compiled: time", warm.seconds, "s", 60)
    suite.amount("compiled: peak memory", warm.gibibytes, "GiB", 4)
    suite.save()


if __name__ == "__main__":
    main()
