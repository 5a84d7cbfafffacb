"""Plants one fault at a time in a copy of the project, and shows that a check of `make test` turns red.

Run it with `make faults`. Words after the script's name choose the faults whose names hold them.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Fault(NamedTuple):
    name: str
    file: str  # under mixlib/
    right: str
    wrong: str
    check: str  # the test file or notebook that must notice


FAULTS = [
    Fault(
        "Plain descent climbs its gradient",
        "workbook/chen/descent.py",
        "descend(objective, self.learning_rate)",
        "descend(objective, -self.learning_rate)",
        "notebooks/08-claims.ipynb",
    ),
    Fault(
        "Adam climbs its gradient",
        "classify/train.py",
        "parameters[i] -= rate",
        "parameters[i] += rate",
        "notebooks/01-chen.ipynb",
    ),
    Fault(
        "The recipe does no training",
        "workbook/chen/recipe.py",
        "    return last\n",
        "    return start\n",
        "notebooks/08-claims.ipynb",
    ),
    Fault(
        "The variance floor is ten times too large",
        "workbook/chen/recipe.py",
        "reg_covar=floor * ",
        "reg_covar=10 * floor * ",
        "notebooks/08-claims.ipynb",
    ),
    Fault(
        "MCE and MMP are swapped",
        "workbook/chen/recipe.py",
        '{"MCE": MCE, "MMP": MMP}',
        '{"MCE": MMP, "MMP": MCE}',
        "notebooks/08-claims.ipynb",
    ),
    Fault(
        "The arm with moment normalisation uses the box",
        "workbook/chen/arms.py",
        'Arm(normalization="moment")',
        "Arm()",
        "notebooks/08-claims.ipynb",
    ),
    Fault(
        "AutoClass's search ignores the error of measurement",
        "workbook/chen/sizes.py",
        "error * spread",
        "ERROR_PER_SPREAD * spread",
        "notebooks/01-chen.ipynb",
    ),
    Fault(
        "The search for full covariances fits orthogonal ones",
        "workbook/chen/tuning.py",
        "seed, floor, self.kind)",
        "seed, floor)",
        "notebooks/07-future-work.ipynb",
    ),
    Fault(
        "DigitClassifier distorts nothing",
        "images/classifier.py",
        "recipe.distortion if i else 0",
        "0",
        "notebooks/06-better-digits.ipynb",
    ),
    Fault(
        "The margin favours the true class",
        "classify/criteria.py",
        "scores - self.margin * truth",
        "scores + self.margin * truth",
        "notebooks/06-better-digits.ipynb",
    ),
    Fault(
        "The two estimators are swapped",
        "workbook/toys/trials.py",
        "DENSITIES[estimator], X",
        'DENSITIES["parzen" if estimator == "gmm" else "gmm"], X',
        "notebooks/02-jrad.ipynb",
    ),
    Fault(
        "The plug-in rule has multipliers of zero",
        "decide/solver.py",
        "rows.cost(prices), rows.slope * binding",
        "rows.cost(0 * prices), rows.slope * binding",
        "notebooks/02-jrad.ipynb",
    ),
    Fault(
        "The calibrated rule answers with multipliers of zero",
        "decide/calibration.py",
        "problem.answer(posteriors, rule.cost, rule.slope)",
        "problem.answer(posteriors, problem.table[0], rule.slope)",
        "notebooks/04-digits-under-limits.ipynb",
    ),
    Fault(
        "The holdout leaves no margin",
        "decide/calibration.py",
        "(judged.p_values <= delta).all()",
        "(judged.p_values <= 0.5).all()",
        "notebooks/10-triage.ipynb",
    ),
    Fault(
        "A subject's rows count as independent",
        "decide/bounds.py",
        "elif n < len(costs) and",
        "elif (n := len(costs)) < 0 and",
        "notebooks/10-triage.ipynb",
    ),
]


def first_failure(fault: Fault) -> str:
    """The first check that fails with the fault planted, or "" if none does."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "project")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "site", "results"))
        source = copy / "mixlib" / fault.file
        source.write_text(source.read_text("utf-8").replace(fault.right, fault.wrong), "utf-8")
        command = [sys.executable, "-m", "pytest", "-x", "--nbval", "--nbval-current-env", fault.check]
        environment = os.environ | {"PYTHONPATH": str(copy)}
        output = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True).stdout
    return "".join(re.findall(r"^FAILED (\S+(?: \d+)?)", output, re.MULTILINE))


def main(words: list[str]) -> bool:
    chosen = [fault for fault in FAULTS if all(word in fault.name for word in words)]
    noticed = 0
    for fault in chosen:
        failure = first_failure(fault)
        noticed += bool(failure)
        print(f"{fault.name}: {f'red at {failure}' if failure else 'NOT NOTICED'}", flush=True)
    print(f"{noticed} of {len(chosen)} planted faults turned a check red.")
    return noticed == len(chosen) > 0


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
