"""That the environment files agree, and that a wheel holds the whole workbook."""

import re
import subprocess
import sys
import tomllib
import zipfile

import yaml
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

from mixlib.datasets import ROOT, verify_data
from mixlib.workbook.running.project import linked_files

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = PROJECT["dependencies"] + sum(PROJECT["optional-dependencies"].values(), [])


def test_the_conda_environment_agrees_with_pyproject():
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    # conda-forge's matplotlib-base leaves out Qt.
    conda = [line.replace("matplotlib-base", "matplotlib") for line in conda]
    *from_pypi, itself = pip["pip"]
    assert sorted(conda + from_pypi) == sorted([*REQUIRED, "pip", "python" + PROJECT["requires-python"]])
    assert itself == "--editable ."


def test_the_lock_file_pins_every_requirement_by_name_and_version_only():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    assert all(re.fullmatch(r"[\w-]+==[\w.]+( ; [^/]+)?", line) for line in lines)
    for requirement in map(Requirement, REQUIRED):
        pins = [line.split()[0].split("==")[1] for line in lines if line.startswith(f"{requirement.name}==")]
        assert pins and all(pin in requirement.specifier for pin in pins), requirement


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
