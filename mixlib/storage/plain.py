"""What skops can't store, taken apart into what it can."""

import io
import pickle
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype
from pandas.api.typing import NaTType, NAType
from scipy import stats
from scipy.interpolate import BSpline
from sklearn.utils.metadata_routing import MetadataRequest


def _request_parts(request: MetadataRequest) -> tuple[str, dict[str, Any]]:
    """Its owner goes by name, since that holds the request in turn, and skops can't store a cycle."""
    owner = request.owner if isinstance(request.owner, str) else type(request.owner).__name__
    return owner, {name: x.requests for name, x in vars(request).items() if getattr(x, "requests", None)}


def _request(owner: str, requests: dict[str, Any]) -> MetadataRequest:
    request = MetadataRequest(owner=owner)
    for method, wanted in requests.items():
        getattr(request, method).requests.update(wanted)
    return request


# Each kind's type, its parts, and what makes it from them. The first type that fits is taken.
KINDS: dict[str, tuple[Any, Any, Any]] = {
    "dict": (dict, lambda x: (list(x.items()),), dict),  # JSON would turn the key False into "false"
    "frame": (pd.DataFrame, lambda x: ({name: c.array for name, c in x.items()}, x.index), pd.DataFrame),
    "series": (pd.Series, lambda x: (x.array, x.index, None, x.name), pd.Series),
    "index": (pd.Index, lambda x: (x.to_numpy(), x.dtype, False, x.name), pd.Index),
    "array": (ExtensionArray, lambda x: (np.asarray(x), x.dtype), pd.array),
    "categorical": (pd.CategoricalDtype, lambda x: (x.categories, x.ordered), pd.CategoricalDtype),
    "dtype": (ExtensionDtype, lambda x: (str(x),), pd.api.types.pandas_dtype),
    "interval": (pd.Interval, lambda x: (x.left, x.right, x.closed), pd.Interval),
    "period": (pd.Period, lambda x: (x.start_time, x.freqstr), pd.Period),
    "timedelta": (pd.Timedelta, lambda x: (x.to_timedelta64(),), pd.Timedelta),
    "timestamp": (
        pd.Timestamp | NaTType,
        lambda x: (x.isoformat(), x.tzinfo and str(x.tzinfo)),
        lambda text, zone: pd.Timestamp(text, tz=zone),
    ),
    "NA": (NAType, lambda x: (), lambda: pd.NA),
    "spline": (BSpline, lambda x: (x.t, x.c, x.k, x.extrapolate), BSpline),
    "request": (MetadataRequest, _request_parts, _request),
    "distribution": (  # as a randomised search has
        stats.distributions.rv_frozen,
        lambda x: (x.dist.name, x.args, x.kwds),
        lambda name, args, keywords: getattr(stats, name).freeze(*args, **keywords),
    ),
}


class Plain:
    """Stands in a file for one of the `KINDS`. `Plain(kind, *parts)` is the thing itself again."""

    def __new__(cls, kind: str, *parts: Any) -> Any:
        return KINDS[kind][-1](*parts)


def with_stand_ins(model: Any) -> Any:
    """A copy of the model that holds a `Plain` in place of each of these things."""
    _TakeApart(copy := io.BytesIO()).dump(model)
    return _StandIn(io.BytesIO(copy.getvalue())).load()


class _TakeApart(pickle.Pickler):
    def persistent_id(self, x: Any) -> Any:
        if isinstance(x, dict) and all(type(key) is str for key in x):
            return None
        return next(
            ((name, *parts(x)) for name, (kind, parts, _) in KINDS.items() if isinstance(x, kind)), None
        )


class _StandIn(pickle.Unpickler):
    def persistent_load(self, parts: Any) -> Plain:
        # skops stores an object as the call that its __reduce__ gives.
        vars(plain := object.__new__(Plain)).update(__reduce__=lambda: (Plain, parts))
        return plain
