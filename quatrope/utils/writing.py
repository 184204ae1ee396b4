"""Write a file or a folder all at once: a kill or a full disk leaves the old one or the new one, whole."""

import contextlib
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from filelock import FileLock, Timeout

from .errors import InputError
from .files import PathLike

SCRATCH_PREFIX = ".partial-"


def _exclusively() -> FileLock:
    """Held for the moment in which a process rearranges a folder, as the ranks of one run may all save to it."""
    return FileLock(Path(tempfile.gettempdir(), f"quatrope-{zlib.crc32(os.fsencode(os.path.expanduser('~')))}.lock"))


def files_in(folder: Path) -> list[Path]:
    """All the files below `folder`, relative to it."""
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def _sync(path: Path) -> None:
    """A full disk may show only when the data is flushed."""
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


def _remove(folder: Path, name: Path) -> None:
    (folder / name).unlink()
    with contextlib.suppress(OSError):
        for parent in name.parents[:-1]:
            (folder / parent).rmdir()


def _clean_up(scratch: Path) -> None:
    """Turn the links that `_swap` made back into plain files, whichever step it reached, and delete `scratch`."""
    folder = scratch.parent
    for name in {*files_in(scratch / "old"), *files_in(scratch / "new")}:
        if (folder / name).is_symlink() and scratch.name in (folder / name).readlink().parts:
            if (folder / name).exists():
                (scratch / "live" / name).replace(folder / name)
            else:
                _remove(folder, name)
    shutil.rmtree(scratch, ignore_errors=True)


def _sweep(folder: Path, prefix: str) -> None:
    """Clean up after writers that were killed. One that is alive holds its lock."""
    for scratch in list(folder.iterdir()):
        if re.fullmatch(re.escape(prefix) + r"\w{8}", scratch.name) and scratch.is_dir():
            with contextlib.suppress(Timeout, PermissionError):
                with FileLock(scratch / "writer.lock", blocking=False):
                    pass
                _clean_up(scratch)


@contextlib.contextmanager
def _scratch(folder: Path, prefix: str) -> Iterator[Path]:
    """A scratch folder inside `folder`, and so on its disk, where a rename is atomic."""
    folder.mkdir(parents=True, exist_ok=True)
    with _exclusively():
        _sweep(folder, prefix)
        scratch = Path(tempfile.mkdtemp(prefix=prefix, dir=folder))
        alive = FileLock(scratch / "writer.lock")
        alive.acquire()
    try:
        yield scratch
    finally:
        with _exclusively():
            alive.release()
            _clean_up(scratch)


def _link(path: Path, target: Path, scratch: Path) -> None:
    """Make `path` a relative link to `target` in one step."""
    (scratch / "link").symlink_to(os.path.relpath(target, path.parent.resolve()))
    (scratch / "link").replace(path)


def _swap(scratch: Path, old: set[Path], new: set[Path]) -> None:
    """Replace the files `old` by `new` in one step, as any reader sees it, and leave the folder itself in place.

    Each name first becomes a link through `scratch/live`, which leads to the old files. Renaming that one link then
    switches them all. A link that leads nowhere reads as a missing file.
    """
    folder = scratch.parent
    for name in new:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    try:
        for name in old:
            (scratch / "old" / name).parent.mkdir(parents=True, exist_ok=True)
            os.link((folder / name).resolve(), scratch / "old" / name)
        (scratch / "live").symlink_to("old")
    except OSError:  # a file system without links, where the whole files are renamed one by one
        for name in new:
            (scratch / "new" / name).replace(folder / name)
        for name in old - new:
            _remove(folder, name)
        return
    for name in old | new:
        _link(folder / name, scratch / "live" / name, scratch)
    _link(scratch / "live", scratch / "new", scratch)
    _clean_up(scratch)


def is_empty(path: PathLike) -> bool:
    """Whether there is nothing at `path` but a folder and what a killed writer left in it."""
    path = Path(path)
    if not path.is_dir():
        return not path.exists()
    with _exclusively():
        _sweep(path, SCRATCH_PREFIX)
    return not any(path.iterdir())


@contextlib.contextmanager
def atomic_folder(path: PathLike, replaces: Callable[[Path], Iterable[Path]] = lambda staged: ()) -> Iterator[Path]:
    """An empty folder to write to, whose files then appear in `path` all at once.

    Args:
        path: the folder to write, which may hold other files.
        replaces: takes the staged folder, and gives the relative paths of the files that an earlier write left in
            `path`. Those are replaced or removed. Any other file is left alone, and one that is in the way is an error.
    """
    path = Path(path).resolve()
    if path.is_file():
        raise InputError(f"{path} is a file; name a folder to write")
    existed = path.exists()
    try:
        with _scratch(path, SCRATCH_PREFIX) as scratch:
            staged = scratch / "new"
            staged.mkdir()
            yield staged
            for name in files_in(staged):
                _sync(staged / name)
            with _exclusively():
                old = {name for name in replaces(staged) if (path / name).is_file()}
                new = set(files_in(staged))
                if taken := sorted(name for name in new - old if (path / name).exists()):
                    raise InputError(f"{path / taken[0]} exists, and quatrope did not write it; name another folder")
                _swap(scratch, old, new)
    except BaseException:
        if not existed:
            with contextlib.suppress(OSError):
                path.rmdir()
        raise


@contextlib.contextmanager
def atomic_file(path: PathLike) -> Iterator[TextIO]:
    """A text file that takes the place of `path` only once it is whole."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        with open(path, "w", encoding="utf-8") as file:
            yield file
        return
    path = path.resolve()
    with _scratch(path.parent, f".{path.name}{SCRATCH_PREFIX}") as scratch:
        with open(scratch / "file", "w", encoding="utf-8") as file:
            yield file
        _sync(scratch / "file")
        if path.exists():
            shutil.copymode(path, scratch / "file")
        (scratch / "file").replace(path)
