"""That the environment files agree, and that a wheel holds the whole workbook."""

import ast
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import yaml
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mixlib.datasets import ROOT, verify_data
from mixlib.workbook.running.project import linked_files

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = PROJECT["dependencies"] + sum(PROJECT["optional-dependencies"].values(), [])


def test_the_conda_environment_agrees_with_pyproject():
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    # conda-forge's matplotlib-base leaves out Qt, and it spells some names with an underscore.
    conda = [line.replace("matplotlib-base", "matplotlib").replace("_", "-") for line in conda]
    *from_pypi, itself = pip["pip"]
    assert sorted(conda + from_pypi) == sorted([*REQUIRED, "pip", "python" + PROJECT["requires-python"]])
    assert itself == "--editable ."


def test_the_lock_file_pins_every_requirement_by_name_and_version_only():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    assert all(re.fullmatch(r"[\w-]+==[\w.]+( ; [^/]+)?", line) for line in lines)
    for requirement in map(Requirement, REQUIRED):
        pins = [line.split()[0].split("==")[1] for line in lines if line.startswith(f"{requirement.name}==")]
        assert pins and all(pin in requirement.specifier for pin in pins), requirement


def test_every_requirement_has_a_floor():
    assert [line for line in REQUIRED if ">=" not in line] == []


def imported_names():
    """The dotted name of everything that mixlib imports from other libraries."""
    names = set()
    for path in (ROOT / "mixlib").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return {name for name in names if name.split(".")[0] != "mixlib"}


def test_no_private_name_of_another_library_is_imported():
    names = imported_names()
    assert "sklearn.base.clone" in names
    assert [name for name in names if re.search(r"(^|\.)_(?!_)", name)] == []


def test_every_library_that_is_imported_is_required():
    required = {Requirement(line).name for line in REQUIRED}
    providers = packages_distributions()
    for module in {name.split(".")[0] for name in imported_names()} - sys.stdlib_module_names:
        assert required & set(map(canonicalize_name, providers.get(module, [module]))), module


def test_the_citation_names_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_bytes())["version"] == PROJECT["version"]


def test_every_data_file_has_a_checksum():
    files = {path.relative_to(ROOT / "data").as_posix() for path in (ROOT / "data").rglob("[!.]*.*")}
    assert set(verify_data()) == files - {"README.md"}


def test_the_wheel_carries_the_data_the_notebooks_and_what_they_link_to(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    names = set(zipfile.ZipFile(wheel).namelist())
    patterns = "data/**/*.gz", "data/[!.]*.*", "data/SHA256SUMS", "notebooks/*.ipynb", "figures/stored/*"
    for path in (path for pattern in patterns for path in ROOT.glob(pattern)):
        assert f"mixlib/_bundled/{path.relative_to(ROOT).as_posix()}" in names
    for name in linked_files():  # or the site would have dead links
        assert name in names or f"mixlib/_bundled/{name}" in names
    assert {name.split("/")[0] for name in names} == {"mixlib", f"mixlib-{PROJECT['version']}.dist-info"}


def test_the_estimators_import_nothing_of_the_workbook():
    code = "import sys; from mixlib import *; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    heavy = "mixlib.workbook matplotlib IPython ipykernel ipywidgets papermill nbformat jupyter_client dask"
    assert "mixlib" in loaded.split() and not set(heavy.split()) & set(loaded.split())
