"""An upright cloud as rooms: each with its floor and its heading, cut into patches that the segmenter has read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..scenes.boxes import turn
from ..utils.errors import InputError
from ..utils.hub import BUNDLED
from .grouping import Predictions, predict
from .patches import Patches, describe_patches
from .segmenter import Segmenter
from .surface import Surfels, bounds, means, to_patches, to_surfels, voxel_numbers

MAX_AREA = 10_000  # square metres of surface, which is about 100 rooms
CELL, GAP = 0.25, 0.7  # metres: parts of a scan that lie further apart than `GAP` are rooms of their own
LEAST_CELLS = 150  # of a part that has a floor of its own; a smaller one goes with its neighbour
LOWEST_CEILING = 2.1
ASKEW = 0.05  # radians; walls nearer the axes than this are taken to follow them


@cache
def default_segmenter() -> Segmenter:
    return Segmenter.from_pretrained(BUNDLED / "segmenter")


@dataclass(frozen=True)
class Room:
    """A part of a scan in a frame of its own, with the floor at z = 0 and the walls along the axes.

    Attributes:
        rows: [P] which of the scan's points these are.
        origin, yaw: where this frame lies in the scan's.
        points: [P, 3], and `colors` likewise or None.
        owners: [P] the surfel of each point, and `numbers` [S] the patch of each surfel.
        extents: [N, 6] the corners of each patch's points.
    """

    rows: np.ndarray
    origin: np.ndarray
    yaw: float
    points: np.ndarray
    colors: np.ndarray | None
    surfels: Surfels
    owners: np.ndarray
    numbers: np.ndarray
    patches: Patches
    extents: np.ndarray
    predictions: Predictions

    def from_scan(self, points: np.ndarray) -> np.ndarray:
        return turn(points - self.origin, -self.yaw)

    def to_scan(self, points: np.ndarray) -> np.ndarray:
        return turn(points, self.yaw) + self.origin


def _floor_level(surfels: Surfels) -> float:
    """The lowest large level surface: a stray point, or a mirror's ghost, may lie below it."""
    heights, level = surfels.points[:, 2], np.abs(surfels.normals[:, 2]) > 0.9
    lowest = float(np.quantile(heights, 0.005))
    if level.any():
        bins = ((heights[level] - heights.min()) / 0.02).astype(int)
        areas = np.convolve(np.bincount(bins, surfels.areas[level]), np.ones(3))[1:-1]
        first = int((areas >= 0.2 * areas.max()).argmax())
        floor = heights.min() + 0.02 * (first + areas[first : first + 8].argmax() + 0.5)
        if (heights < floor - 0.25).mean() < 0.1:  # or else a table top, in a scan that missed the floor
            return float(floor)
    return lowest


def _heading(surfels: Surfels) -> float:
    upright = surfels.normals[np.abs(surfels.normals[:, 2]) < 0.3]
    yaw = float(np.angle(((upright[:, 0] + 1j * upright[:, 1]) ** 4).sum())) / 4
    return round(yaw, 4) if abs(yaw) > ASKEW else 0.0


def _storeys(cells: np.ndarray) -> np.ndarray:
    """[C] the storey of each filled cell [C, 3]. A storey begins at a slab that has half a room's worth above it."""
    levels = np.floor((cells[:, 2] - cells[:, 2].min()) / CELL).astype(int)
    counts = np.bincount(levels)
    slabs = np.flatnonzero(counts > 0.5 * counts.max())
    storeys, floor = np.zeros(len(cells), int), slabs[0]
    for slab in slabs:
        above = counts[slab + 2 : slab + 7].sum()
        if (
            slab - floor >= LOWEST_CEILING / CELL
            and slab + 1 not in slabs
            and above > 0.4 * counts[floor + 2 : floor + 7].sum()
        ):
            storeys[levels >= slab], floor = storeys.max() + 1, slab
    return storeys


def _parts(points: np.ndarray) -> list[np.ndarray]:
    """The rows of each storey of each connected part of a cloud."""
    numbers = voxel_numbers(points, CELL)
    cells = means(numbers, points)
    if len(cells) * CELL**2 > 1.5 * MAX_AREA:
        raise InputError(f"the scan has over {MAX_AREA:,} square metres of surface; check --scale, or split it")
    pairs = KDTree(cells).query_pairs(GAP, output_type="ndarray")
    parts = connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(cells),) * 2))[1]
    sizes = np.bincount(parts)
    large = (sizes >= min(LEAST_CELLS, sizes.max()))[parts]
    parts[~large] = parts[large][KDTree(cells[large]).query(cells[~large])[1]]
    for part in np.unique(parts[large]):
        parts[parts == part] += len(sizes) * _storeys(cells[parts == part])
    order = np.argsort(parts[numbers], kind="stable")
    return np.split(order, np.flatnonzero(np.diff(parts[numbers][order])) + 1)


def find_rooms(points: np.ndarray, colors: np.ndarray | None, turns: int = 8) -> Iterator[Room]:
    """The rooms of finite `points` [P, 3], in metres with z up. `turns` is that of `predict`."""
    for rows in _parts(points):
        own, tints = points[rows], None if colors is None else colors[rows]
        surfels, owners = to_surfels(own, tints)
        origin, yaw = np.append(surfels.points[:, :2].mean(axis=0), _floor_level(surfels)), _heading(surfels)
        own = turn(own - origin, -yaw)
        surfels = replace(surfels, points=turn(surfels.points - origin, -yaw), normals=turn(surfels.normals, -yaw))
        numbers = to_patches(surfels)
        patches = describe_patches(surfels, numbers)
        predictions = predict(default_segmenter(), patches, turns)
        extents = bounds(numbers[owners], own)
        yield Room(rows, origin, yaw, own, tints, surfels, owners, numbers, patches, extents, predictions)
