"""Saving a model in a versioned file, which can be opened without running any code from it.

A file is the line `mixlib model 2`, and then an archive of JSON and NumPy arrays that skops writes. Its
JSON has a *node* for each object. There, mixlib's types go by their name alone, and what skops can't store is
a `Plain`. Opening a file builds only what `names` allows, and `migrations` brings each object up to date.
"""

import io
import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import sklearn

from mixlib.storage.estimator import FORMAT
from mixlib.storage.migrations import Node, redirect, saved_version
from mixlib.storage.names import HOMES, is_trusted
from mixlib.storage.plain import with_stand_ins


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a model to a file, for `load`. The file is either written whole or left as it was.

    Parameters
    ----------
    model : estimator or Rule
        Any of mixlib's, which may hold or be held in scikit-learn's. Classes and functions of your own, or of
        other packages, are refused by name, because loading them would run their code.
    path : str or Path
        By custom it ends in `.mixlib`.

    Examples
    --------
    >>> from mixlib import Parzen
    >>> with TemporaryDirectory() as folder:
    ...     save(Parzen().fit([[0.0], [1.0], [3.0]]), f"{folder}/model.mixlib")
    ...     load(f"{folder}/model.mixlib").n_features_in_
    1
    """
    import skops.io  # it imports all of scikit-learn

    try:
        archive = _changed(skops.io.dumps(with_stand_ins(model)), _by_name, ZIP_DEFLATED)
        _open(archive, [])  # so that no file is written that can't be opened
    except Exception as error:  # of pickle or skops, and most often a type that isn't trusted
        raise ValueError(f"This model holds what mixlib.load won't open, so use pickle: {error}") from error
    write_whole(Path(path), b"mixlib model %d\n" % FORMAT + archive)


def load(path: str | os.PathLike) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    estimator or Rule

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, is from a newer mixlib, or holds a type that isn't trusted.
        Also if this scikit-learn can't rebuild a part that another version of it saved.

    Examples
    --------
    >>> from mixlib import GaussianMixture
    >>> with TemporaryDirectory() as folder:
    ...     save(GaussianMixture(3), f"{folder}/model.mixlib")
    ...     load(f"{folder}/model.mixlib")
    GaussianMixture(n_components=3)
    """
    if not (found := re.fullmatch(rb"mixlib model (\d+)\r?\n(.*)", Path(path).read_bytes(), re.DOTALL)):
        raise ValueError(f"{path} is not a file of mixlib.save. For a pickle, use mixlib.load_pickle.")
    if int(found[1]) > FORMAT:
        raise ValueError(f"{path} was saved by a newer mixlib, in format {int(found[1])}. Upgrade mixlib.")
    nodes: list[Node] = []
    try:
        return _open(found[2], nodes)
    except Exception as error:  # damage can show as an error of zipfile, zlib, json, NumPy or skops
        cause = "is damaged, or holds what mixlib won't open"
        if others := set(map(saved_version, nodes)) - {None, sklearn.__version__}:
            cause = f"is from scikit-learn {others.pop()}, and {sklearn.__version__} can't open a part of it"
        raise ValueError(f"{path} {cause}: {error}") from error


def _open(archive: bytes, nodes: list[Node]) -> Any:
    """The model in an archive. `nodes` gathers its nodes, which tell the cause of a failure too."""
    import skops.io

    def by_module(node: Node) -> Node:
        if node["__module__"].partition(".")[0] == "mixlib":  # format 1 has the module of its day
            node["__module__"] = HOMES.get(node["__class__"], "mixlib")
        nodes.extend([node, redirected := redirect(node)])
        return redirected

    archive = _changed(archive, by_module, ZIP_STORED)
    named = {(node["__module__"], node["__class__"]) for node in nodes}
    return skops.io.loads(archive, trusted=[".".join(name) for name in named if is_trusted(*name)])


def _by_name(node: Node) -> Node:
    return node | {"__module__": "mixlib"} if node["__module__"].startswith("mixlib.") else node


def _changed(archive: bytes, change: Callable[[Node], Node], compression: int) -> bytes:
    """An archive with each of its nodes changed."""
    with ZipFile(io.BytesIO(archive)) as old, ZipFile(changed := io.BytesIO(), "w", compression) as new:
        members = {name: old.read(name) for name in old.namelist()}
        root = json.loads(
            members.pop("schema.json"),
            object_hook=lambda x: change(x) if isinstance(x.get("__loader__"), str) else x,
        )
        for name, content in {"schema.json": json.dumps(root).encode(), **members}.items():
            new.writestr(name, content)
    return changed.getvalue()


def load_pickle(path: str | os.PathLike[str]) -> Any:
    """Open what any version of mixlib stored with pickle or joblib, in today's form.

    Like `pickle.load`, this runs whatever the file tells it to, so use it only on files that you trust.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    What was stored: an estimator, a rule, or anything that holds them, such as a pipeline.

    Examples
    --------
    >>> import joblib
    >>> from mixlib import GradientFeatures
    >>> with TemporaryDirectory() as folder:
    ...     (path,) = joblib.dump(GradientFeatures(grid_size=4), f"{folder}/model.joblib")
    ...     load_pickle(path)
    GradientFeatures(grid_size=4)
    """
    from mixlib.storage.pickles import unpickle  # it builds on parts of joblib that may change

    return unpickle(os.fspath(path))


def write_whole(path: Path, content: bytes) -> None:
    """Write a file under another name and then rename it, so that a failure leaves no part of one.

    A file that is replaced keeps its mode. Until then, the folder hides the new one from other users.
    """
    with TemporaryDirectory(prefix=".incoming-", dir=path.parent) as folder:
        (incoming := Path(folder, path.name)).write_bytes(content)
        if path.exists():
            shutil.copymode(path, incoming)
        os.replace(incoming, path)
