"""Refusing a notebook's parameter, by its name, if it has the wrong type or range."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple


class Faults(ValueError):
    """All that is wrong with the user's parameters and files. Jupyter shows it without a traceback."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return self.args[0]
        listed = "".join(f"\n{i}. {fault}" for i, fault in enumerate(self.args, 1))
        return f"There are {len(self.args)} things to correct:{listed}"

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


class Kind(NamedTuple):
    """The values that a parameter may take, in words and as a test. `a | b` allows either kind."""

    description: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Kind") -> "Kind":
        return Kind(
            f"{self.description}, or {other.description}", lambda x: self.allows(x) or other.allows(x)
        )


def _bounded(noun: str, base: type, least: float, most: float) -> Kind:
    bounds = f"of at least {least:,}" if most == math.inf else f"from {least:,} to {most:,}"

    def allows(x: Any) -> bool:
        is_number = isinstance(x, base) and not isinstance(x, bool)
        return is_number and least <= x <= most and x != math.inf

    return Kind(f"{noun} {bounds}", allows)


def whole(least: int = 0, most: float = math.inf) -> Kind:
    return _bounded("a whole number", Integral, least, most)


def number(least: float = 0, most: float = math.inf) -> Kind:
    return _bounded("a number", Real, least, most)


def one_of(*choices: Any) -> Kind:
    return Kind(
        " or ".join(map(repr, choices)), lambda x: any(type(x) is type(c) and x == c for c in choices)
    )


def list_of(item: Kind, length: int | None = None, least: int = 1, distinct: bool = False) -> Kind:
    """A list of exactly `length` items, or else of at least `least`."""

    def allows(x: Any) -> bool:
        if not (isinstance(x, list | tuple | range) and all(map(item.allows, x))):
            return False
        repeats = distinct and len(set(x)) < len(x)
        return not repeats and (len(x) >= least if length is None else len(x) == length)

    count = f"{least} or more" if length is None else length
    items = "one value," if length == 1 else f"{count} {'different ' * distinct}values, each"
    return Kind(f"a list of {items} {item.description}", allows)


FLAG = one_of(True, False)
SEED = whole(0, 2**31)


def parameter_faults(values: Mapping[str, Any], kinds: Mapping[str, Kind]) -> dict[str, str]:
    """A message for each parameter that is not of its kind."""
    return {
        name: f"The parameter {name} must be {kind.description}, not {values[name]!r}."
        for name, kind in kinds.items()
        if not kind.allows(values[name])
    }


def check_parameters(values: Mapping[str, Any], **kinds: Kind) -> None:
    """Raise one ValueError that names each parameter that is not of its kind.

    Parameters
    ----------
    values : mapping
        The parameters by name. In a notebook, `globals()`.
    **kinds : Kind
        From `whole`, `number`, `one_of` and `list_of`, or `FLAG` or `SEED`.

    Examples
    --------
    >>> try:
    ...     check_parameters({"n_sets": 0}, n_sets=whole(2))
    ... except ValueError as error:
    ...     print(error)
    The parameter n_sets must be a whole number of at least 2, not 0.
    """
    if faults := parameter_faults(values, kinds):
        raise Faults(*faults.values())
