"""Write files and folders all at once."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .errors import InputError
from .scenes.files import PathLike


@contextmanager
def _beside(path: Path) -> Iterator[Path]:
    """A scratch path on the same disk, from which a rename is atomic."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.partial-", dir=path.parent) as scratch:
        yield Path(scratch, "new")


@contextmanager
def atomic_file(path: PathLike) -> Iterator[TextIO]:
    """A text file that takes the place of `path` only once it is whole."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        with open(path, "w", encoding="utf-8") as file:
            yield file
        return
    with _beside(path.resolve()) as scratch:
        with open(scratch, "w", encoding="utf-8") as file:
            yield file
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path.resolve())


@contextmanager
def atomic_folder(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """A folder that appears at `path` only once it is whole."""
    path = Path(path).resolve()
    if path.is_file() or (not overwrite and path.exists() and any(path.iterdir())):
        raise InputError(f"{path} exists; name a new folder")
    with _beside(path) as scratch:
        scratch.mkdir()
        yield scratch
        if path.exists() and overwrite:
            path.rename(scratch.with_name("old"))
        scratch.rename(path)
