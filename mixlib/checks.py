"""Checks of input that every estimator shares. Their errors name the cause."""

from collections.abc import Callable
from functools import wraps
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from mixlib.jit import Array, in_pieces, inner_kernel

GIB = 2**30
MAX_BYTES = 8 * GIB
DOUBLE = 8  # bytes
USERS_FRAME = 5  # a warning's stacklevel, two calls within a `fit`
LARGEST = 1e150  # beyond it, squares overflow
P = ParamSpec("P")
T = TypeVar("T")


def require_memory(n_bytes: float, what: str) -> None:
    """Refuse a request before any of it is allocated."""
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"{what} would take {n_bytes / GIB:,.1f} GiB of memory, "
            f"over the limit of {MAX_BYTES / GIB:g} GiB (mixlib.checks.MAX_BYTES)."
        )


def all_or_nothing(fit: Callable[P, T]) -> Callable[P, T]:
    """Make a `fit` that fails or is interrupted leave its estimator as it was."""

    @wraps(fit)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        state = vars(args[0])
        before = state.copy()
        try:
            return fit(*args, **kwargs)
        except BaseException as error:
            state.clear()
            state.update(before)
            # numba wraps a Ctrl-C that arrives while a kernel returns arrays.
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            raise

    return guarded


def check_count(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def check_amount(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be a finite number, at least 0, not {value!r}.")
    return float(value)


def check_per_column(value: Any, name: str, d: int, keyword: str, zero: bool = False) -> Array | None:
    """A number or one for each column, as an array (d,). None if `value` is the keyword."""
    if isinstance(value, str) and value == keyword:
        return None
    array = np.asarray(value)
    if array.dtype.kind in "iuf" and array.shape in ((), (d,)):
        array = array * np.ones(d)
        if (array.min() > 0 or (zero and array.min() == 0)) and array.max() < np.inf:
            return array
    raise ValueError(
        f"{name} must be {keyword!r}, a positive number or one for each of {d} columns, not {value!r}."
    )


def check_array(value: Any, name: str, shape: tuple[int, ...]) -> Array:
    array = np.array(value, dtype=np.float64, order="C")
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, with no NaN.")
    return array


def check_choice(value: Any, name: str, choices: Any) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_rows(estimator: Any, X: Any, *, reset: bool) -> Array:
    """`X` as C-ordered float64, with NaN in its empty and masked cells.

    With `reset` the estimator learns the columns. Otherwise they must match those that it learned.
    """
    state = vars(estimator)
    if not reset and "n_features_in_" not in state:
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet: call fit first.")
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    # scikit-learn's validation takes longer than scoring a row, so a plain array of the right shape skips it.
    plain = type(X) is np.ndarray and X.dtype.kind in "fiu" and X.ndim == 2 and X.size > 0
    if plain and "feature_names_in_" not in state and (reset or X.shape[1] == state["n_features_in_"]):
        estimator.n_features_in_ = X.shape[1]
    else:
        for name, column in X.items() if isinstance(X, pd.DataFrame) else ():
            if (
                column.dtype.kind not in "biuf"
                and pd.api.types.infer_dtype(column.astype(object)) == "string"
            ):
                raise ValueError(f"The column {name!r} holds text. Leave it out, or encode it as numbers.")
        X = validate_data(estimator, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
    return check_sizes(X, state.get("feature_names_in_"))


def check_sizes(X: Array, names: Any) -> Array:
    """X in the one layout for which kernels are compiled, unless a value is too large."""
    X = np.require(X, np.float64, ["C", "A", "W"])
    if _count(X, LARGEST, False):
        row, j = np.argwhere(abs(X) > LARGEST)[0].tolist()
        raise ValueError(
            f"X holds {X[row, j]} in column {j if names is None else names[j]!r}, row {row}. "
            f"Values can't be infinite or beyond {LARGEST:g}. Use NaN for a missing value."
        )
    return X


def has_missing(X: Array) -> bool:
    return _count(X, np.inf, True) > 0


def _count(X: Array, limit: float, missing: bool) -> int:
    """The cells beyond `limit` in size, and the missing ones if asked: one pass, with no copy."""
    cells = X.ravel()
    return sum(in_pieces(lambda a, b: _count_cells(cells[a:b], limit, missing), len(cells), 2 * len(cells)))


@inner_kernel
def _count_cells(cells: Array, limit: float, missing: bool) -> int:
    count = 0
    for i in range(len(cells)):
        count += (abs(cells[i]) > limit) | (missing & np.isnan(cells[i]))
    return count


def _plain_labels(y: Any, n_rows: int) -> Array:
    """Labels as a flat array. Left alone, pandas' nullable integers and booleans would become floats."""
    if isinstance(y, pd.Series) and pd.api.types.infer_dtype(y.astype(object)) in ("integer", "boolean"):
        y = y.tolist()
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(y)} labels.")
    return y


def check_labels(y: Any, n_rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's index into them."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    missing = np.flatnonzero(np.asarray(pd.isna(np.asarray(y, dtype=object if type(y) is list else None))))
    if len(missing):
        raise ValueError(f"The label of row {missing[0]} is missing (NaN or None).")
    y = _plain_labels(y, n_rows)
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y holds only one class, {classes[0]}. A classifier needs two or more.")
    return classes, codes


def label_indices(classes: Array, y: Any, n_rows: int) -> Array:
    """Each label's index into classes that are already known."""
    y = _plain_labels(y, n_rows)
    found = pd.Index(classes).get_indexer(y)
    if (found < 0).any():
        row = found.argmin()
        raise ValueError(
            f"Row {row} has the label {y.tolist()[row]!r}, which is not among {classes.tolist()}."
        )
    return found


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError("sample_weight must be finite and not negative, and the weights can't all be zero.")
    return weights
