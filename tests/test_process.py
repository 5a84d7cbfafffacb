"""What mixlib does to the process that runs it, and to numba's cache."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import nbformat
import numba
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient
from threadpoolctl import threadpool_info

from mixlib import jit, simd
from mixlib.jit import cache, compiling, fingerprint

posix = pytest.mark.skipif(os.name != "posix", reason="needs a terminal or a limit on file size")
# Importing the estimators takes most of a short process's time.
WITHOUT_ESTIMATORS = f"""
import sys, types
sys.modules["mixlib"] = types.ModuleType("mixlib")
sys.modules["mixlib"].__path__ = [{str(Path(simd.__file__).parent)!r}]
"""
KERNEL = """
from mixlib.jit import kernel
@kernel
def triple(x):
    return 3 * x
"""
CALL = "from tripling import triple; print(triple(2), len(triple.stats.cache_hits))"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with a module of one kernel and a cache of its own."""
    (tmp_path / "tripling.py").write_text(WITHOUT_ESTIMATORS + KERNEL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path


def python(code, stderr=subprocess.STDOUT, **variables):
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=stderr, text=True
    )
    return done.stdout.strip()


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """A function that defines a kernel afresh, as a new process would, with these global names."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def load(body="3 * x", **names):
        path = tmp_path / "kernels.py"
        if not path.exists():
            path.write_text(KERNEL.replace("3 * x", body))
        names["__name__"] = __name__
        exec(compile(path.read_text(), path, "exec"), names)
        return names["triple"]

    return load


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:150] + bytes(byte ^ 1 for byte in content[150:400]) + content[400:],
    ],
    ids=["empty", "cut short", "garbled"],
)
def test_a_damaged_cache_file_is_compiled_again_and_mended(load_kernel, tmp_path, suffix, damage):
    load_kernel()(2)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    for hits in 0, 1:
        triple = load_kernel()
        assert (triple(2), len(triple.stats.cache_hits)) == (6, hits)


def test_code_stored_for_other_arguments_is_not_run(load_kernel, tmp_path):
    """Two processes that compile at once can give one file name to different types."""
    load_kernel()(2), load_kernel()(0.5)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert load_kernel()(0.5) == 1.5


def test_a_constant_from_another_file_is_in_the_key(load_kernel):
    assert [load_kernel("FACTOR * x", FACTOR=factor)(1) for factor in (3, 4)] == [3, 4]


def test_a_constant_reached_through_its_module_is_in_the_key(load_kernel, monkeypatch):
    for piece in 3.0, 4.0:
        monkeypatch.setattr(jit, "PIECE", piece)
        assert load_kernel("jit.PIECE * x", jit=jit)(1) == piece


@pytest.mark.parametrize(
    "owner, name, value",
    [(simd, "LANES", 4), (numba.config, "BOUNDSCHECK", 1), (compiling, "FASTMATH", {"nsz"})],
    ids=["vector width", "numba's settings", "options"],
)
def test_what_shapes_the_code_is_in_the_key(load_kernel, monkeypatch, owner, name, value):
    load_kernel()(2)
    monkeypatch.setattr(owner, name, value)
    triple = load_kernel()
    assert (triple(2), len(triple.stats.cache_hits)) == (6, 0)


def test_the_settings_in_the_key_are_numbas():
    assert all(hasattr(numba.config, name) for name in fingerprint.SETTINGS)


@pytest.mark.parametrize("replaced_by_a_file", [False, True])
@pytest.mark.parametrize("used", [False, True])
def test_losing_the_caches_folder_costs_only_a_compilation(load_kernel, tmp_path, replaced_by_a_file, used):
    triple = load_kernel()
    if used:
        triple(0.5)
    shutil.rmtree(tmp_path / "cache")
    if replaced_by_a_file:
        (tmp_path / "cache").touch()
    assert triple(2) == 6


@pytest.mark.parametrize("before", ["", "job()"], ids=["first use", "used already"])
@pytest.mark.parametrize(
    "later",
    [
        "threading.Thread(target=lambda: (threading.main_thread().join(), job())).start()",
        "atexit.register(job)",
    ],
    ids=["thread", "atexit"],
)
def test_kernels_run_after_the_main_thread_has_ended(folder, before, later):
    code = f"""
