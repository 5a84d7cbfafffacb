"""Finding the rows that depend on each other, where the user has named no groups."""

import pickle
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from mixlib.checks import USERS_FRAME
from mixlib.decide.problem import unrelated
from mixlib.folds import FEW_LEVELS, copies_as_subjects
from mixlib.jit import Array
from mixlib.prepare.schema import as_frame, is_frame

DENSE_COLUMNS = 200  # a sparse table this narrow is compared cell by cell, and a wider one by a checksum
TRIED_ROWS = 25  # enough for a median
GLANCE = 1000  # rows, to tell a column's scale and whether it is continuous
JUMP = 3  # from one neighbour's distance to the next; independent rows give under 2, in two columns or more


def number_copies(X: Any, n_rows: int, classes: Array | None = None) -> Array:
    """`copies_as_subjects` for whatever a classifier may take: text, empty cells, images or sparse rows."""
    return pd.factorize(copies_as_subjects(_as_numbers(X, n_rows), classes))[0]


def warn_of_near_copies(X: Any, classes: Array) -> None:
    """If the typical row has a few others of its class that are far nearer to it than the rest."""
    X = _as_numbers(X, len(classes))
    glance = pd.DataFrame(X[:: 1 + len(X) // GLANCE]).replace([-np.inf, np.inf], np.nan)
    spread = glance.std().to_numpy()
    fine = (glance.nunique() > 2 * FEW_LEVELS).to_numpy() & np.isfinite(spread)
    if fine.sum() < 2:
        return
    Z = np.nan_to_num((X[:, fine] - glance.mean().to_numpy()[fine]) / spread[fine], posinf=0, neginf=0)
    jumps = []
    for row in np.linspace(0, len(Z) - 1, TRIED_ROWS, dtype=int):
        distances = np.unique(np.linalg.norm(Z[classes == classes[row]] - Z[row], axis=1))
        nearest = distances[1 : 1 + 2 * FEW_LEVELS]
        jumps.append((nearest[1:] / nearest[:-1]).max(initial=1))
    if np.median(jumps) > JUMP:
        warnings.warn(
            "Most rows have near copies, as the visits of one patient would. The limits may not hold "
            "unless fit gets groups. A search passes them on only under metadata routing.",
            stacklevel=USERS_FRAME,
        )


def _as_numbers(X: Any, n_rows: int) -> Array:
    """A matrix in which rows are equal where those of X are."""
    if issparse(X):
        X = X.toarray() if X.shape[1] <= DENSE_COLUMNS else X @ unrelated(X.shape[1])
    try:
        table = as_frame(X if is_frame(X) else np.ma.asarray(X).reshape(n_rows, -1))
        columns = [
            cells if cells.dtype.kind in "fiu" else pd.factorize(cells)[0] for _, cells in table.items()
        ]
    except (TypeError, ValueError):  # rows of unequal shapes, or cells that can't be hashed
        rows = X.to_numpy() if is_frame(X) else X
        columns = [pd.factorize(pd.Series([pickle.dumps(row) for row in rows]))[0]]
    return pd.DataFrame(dict(enumerate(columns or [range(n_rows)]))).to_numpy(float, na_value=np.nan)
