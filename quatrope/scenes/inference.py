"""Work out the units and the up axis that a file leaves unsaid, and refuse where they stay in doubt."""

import math
from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from ..lexicon import is_known, kind_of, normalize
from .frames import UP_AXES, Frame

TALLEST_ROOM = 6.5


def _typical(labels: Sequence[str | None]) -> tuple[list[int], np.ndarray]:
    """The rows whose label the catalogue knows, and the usual size [K, 3] of each."""
    known = {}
    for label in set(filter(None, labels)):
        if is_known(label) and (kind := kind_of(normalize(label))):
            known[label] = kind.size
    rows = [row for row, label in enumerate(labels) if label in known]
    return rows, np.array([known[str(labels[row])] for row in rows]).reshape(-1, 3)


def _not_metres(height: float) -> InputError:
    return InputError(
        f"the room is {height:.3g} units high, and its sizes do not look like metres. Pass --scale with the metres in"
        " one unit: 0.001 for mm, 0.01 for cm, 0.0254 for inches, 0.3048 for feet, or 1 if it is metres after all"
    )


def _by_height(height: float) -> float:
    """Only millimetres and centimetres give a room a height that no other unit could."""
    if 1500 <= height <= 1000 * TALLEST_ROOM:
        return 0.001
    if 200 <= height <= 100 * TALLEST_ROOM:
        return 0.01
    raise _not_metres(height)


def scale_of_boxes(sizes: np.ndarray, labels: Sequence[str | None], height: float, stated_metres: bool) -> float:
    """Metres in a unit, by how large the known objects are. A format that states metres is doubted less readily."""
    if stated_metres and height <= TALLEST_ROOM:
        return 1.0
    rows, typical = _typical([label if size.any() else None for label, size in zip(labels, sizes, strict=True)])
    if not rows:
        usual = float(np.median(sizes.max(axis=1)))
        in_metres = usual < 15 if stated_metres or height <= TALLEST_ROOM else usual < 1.5
        return 1.0 if in_metres else _by_height(height)
    ratio = float(np.median((sizes[rows].max(axis=1) + 1e-6) / typical.max(axis=1)))
    if 0.05 < ratio < 2.3 or (2.3 <= ratio < 15 and height < 4.5):
        return 1.0
    for scale in (0.001, 0.01, 0.0254, 0.3048):
        if len(rows) >= 3 and abs(math.log(ratio * scale)) < 0.3:
            return scale
    if 500 < ratio < 2000:
        return 0.001
    raise _not_metres(height)


def up_of_boxes(centers: np.ndarray, sizes: np.ndarray, labels: Sequence[str | None], height_last: bool) -> str:
    """z, unless the boxes plainly stand along another axis: at the heights that things of their kinds have."""
    rows, typical = _typical(labels)
    if len(rows) < 4:
        return "z"
    unit = np.median((sizes[rows].max(axis=1) + 1e-6) / typical.max(axis=1))
    kinds = filter(None, (kind_of(normalize(str(labels[row]))) for row in rows))
    standing = np.array([kind.places[0] in ("wall", "free", "around table") for kind in kinds])
    faults = {}
    for up in UP_AXES:
        heights = (sizes[:, 2] if height_last else Frame(up).sizes_from_file(sizes)[:, 2])[rows] / unit
        bottoms = Frame(up).points_from_file(centers)[rows, 2] / unit - heights / 2
        afloat = (bottoms - np.quantile(bottoms, 0.1))[standing].clip(0, 1).mean() if standing.sum() > 2 else 0.0
        faults[up] = np.abs(np.log((heights + 0.1) / (typical[:, 2] + 0.1))).mean() + afloat
    best, second = sorted(faults, key=faults.__getitem__)[:2]
    if faults["z"] < 1.5 * faults[best] + 0.25:
        return "z"
    if faults[second] < faults[best] + 0.08:
        raise InputError(f"the boxes do not stand along z, and may stand along {best} or {second}; pass --up")
    return best
