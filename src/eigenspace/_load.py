"""`load`, which sits above every class that can be saved."""

import os
from typing import Any

from ._storage.codec import Saveable, read_model


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that its `save` method wrote.

    Nothing is unpickled and no code from the file is run.

    Parameters
    ----------
    path : path
        The `.npz` file.

    Returns
    -------
    model
        A fitted model of the class that was saved.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, not a saved model, or in a newer format.

    Examples
    --------
    >>> import tempfile
    >>> import eigenspace as es
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     es.Basis.dct((8, 8)).save(f"{folder}/dct.npz")
    ...     es.load(f"{folder}/dct.npz").shape
    (8, 8)
    """
    import eigenspace

    # A file can name only the public classes.
    public = {name: getattr(eigenspace, name) for name in eigenspace.__all__ if name[0].isupper()}
    classes = {name: value for name, value in public.items() if issubclass(value, Saveable)}
    return read_model(path, classes)
