"""NASA's AutoClass C, driven through its files. It seeds itself from the clock, so its lesser tries vary.

Run alone, this writes the fixture of tests/test_autoclass_c.py.
"""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from mixlib.jit import Array

SEARCH = """interactive_p = false
break_on_warnings_p = false
force_new_search_p = true
save_compact_p = false
n_save = {saved}
max_n_tries = 10
"""
RECIPES = {  # each table is RandomState(seed).normal(means, deviations), with `counts` rows of each cluster
    "apart": {
        "seed": 0,
        "counts": [150, 100, 50],
        "means": [[0, 0, 50], [8, 1, 80], [0, 9, 20]],
        "deviations": [[1, 1, 10], [0.5, 2, 5], [1.5, 0.7, 8]],
        "error": [0.01, 0.02, 0.1],
    },
    "overlapping, one thinner than the error allows": {
        "seed": 1,
        "counts": [200, 200, 100],
        "means": [[0, 0], [3, 1], [-1, 4]],
        "deviations": [[1, 1], [1, 0.5], [0.05, 1]],
        "error": [0.03, 0.03],
    },
}


def search(X: Array, error: Array, saved: int = 1) -> list[dict[str, Any]]:
    """The `saved` best of ten tries, best first, with the scores and parameters that the program wrote."""
    d = X.shape[1]
    attributes = "".join(f'{j} real location "x{j}" error {error[j]:.9f}\n' for j in range(d))
    files = {
        "t.hd2": f"num_db2_format_defs 2\nnumber_of_attributes {d}\nseparator_char ' '\n{attributes}",
        "t.model": f"model_index 0 1\nsingle_normal_cn {' '.join(map(str, range(d)))}\n",
        "t.s-params": SEARCH.format(saved=saved),
    }
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "t.db2"), X, fmt="%.9g")
        for name, text in files.items():
            Path(folder, name).write_text(text)
        command = ["autoclass", "-search", "t.db2", *files]
        run = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if run.returncode:
            raise RuntimeError(f"AutoClass C failed:\n{run.stdout[-1000:]}{run.stderr[-1000:]}")
        results = Path(folder, "t.results").read_text()
    return [_read(text, d) for text in re.split(r"^clsf_DS \d+$", results, flags=re.MULTILINE)[1:]]


def _read(text: str, d: int) -> dict[str, Any]:
    def column(heading: str, index: int) -> Array:
        return np.array([float(line.split()[index]) for line in re.findall(f"\n{heading}\n(.*)", text)])

    return {
        "score": column("log_p_x_h_pi_theta, log_a_x_h", 1).item(),
        "weights": column("w_j, pi_j", 1).tolist(),
        "means": column("weighted_mean, weighted_var, mean", 2).reshape(-1, d).tolist(),
        "variances": column("sigma, log_sigma, variance, .*", 2).reshape(-1, d).tolist(),
    }


def main() -> None:
    lines = []
    for name, recipe in RECIPES.items():
        means, deviations = (np.repeat(recipe[key], recipe["counts"], 0) for key in ("means", "deviations"))
        X = np.random.RandomState(recipe["seed"]).normal(means, deviations)  # a stream that NumPy keeps fixed
        found = search(X, recipe["error"], saved=3)
        lines.append(json.dumps({"name": name, "recipe": recipe, "found": found}))
    (Path(__file__).parents[1] / "tests" / "autoclass_c.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
