"""That nbval has something to compare in every notebook, and that its tolerance can fail."""

import json
import re
import shutil
import subprocess
import sys

import faults
import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from mixlib.datasets import ROOT
from mixlib.workbook.running.execute import defaults
from mixlib.workbook.running.run import REFERENCE, notebooks


@pytest.fixture(params=notebooks().values(), ids=notebooks())
def cells(request):
    return [cell for cell in nbformat.read(request.param, 4).cells if cell.cell_type == "code"]


def test_one_parameters_cell_holds_only_literals(cells):
    tags = [tag for cell in cells for tag in cell.metadata.get("tags", [])]
    assert tags.count("parameters") == 1 and "injected-parameters" not in tags
    assert isinstance(defaults(new_notebook(cells=cells)), dict)


def test_outputs_are_stored_from_one_run_and_compared(cells):
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    compared = [cell for cell in cells if not any("nbval" in tag for tag in cell.metadata.get("tags", []))]
    assert any(cell.outputs for cell in compared)


def test_outputs_hold_no_error_and_no_path_of_a_machine(cells):
    outputs = [output for cell in cells for output in cell.outputs]
    assert all(output.output_type != "error" for output in outputs)
    text = " ".join(output.get("text") or output.data.get("text/plain", "") for output in outputs)
    assert not re.findall(r"(?<![\w.])/\w+/\w+\S*|site-packages", text)


def test_no_stored_table_was_stale_when_the_outputs_were_made(cells):
    assert not [output for cell in cells for output in cell.outputs if "STALE" in output.get("text", "")]


def errors_beside_limits(cell):
    """Each (error, limit) in the tables that a cell shows: a report's row, or a frontier's rows."""
    for output in cell.outputs:
        text = output.get("data", {}).get("text/plain", "")
        if re.search(r"value +low +high +limit", text):
            yield from re.findall(r"^error +([\d.]+) +\S+ +\S+ +(\S+)(.*)", text, re.MULTILINE)
        if re.match(r" +error .*\nmax_error", text):
            rows = re.findall(r"^([\d.]+) +(\S+)(.*)", text, re.MULTILINE)
            yield from ((error, limit, rest) for limit, error, rest in rows)


def test_no_tolerance_would_hide_a_broken_limit():
    """Either the row says in a word that its limit is kept, or the tolerance can't reach the limit."""
    books = {name: nbformat.read(path, 4) for name, path in notebooks().items()}
    kept = [
        (name, "True" in rest or float(tag.removeprefix("tolerance=")) <= float(limit) - float(error))
        for name, book in books.items()
        for cell in book.cells
        for tag in cell.metadata.get("tags", [])
        if tag.startswith("tolerance=")
        for error, limit, rest in errors_beside_limits(cell)
        if float(error) <= float(limit)
    ]
    assert {"digits-under-limits", "your-data", "better-digits"} <= {name for name, _ in kept}
    assert not [name for name, is_checked in kept if not is_checked]


def test_the_reference_results_are_those_of_a_whole_default_run():
    manifest = json.loads((REFERENCE / "manifest.json").read_bytes())["notebooks"]
    assert list(manifest) == list(notebooks())
    for name, path in notebooks().items():
        assert json.dumps(manifest[name]["parameters"]) == json.dumps(defaults(nbformat.read(path, 4)))
        kept = set(manifest[name]["files"]) - {"model.mixlib"}  # its last bits follow the processor
        assert all((REFERENCE / name / file).exists() for file in kept)
    columns = ["paper", "item", "cell", "published"]
    ours, theirs = (
        pd.read_csv(p)[columns] for p in (REFERENCE / "scoreboard.csv", ROOT / "data/published.csv")
    )
    assert sorted(ours.itertuples(index=False)) == sorted(theirs.itertuples(index=False))


def test_a_tolerance_passes_only_numbers_that_are_within_it(tmp_path):
    cases = [  # stored, printed, tolerance, outcome
        ("error 0.050", "error 0.052", 0.002, "PASSED"),
        ("error  0.000 of 1,000", "error -0.001 of 1,000", 0.002, "PASSED"),
        ("error 0.050", "error 0.053", 0.002, "FAILED"),
        ("error 0.002", "error -0.002", 0.002, "FAILED"),
        ("0.050 agrees", "0.050 differs", 0.002, "FAILED"),
        ("error 0.050", "error nan", 0.002, "FAILED"),
        ("error 0.050", "error 0.050 0.050", 0.002, "FAILED"),
        ("error 0.050", "error 0.051", None, "FAILED"),
    ]
    cells = [
        new_code_cell(
            f"print({printed!r})",
            execution_count=1,
            outputs=[new_output("stream", text=f"{stored}\n")],
            metadata={"tags": [f"tolerance={tolerance}"] if tolerance else []},
        )
        for stored, printed, tolerance, _ in cases
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "cases.ipynb")
    shutil.copy(ROOT / "conftest.py", tmp_path)
    command = [sys.executable, "-m", "pytest", "-v", "--nbval", "--nbval-current-env"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"Cell \d+ (PASSED|FAILED)", output) == [case[-1] for case in cases], output


@pytest.mark.parametrize("fault", faults.FAULTS, ids=lambda fault: fault.name)
def test_each_planted_fault_still_has_its_one_place(fault):
    assert (ROOT / "mixlib" / fault.file).read_text("utf-8").count(fault.right) == 1
    assert (ROOT / fault.check).exists()
