"""The floor, the ceiling and the walls of a room, as boxes."""

from collections.abc import Iterator

import numpy as np

from ..scenes.boxes import heading
from .rooms import Room, default_segmenter

LEAST_WALL, LEAST_SLAB = 0.8, 1.0  # square metres
THICKNESS = 0.15  # metres from a wall's plane within which a patch belongs to it
WIDEST_OPENING = 1.6


def _walls(room: Room, free: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Coplanar patches, across doors and behind furniture, with the heading along each wall."""
    patches = room.patches
    angles = np.arctan2(2 * patches.normals[:, 3], patches.normals[:, 0] - patches.normals[:, 1]) / 2
    free = free & (patches.normals[:, 2] < 0.3)
    while free.any():
        seed = (patches.areas * free).argmax()
        angle, plane = angles[seed], np.arange(len(free)) == seed
        for _ in range(3):
            middle = np.average(patches.centers[plane, :2], axis=0, weights=patches.areas[plane])
            depths = (patches.centers[:, :2] - middle) @ heading(angle)
            plane |= free & (np.abs(depths) < THICKNESS) & (np.abs(np.cos(angles - angle)) > 0.9)
            angle = np.angle(patches.areas[plane] @ np.exp(2j * angles[plane])) / 2
        free &= ~plane
        along = patches.centers[:, :2] @ heading(angle + np.pi / 2)
        rows = np.flatnonzero(plane)[np.argsort(along[plane])]
        for piece in np.split(rows, np.flatnonzero(np.diff(along[rows]) > WIDEST_OPENING + 0.5) + 1):
            if patches.areas[piece].sum() >= LEAST_WALL:
                yield piece, float((angle + np.pi / 4) % (np.pi / 2) - np.pi / 4)


def find_structure(room: Room, taken: np.ndarray) -> Iterator[tuple[str, np.ndarray, float]]:
    """The label, patches and yaw of each part of the room's shell. `taken` [N] marks the patches of sure objects."""
    kinds, patches = default_segmenter().config.kinds, room.patches
    least = LEAST_SLAB
    for label in ("floor", "ceiling"):
        rows = np.flatnonzero((room.predictions.kinds[:, kinds.index(label)] > 0.4) & (patches.normals[:, 2] > 0.7))
        if patches.areas[rows].sum() >= least:
            least = max(least, 0.15 * patches.areas[rows].sum())  # the tops of the walls are no ceiling
            yield label, rows, 0.0
    for rows, yaw in _walls(room, (room.predictions.kinds[:, kinds.index("wall")] > 0.25) & ~taken):
        yield "wall", rows, yaw
