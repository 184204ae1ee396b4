"""Any file of points, faces or RGB-D frames as a `Scan`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...utils.errors import InputError, located
from ..scan import Scan, to_points, to_rgb
from .point_fields import decoding
from .registry import Format, format_names, format_of


@contextmanager
def reading(path: Path, found: Format) -> Iterator[None]:
    """Whatever goes wrong inside, as `found` reads `path`, becomes an `InputError` that names the file."""
    with located(path):
        if path.is_file() and not path.stat().st_size:
            raise InputError("the file is empty")
        with decoding(found.name):
            try:
                yield
            except PermissionError as error:
                raise InputError(f"may not read {error.filename}; change its permissions") from None


def scan_format(path: Path) -> Format:
    """The format of a path that must be a scan."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if (found := format_of(path)) is None or found.kind != "points":
        raise InputError(f"{path}: not a scan; expected one of: {format_names('points')}")
    return found


def read_scan(path: Path) -> Scan:
    """Read a cloud, a mesh, a Gaussian splat or posed RGB-D frames.

    Args:
        path: a file or a folder in a registered format of points.

    Returns:
        At least one finite point, in the file's own axes and units. Colours that are all alike count as none.

    Raises:
        InputError: the file is damaged, incomplete, too large or not a scan.
    """
    with reading(path, found := scan_format(path)):
        scan = found.read(path)
        if not isinstance(scan, Scan):
            raise InputError(f"the reader of {found.name} must return a quatrope.scenes.Scan")
        points = to_points(scan.points)
        scan = replace(scan, points=points, colors=None if scan.colors is None else to_rgb(scan.colors, len(points)))
        finite = np.isfinite(scan.points).all(axis=1)
        if not finite.any():
            raise InputError("the scan has no points, and so no objects")
    if scan.colors is not None and not np.ptp(scan.colors[finite], axis=0).any():
        return replace(scan, colors=None)
    return scan


def scan_files(path: Path) -> list[Path]:
    """Every existing file whose bytes `read_scan(path)` depends on, each once and in a stable order."""
    with reading(path, found := scan_format(path)):
        linked = found.linked_files(path) if found.linked_files else ()
        return [file for file in dict.fromkeys([path, *linked]) if file.is_file()]
