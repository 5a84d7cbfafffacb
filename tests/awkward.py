"""Seeded tables that combine the ways in which real ones are awkward. One signal settles the class."""

import numpy as np
import pandas as pd


def measured(rng, y):
    return rng.normal(50 + 16 * y, 4)


def levels(rng, y, count):
    """Whole numbers that each belong to one class, in no order."""
    owners = rng.permutation(np.arange(count) % (y.max() + 1))
    return np.array([rng.choice(np.flatnonzero(owners == c)) for c in y])


def difference(rng, y):
    start = rng.uniform(0, 1e5, len(y))
    return {"start": start, "end": start + measured(rng, y)}


def two_scales(rng, y):
    celsius = measured(rng, y)
    return {"celsius": np.where(rng.random(len(y)) < 0.4, np.nan, celsius), "fahrenheit": 1.8 * celsius + 32}


def parts(rng, y):
    first, total = rng.normal(0, 30, len(y)), measured(rng, y)
    return {"part": first, "rest": total - first, "total": total}


def special(*values):
    """Every class but the first has a value of its own, in place of a reading."""
    return lambda rng, y: {"reading": np.where(y, np.array([0, *values])[y], rng.normal(500, 20, len(y)))}


SIGNALS = {
    "measured": lambda rng, y: {"size": measured(rng, y)},
    "skewed": lambda rng, y: {"income": np.exp(measured(rng, y) / 8)},
    "rounded": lambda rng, y: {"age": (measured(rng, y) / 5).round().astype(int)},
    "with a unit": lambda rng, y: {"girth": [f"{x:.1f} cm" for x in measured(rng, y)]},
    "booleans": lambda rng, y: {"first": y == 1, "second": y == 2},
    "words": lambda rng, y: {
        "colour": np.array(["red", "NA", "None", "blue", "grey", "tan"])[levels(rng, y, 6)]
    },
    "numbers and a word": lambda rng, y: {"doors": np.array(["2", "3", "4", "5more"])[levels(rng, y, 4)]},
    "padded codes": lambda rng, y: {"ward": [f"{x:03}" for x in levels(rng, y, 9)]},
    "many levels": lambda rng, y: {"product": [f"p{x}" for x in levels(rng, y, 80)]},
    "numbered levels": lambda rng, y: {"postcode": 1000 + levels(rng, y, 60)},
    "bands": lambda rng, y: {"band": pd.cut(measured(rng, y), [0, 50, 58, 66, 74, 200])},
    "a zero and a cap": special(0, 1023),
    "a zero and a gap": special(0, np.nan),
    "a code and a gap": special(-999, np.nan),
    "a difference": difference,
    "two scales": two_scales,
    "parts": parts,
}
NOISE = {
    "noise": lambda rng, n: rng.normal(size=n),
    "spend": lambda rng, n: (rng.lognormal(3, 1, n) * (rng.random(n) < 0.3)).round(2),
    "visits": lambda rng, n: rng.poisson(2, n),
    "constant": lambda rng, n: np.full(n, 7.0),
    "member": lambda rng, n: rng.random(n) < 0.3,
    "region": lambda rng, n: pd.Categorical(rng.choice(["north", "south", "east"], n)),
    "shop": lambda rng, n: [f"s{x}" for x in rng.integers(150, size=n)],
    "pressure": lambda rng, n: np.where(rng.random(n) < 0.1, -999, rng.normal(100, 10, n).round()),
    "charge": lambda rng, n: np.where(rng.random(n) < 0.02, "?", rng.normal(100, 10, n).round(2).astype(str)),
}


def table(seed, n=1200):
    """A DataFrame and its labels. Successive seeds take the signals in turn."""
    rng = np.random.default_rng(seed)
    y = rng.choice(count := rng.integers(2, 4), n, p=rng.dirichlet(np.full(count, 8)))
    columns = list(SIGNALS.values())[seed % len(SIGNALS)](rng, y)
    columns |= {
        name: NOISE[name](rng, n) for name in rng.choice(list(NOISE), rng.integers(1, 5), False).tolist()
    }
    X = pd.DataFrame(columns).sample(frac=1, axis=1, random_state=seed)
    X = X.mask(rng.random(X.shape) < rng.choice([0, 0.03, 0.2], X.shape[1]))
    return X, np.array(["ant", "bee", "cow"])[y]
