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


def scale_of_cloud(points: np.ndarray) -> float:
    """Metres in a unit of an upright cloud."""
    extents = np.ptp(np.quantile(points, (0.01, 0.99), axis=0), axis=0)
    return 1.0 if extents[2] <= TALLEST_ROOM and extents.max() > 1.2 else _by_height(float(extents[2]))


def floor_evidence(points: np.ndarray) -> float:
    """How much a cloud looks as if it stands on its lowest side. The cloud's units do not matter.

    A floor is a plane at the bottom that spreads under the whole scan, and the things in a room gather near it.
    """
    low, high = np.quantile(points, (0.005, 0.995), axis=0)
    shares = (points - low) / np.maximum(high - low, 1e-9)
    shares = shares[((shares >= 0) & (shares <= 1)).all(axis=1)]
    cells = np.unique((shares * (23.99, 23.99, 39.99)).astype(int), axis=0)
    filled = np.zeros((24, 24, 40), bool)
    filled[tuple(cells.T)] = True
    footprint = filled.any(axis=2)
    slabs = (filled[..., :-1] | filled[..., 1:]).sum(axis=(0, 1)) / footprint.sum()
    level = int(slabs[:12].argmax())
    plane = slabs[level] - np.median(slabs[level:])
    # Columns that are not walls, as those reach all the way up.
    inner = filled[footprint & (filled[..., level + 2 : -3].mean(axis=2) < 0.5)][:, level + 3 : -3]
    mass = inner.sum(axis=0)
    lowness = 1 - 2 * (mass @ np.linspace(0, 1, len(mass))) / mass.sum() if mass.sum() > 50 else 0.0
    flatness = math.log(max(math.sqrt((high - low)[:2].prod()), 1e-9) / max((high - low)[2], 1e-9))
    return float(plane + lowness + 0.7 * np.clip(flatness, -0.7, 0.7))


def up_of_cloud(points: np.ndarray) -> str:
    """z, unless the cloud plainly lies on another side."""
    if len(points) < 1000:
        return "z"
    evidence = {up: floor_evidence(Frame(up).points_from_file(points)) for up in UP_AXES}
    best, second = sorted(evidence, key=evidence.__getitem__, reverse=True)[:2]
    width, depth, height = np.ptp(np.quantile(Frame(best).points_from_file(points), (0.01, 0.99), axis=0), axis=0)
    # In a scan of one corner, a counter top can pass for a floor; no format has z pointing down.
    if evidence["z"] > evidence[best] - 0.1 or (best == "-z" and min(width, depth) < 1.3 * height):
        return "z"
    if evidence[second] > evidence[best] - 0.2:
        raise InputError(f"the cloud does not seem to stand along z; it may stand along {best} or {second}. Pass --up")
    return best
