"""Any file of points, faces or RGB-D frames as a `Scan`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...utils.errors import InputError, located
from ..scan import Scan
from .frame_files import frame_files, is_frames, read_frames
from .mesh_files import gltf_files, obj_files, read_gltf, read_obj
from .ply import ply_files, read_ply_scan
from .point_fields import decoding
from .point_files import read_las, read_npy, read_pcd, refuse_bin
from .point_table import is_point_table, read_point_table


@dataclass(frozen=True)
class ScanFormat:
    """How to read one kind of scan.

    Attributes:
        name: what messages call it.
        read: reads a path. Its errors need not name that path.
        linked_files: the other files that `read` reads.
        recognizes: tells a scan from the other things that go by the same suffix.
    """

    name: str
    read: Callable[[Path], Scan]
    linked_files: Callable[[Path], list[Path]] = lambda path: []
    recognizes: Callable[[Path], bool] = lambda path: True


FOLDER = "/"
FORMATS = {
    ".ply": ScanFormat("PLY", read_ply_scan, ply_files),
    ".obj": ScanFormat("OBJ", read_obj, obj_files),
    **dict.fromkeys((".glb", ".gltf"), ScanFormat("glTF", read_gltf, gltf_files)),
    ".pcd": ScanFormat("PCD", read_pcd),
    **dict.fromkeys((".las", ".laz"), ScanFormat("LAS", read_las)),
    ".npy": ScanFormat("NPY", read_npy),
    ".bin": ScanFormat("file", refuse_bin),
    **dict.fromkeys((".xyz", ".xyzrgb", ".xyzn", ".pts", ".asc"), ScanFormat("table", read_point_table)),
    **dict.fromkeys((".txt", ".csv", ".tsv"), ScanFormat("table", read_point_table, recognizes=is_point_table)),
    **dict.fromkeys((".json", FOLDER), ScanFormat("list of frames", read_frames, frame_files, is_frames)),
}


def _format_of(path: Path) -> ScanFormat | None:
    return FORMATS.get(FOLDER if path.is_dir() else path.suffix.lower())


@contextmanager
def _reading(path: Path) -> Iterator[ScanFormat]:
    """The format of `path`. Whatever goes wrong inside becomes an `InputError` that names the file."""
    with located(path):
        if not path.exists():
            raise InputError("no such file")
        found = _format_of(path)
        if found is None or (found.read is read_frames and not is_frames(path)):
            raise InputError("not a scan; expected PLY, OBJ, GLB, PCD, LAS, XYZ, PTS, NPY or RGB-D frames")
        if path.is_file() and not path.stat().st_size:
            raise InputError("the file is empty")
        with decoding(found.name):
            try:
                yield found
            except PermissionError as error:
                raise InputError(f"may not read {error.filename}; change its permissions") from None


def is_scan(path: Path) -> bool:
    """Whether `path` is one for `read_scan`. At most the first lines of a file are read."""
    found = _format_of(path)
    try:
        return found is not None and found.recognizes(path)
    except OSError:  # the reader that gets it next says why it cannot be opened
        return False


def read_scan(path: Path) -> Scan:
    """Read a cloud, a mesh, a Gaussian splat or posed RGB-D frames.

    Args:
        path: a file with a suffix in `FORMATS`, or a folder of frames.

    Returns:
        At least one finite point, in the file's own axes and units. Colours that are all alike count as none.

    Raises:
        InputError: the file is damaged, incomplete, too large or not a scan.
    """
    with _reading(path) as found:
        scan = found.read(path)
        finite = np.isfinite(scan.points).all(axis=1)
        if not finite.any():
            raise InputError("the scan has no points, and so no objects")
    if scan.colors is not None and not np.ptp(scan.colors[finite], axis=0).any():
        return replace(scan, colors=None)
    return scan


def scan_files(path: Path) -> list[Path]:
    """Every existing file whose bytes `read_scan(path)` depends on, each once and in a stable order."""
    with _reading(path) as found:
        return [file for file in dict.fromkeys([path, *found.linked_files(path)]) if file.is_file()]
