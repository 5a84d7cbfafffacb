"""The `mixlib` command, on a throw-away checkout with tiny notebooks."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest
from filelock import FileLock
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import mixlib
from mixlib import datasets
from mixlib.workbook import cli
from mixlib.workbook.running import reproduce, run
from mixlib.workbook.running.execute import parse_value

NOTEBOOKS = {
    "00-index": ["", "print(list(read_scoreboard().cell), list(read_claims().verdict))"],
    "01-chen": [
        "size = 4\nseed = 7\nname = 'plot'\nfull = False",
        "compare('chen', 'table-3', {0: size})",
        "import matplotlib.pyplot as plt\nfig, ax = plt.subplots()\nsave_figure(fig, name)",
        "record_claim('Sizes matter', 'holds')",
    ],
    "02-jrad": ["error = 0.08", "compare('jrad', 'table-1', {'gmm/50/error': error})"],
}


def add_notebook(root, name, parameters, *cells):
    first = [new_markdown_cell(f"# {name}"), new_code_cell(parameters, metadata={"tags": ["parameters"]})]
    book = new_notebook(cells=first + [new_code_cell(c) for c in ("from mixlib.workbook import *", *cells)])
    book.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(book, root / "notebooks" / f"{name}.ipynb")


def start(root, *arguments, cwd=None, interruptible=False):
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "mixlib.workbook.cli", *arguments],
        cwd=cwd or root,
        env=os.environ | {"PYTHONPATH": str(root), "JUPYTER_PATH": str(root / "jupyter")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell starts a background job with Ctrl-C ignored, and children inherit that.
        preexec_fn=(lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) if interruptible else None,
    )


def command(root, *arguments, cwd=None, status=0):
    process = start(root, *arguments, cwd=cwd)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, output
    return output


def snapshot(root):
    paths = [*(root / "figures").rglob("*"), *(root / "notebooks").iterdir()]
    return {path.relative_to(root): path.is_file() and path.read_bytes() for path in paths}


def scores(folder):
    return pd.read_csv(folder / "scoreboard.csv").set_index("cell")["reproduced"].to_dict()


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkout")
    shutil.copytree(Path(mixlib.__file__).parent, root / "mixlib", ignore=shutil.ignore_patterns("*.nb?"))
    (root / "mixlib" / "__init__.py").write_text("")  # kernels start sooner without the estimators
    (root / "pyproject.toml").touch()
    (root / "data").mkdir()
    published = Path(shutil.copy(datasets.ROOT / "data" / "published.csv", root / "data")).read_bytes()
    (root / "data" / "SHA256SUMS").write_text(f"{hashlib.sha256(published).hexdigest()}  published.csv\n")
    decoy = root / "jupyter" / "kernels" / "python3"  # an installed kernel that must not be used
    decoy.mkdir(parents=True)
    (decoy / "kernel.json").write_text('{"argv": ["false"], "display_name": "x", "language": "python"}')
    (root / "notebooks").mkdir()
    for name, cells in NOTEBOOKS.items():
        add_notebook(root, name, *cells)
    command(root, "reproduce")
    return root


@pytest.fixture
def root(reproduced, tmp_path):
    return shutil.copytree(reproduced, tmp_path / "dépôt {à} moi")


def test_a_full_run_writes_the_results_and_refreshes_the_notebooks(reproduced):
    figures = reproduced / "figures"
    assert (figures / "scoreboard.csv").read_text().splitlines() == [
        "paper,item,cell,published,reproduced,verdict,standard_errors",
        "chen,table-3,0,4,4,agrees,",
        "jrad,table-1,gmm/50/error,0.084,0.08,agrees,-0.8",
    ]
    written = {path.name for path in figures.iterdir()} - {".lock"}
    assert written == {"chen", "jrad", "manifest.json", "scoreboard.csv"}
    chen = json.loads((figures / "manifest.json").read_text())["notebooks"]["chen"]
    assert chen["files"] == sorted(path.name for path in (figures / "chen").iterdir())
    assert {"plot.pdf", "plot.png", "table-3.csv", "table-3.md"} < set(chen["files"])
    assert (chen["seeds"], chen["parameters"]["size"]) == ({"seed": 7}, 4)
    assert "published.csv" in chen["data"] and "numba" in chen["versions"]
    index = nbformat.read(reproduced / "notebooks" / "00-index.ipynb", 4)
    assert index.cells[-1].outputs[0].text == "['0', 'gmm/50/error'] ['holds']\n"


def test_a_partial_rerun_elsewhere_changes_no_byte(root):
    (root / "figures" / "chen" / "my notes.txt").write_text("mine")
    before = snapshot(root)
    command(root, "reproduce", "chen", "-p", "size", "4")
    assert snapshot(root) == before


def test_a_results_folder_of_0_1_0_is_read_and_updated(root, tmp_path):
    old = Path(__file__).with_name("results-0.1.0")
    out = shutil.copytree(old, tmp_path / "results")
    command(root, "reproduce", "chen", "index", "-p", "size", "5", "--out", str(out))
    before, after = (
        json.loads((folder / "manifest.json").read_bytes())["notebooks"] for folder in (old, out)
    )
    assert after["jrad"] == before["jrad"] and after["chen"]["parameters"]["size"] == 5
    jrad = {cell: value for cell, value in scores(old).items() if "/" in cell}
    assert len(jrad) == 2 and scores(out) == {"0": 5} | jrad
    assert str(["0", *jrad]) in (out / "index" / "00-index.ipynb").read_text()
    assert (old / "chen" / "sizes.csv").exists() and not (out / "chen" / "sizes.csv").exists()


def test_changed_parameters_leave_the_reference_alone_and_paths_are_the_callers(root, tmp_path):
    add_notebook(root, "03-own", "path = ''", "print(open(path).read())")
    (tmp_path / "12").write_text("the caller's")
    for module in "mixlib", "types":
        (tmp_path / f"{module}.py").write_text("raise ImportError")
    before = snapshot(root)
    command(root, "reproduce", "own", "-p", "path", "12", cwd=tmp_path)
    assert snapshot(root) == before
    assert "the caller's" in (tmp_path / "results" / "own" / "03-own.ipynb").read_text()


def test_two_runs_at_once_both_land_and_remove_only_their_stale_files(root):
    notebooks = {path: path.read_bytes() for path in (root / "notebooks").iterdir()}
    runs = [["chen", "-p", "size", "5", "-p", "name", "other"], ["jrad", "-p", "error", "0.5"]]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda arguments: command(root, "reproduce", "--out", "figures", *arguments), runs))
    assert scores(root / "figures") == {"0": 5, "gmm/50/error": 0.5}
    assert [path.name for path in (root / "figures" / "chen").glob("*.png")] == ["other.png"]
    assert notebooks == {path: path.read_bytes() for path in notebooks}


@pytest.mark.parametrize(
    "cell, message",
    [
        ("1 / 0", "ZeroDivisionError"),
        ("import os; os._exit(3)", "kernel of bad died: it ended with status 3"),
        ("import os; os.kill(os.getpid(), 9)", "Did memory run out?"),
    ],
)
def test_a_failure_leaves_the_earlier_results_whole(root, cell, message):
    add_notebook(root, "03-bad", "", "compare('chen', 'table-3', {1: 1})", cell)
    before = snapshot(root)
    output = command(root, "reproduce", "bad", status=1)
    assert message in output and "Traceback" not in output
    assert snapshot(root) == before


def test_a_notebook_refuses_all_its_wrong_parameters_in_one_message(root):
    kinds = "from mixlib.workbook.running.parameters import whole"
    add_notebook(root, "03-own", "a = 1\nb = 1", kinds, "check_parameters(globals(), a=whole(1), b=whole(1))")
    output = command(root, "reproduce", "own", "-p", "a", "0", "-p", "b", "0", status=1)
    assert output.splitlines()[-3:] == [
        "mixlib: There are 2 things to correct:",
        "1. The parameter a must be a whole number of at least 1, not 0.",
        "2. The parameter b must be a whole number of at least 1, not 0.",
    ]


def test_a_kernel_that_cannot_start_gives_one_line(root):
    (root / "ipykernel.py").write_text("raise ImportError('a broken install')")
    output = command(root, "reproduce", "jrad", status=1)
    assert output.endswith("mixlib: The kernel of jrad died: ImportError: a broken install\n")
    assert "Traceback" not in output


def test_a_warning_is_passed_on(root):
    add_notebook(root, "03-own", "", "import warnings; warnings.warn('Mind the gap'); print('chatter')")
    output = command(root, "reproduce", "own")
    assert "UserWarning: Mind the gap" in output and "chatter" not in output


def test_what_a_dead_run_left_does_not_hold_up_the_results(tmp_path, monkeypatch):
    leave = "import filelock, os; lock = filelock.FileLock('.lock'); lock.acquire(); os._exit(0)"
    subprocess.run([sys.executable, "-c", leave], cwd=tmp_path, check=True)
    (tmp_path / "staging" / "chen").mkdir(parents=True)
    (tmp_path / "staging" / "chen" / "a.csv").write_text("new")
    monkeypatch.setattr(reproduce, "LOCK_WAIT", 0.5)
    reproduce._publish(tmp_path / "staging", tmp_path, {"chen": {}}, {})
    assert (tmp_path / "chen" / "a.csv").read_text() == "new"


def test_results_are_not_moved_in_while_another_run_holds_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(reproduce, "LOCK_WAIT", 0.1)
    with FileLock(tmp_path / ".lock"), pytest.raises(TimeoutError):
        reproduce._publish(tmp_path / "staging", tmp_path, {}, {})


def test_finished_results_are_kept_when_they_cannot_be_moved_in(root, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (root / "out").mkdir()
    (root / "out" / "jrad").write_text("a file where the folder would go")
    output = command(root, "reproduce", "jrad", "--out", "out", status=1)
    (kept,) = tmp_path.glob("mixlib-*")
    assert str(kept) in output and (kept / "jrad" / "scores.csv").exists()


def test_ctrl_c_stops_the_kernel_and_leaves_the_earlier_results_whole(root):
    wait = "import os, time\nwith open('p', 'w') as f: f.write(str(os.getpid()))\nos.rename('p', 'pid')"
    add_notebook(root, "03-slow", "", "compare('chen', 'table-3', {1: 1})", wait, "time.sleep(600)")
    before = snapshot(root)
    process = start(root, "reproduce", "slow", interruptible=True)
    while not (root / "pid").exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 130 and "Traceback" not in output
    assert not psutil.pid_exists(int((root / "pid").read_text()))
    assert snapshot(root) == before


@pytest.fixture
def in_process(root, monkeypatch):
    for module in datasets, run, reproduce:
        monkeypatch.setattr(module, "ROOT", root)
    monkeypatch.setattr(reproduce, "Kernel", None)  # starting one would fail the test
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.chdir(root)
    return root


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("chen chan", "no notebook 'chan'.*index, chen, jrad"),
        ("jrad -p size 3", "(?s)no parameter 'size'.*jrad: error"),
        ("-p size 2.5", "size takes a value like 4"),
        ("-p full yes", "full takes a value like False"),
        ("--jobs 0", "at least 1"),
        ("--out pyproject.toml/x", "not a folder"),
    ],
)
def test_bad_arguments_stop_before_any_kernel_starts(in_process, arguments, message):
    with pytest.raises(SystemExit, match=message):
        cli.main(["reproduce", *arguments.split()])


def test_damaged_data_and_a_foreign_manifest_stop_before_any_kernel_starts(in_process):
    Path("manifest.json").write_text('{"name": "an app"}')
    with pytest.raises(SystemExit, match="not mixlib's manifest"):
        cli.main(["reproduce", "--out", "."])
    Path("data/published.csv").write_text("paper")
    with pytest.raises(SystemExit, match="published.csv is damaged"):
        cli.main(["reproduce"])


@pytest.mark.parametrize(
    "text, default, value",
    [
        ("007", "", "007"),
        ("true", False, True),
        ("1e-2", 0.05, 0.01),
        ("None", 0.05, None),
        ("0.1", None, 0.1),
        ("ill=0.02, a=b=1,007=2", None, {"ill": 0.02, "a=b": 1, "007": 2}),
        ("{'a, b=': 0.1}", None, {"a, b=": 0.1}),
        ("gamma", ["trimodal"], ["gamma"]),
        ("[a, b]", ["x"], ["a", "b"]),
        ("50,100", (50,), [50, 100]),
        ("50", [1], [50]),
        ("[50, 100]", [1], [50, 100]),
        ("[old] id,mass [kg]", [], ["[old] id", "mass [kg]"]),
        ("1.50,2_1", [], ["1.50", "2_1"]),
        ("['mass, dry', 'id']", [], ["mass, dry", "id"]),
        ("", [], []),
    ],
)
def test_a_parameter_takes_the_kind_of_its_default(text, default, value):
    assert repr(parse_value("name", text, default)) == repr(value)