import atexit, threading
from tripling import triple
from mixlib.jit import in_pieces
job = lambda: print(sum(in_pieces(lambda start, stop: triple(stop - start), 12, 1e12)))
{before}
{later}
"""
    assert python(code, NUMBA_NUM_THREADS="2").split() == ["36"] * (1 + bool(before))


@posix
def test_no_room_for_the_cache_costs_only_a_compilation(folder):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048));"
    assert python(no_room + CALL) == "6 0"  # and captured output holds no notice
    assert not list(folder.rglob("*.nbc*"))


@pytest.mark.parametrize(
    "removal",
    [
        "import numba.core.caching as caching; del caching.IndexDataCacheFile",
        "import numba.core.dispatcher as d; d.FunctionCache = lambda function: None",
    ],
    ids=["class", "attribute"],
)
def test_a_numba_with_another_kind_of_cache_costs_only_a_compilation(folder, removal):
    assert python(f"{removal}; {CALL}") == "6 0"
    assert not list(folder.rglob("*.nbc*"))


def test_without_the_compiler_the_error_names_the_remedy():
    output = python(WITHOUT_ESTIMATORS + KERNEL, NUMBA_DISABLE_JIT="1")
    assert "Unset NUMBA_DISABLE_JIT" in output.splitlines()[-1]


@posix
def test_a_terminal_is_told_once_of_a_compilation_and_not_of_a_cached_kernel(folder):
    screen, terminal = os.openpty()
    assert [python(f"{CALL}; triple(0.5)", stderr=terminal) for _ in range(2)] == ["6 0", "6 1"]
    os.set_blocking(screen, False)
    assert os.read(screen, 1000).decode().splitlines() == [cache.NOTICE]
    os.close(screen), os.close(terminal)


def test_a_notebook_is_told_of_a_compilation_only_when_a_person_runs_it(folder):
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CALL)])
    NotebookClient(book, kernel_name="python3").execute()  # as papermill does
    assert "".join(output.text for output in book.cells[0].outputs) == "6 0\n"

    manager, client = start_new_kernel(env=os.environ | {"NUMBA_CACHE_DIR": str(folder / "empty")})
    messages = []
    try:
        client.execute_interactive(CALL, allow_stdin=True, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert cache.NOTICE in "".join(message["content"].get("text", "") for message in messages)


@pytest.mark.parametrize("first_on_main", [True, False])
def test_blas_gets_its_threads_back_when_the_first_fit_to_start_ends_first(first_on_main):
    def blas_threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    def call(on_main, function):
        return function() if on_main else other_thread.submit(function).result()

    with ThreadPoolExecutor(1) as other_thread, ExitStack() as first, ExitStack() as second:
        before = blas_threads()
        call(first_on_main, lambda: first.enter_context(jit.one_blas_thread(10**6)))
        call(not first_on_main, lambda: second.enter_context(jit.one_blas_thread(10**6)))
        assert blas_threads() == {1}
        call(first_on_main, first.close)
        call(not first_on_main, second.close)
        assert blas_threads() == before


def test_the_number_of_threads_follows_numbas_variable_and_its_call():
    code = """
import numba, threading
from mixlib.jit import in_pieces
def count():
    own = list(in_pieces(lambda *_: threading.current_thread() is threading.main_thread(), 12, 1e12))
    print(len(own) // sum(own))
count(), numba.set_num_threads(2), count()
"""
    assert python(WITHOUT_ESTIMATORS + code, NUMBA_NUM_THREADS="3").split() == ["3", "2"]


def test_importing_and_fitting_change_nothing_global():
    code = """
import logging, multiprocessing, warnings
import ipywidgets, matplotlib, matplotlib.pyplot, numpy as np, pandas as pd, papermill, sklearn.datasets
from threadpoolctl import threadpool_info
def state():
    return {
        "start method": multiprocessing.get_start_method(allow_none=True),
        "matplotlib": matplotlib.rcParams.copy(),
        "pandas": pd.describe_option(_print_desc=False),
        "numpy": (np.geterr(), np.get_printoptions(), np.random.get_state()[1].tolist()),
        "logging": list(logging.getLogger("papermill").handlers),
        "threads": [library["num_threads"] for library in threadpool_info()[:2]],
    }
matplotlib.use("agg")
before = state()
import mixlib, mixlib.workbook.cli, mixlib.workbook.plots.explorer
filters, digits = list(warnings.filters), sklearn.datasets.load_digits()
mixlib.GaussianMixture(3, random_state=0).fit(np.random.default_rng(0).normal(size=(50_000, 3)) ** 3)
mixlib.GradientFeatures().fit_transform(digits.images)
mixlib.AutoClass(2, random_state=0).fit(digits.data[:100, 18:22])
print([name for name, value in state().items() if value != before[name]], warnings.filters == filters)
"""
    assert python(code, stderr=None) == "[] True"


def test_the_kernels_match_their_naive_twins_at_the_other_vector_width():
    """Any processor can run either width. Without optimisation, the kernels compile sooner."""
    other = "8" if simd.LANES == 32 else "32"
    code = f"""
import pytest
from mixlib import simd
assert simd.LANES == {other}
pytest.main(["-q", "-p", "no:cacheprovider", {str(Path(__file__).with_name("test_kernels.py"))!r}, "-k",
             "not thread and not 20000"])
"""
    output = python(code, MIXLIB_LANES=other, NUMBA_OPT="0")
    assert " passed" in output and " failed" not in output and " error" not in output, output
