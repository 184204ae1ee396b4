"""The geometry of pairs of boxes, as a viewer sees it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .boxes import overlap
from .canonical import CanonicalScene, unit


def stacked(first: np.ndarray, *others: np.ndarray | float) -> np.ndarray:
    """[..., K] the arrays, which broadcast to the first, along a new last axis. `np.stack` is slow on small ones."""
    result = np.empty((*np.shape(first), 1 + len(others)))
    for place, each in enumerate((first, *others)):
        result[..., place] = each
    return result


def seen_along(offsets: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """[..., 2] offsets [..., 2 or 3] as right and ahead, for one who looks in `directions` [..., 2]."""
    x, y, along_x, along_y = offsets[..., 0], offsets[..., 1], directions[..., 0], directions[..., 1]
    return stacked(x * along_y - y * along_x, x * along_x + y * along_y)


@dataclass(frozen=True)
class Pairs:
    """Targets and anchors as axis-aligned boxes [..., 3], and the sight [..., 2] that fixes left and right.

    The arrays broadcast against one another. `front` is where the target's front points, or zero where unknown.
    """

    center: np.ndarray
    size: np.ndarray
    front: np.ndarray
    anchor_center: np.ndarray
    anchor_size: np.ndarray
    view_direction: np.ndarray

    @classmethod
    def of(
        cls, room: CanonicalScene, targets: np.ndarray, anchors: np.ndarray, view_direction: np.ndarray | None = None
    ) -> Pairs:
        """`targets` and `anchors` are rows of `room`. Without a `view_direction`, each anchor has its own."""
        return cls(
            room.centers[targets],
            room.sizes[targets],
            room.fronts[targets],
            room.centers[anchors],
            room.sizes[anchors],
            room.view_directions[anchors] if view_direction is None else view_direction,
        )

    @classmethod
    def spanning(cls, room: CanonicalScene, targets: np.ndarray, first: np.ndarray, second: np.ndarray) -> Pairs:
        """For "between": the anchor is the stretch from one object to another, looked along.

        Its size is not a box's but the stretch's own width, length and height.
        """
        start, stop = room.centers[first], room.centers[second]
        view_direction = unit((stop - start)[..., :2])
        mean_size = (room.sizes[first] + room.sizes[second]) / 2
        width = (mean_size[..., :2] * np.abs(view_direction[..., ::-1])).sum(-1)
        length = np.linalg.norm((stop - start)[..., :2], axis=-1)
        size = np.stack([width, length, mean_size[..., 2] + np.abs(stop - start)[..., 2]], axis=-1)
        return cls(room.centers[targets], room.sizes[targets], np.zeros(2), (start + stop) / 2, size, view_direction)

    def swapped(self) -> Pairs:
        return Pairs(self.anchor_center, self.anchor_size, np.zeros(2), self.center, self.size, self.view_direction)

    @cached_property
    def offset(self) -> np.ndarray:
        """[..., 3] the target from the anchor as the viewer sees it: to the right, further away, up."""
        x, y, z = (self.center[..., axis] - self.anchor_center[..., axis] for axis in range(3))
        along_x, along_y = self.view_direction[..., 0], self.view_direction[..., 1]
        return stacked(x * along_y - y * along_x, x * along_x + y * along_y, z)

    def seen(self, size: np.ndarray) -> np.ndarray:
        """[..., 3] a box's width, depth and height as the viewer sees it."""
        along_x, along_y = self.view_direction[..., 0] ** 2, self.view_direction[..., 1] ** 2
        x, y, z = size[..., 0], size[..., 1], size[..., 2]
        return stacked(x * along_y + y * along_x, x * along_x + y * along_y, z)

    @cached_property
    def seen_gaps(self) -> np.ndarray:
        """[..., 3] the space between the boxes on the viewer's axes; negative where they overlap."""
        return np.abs(self.offset) - (self.seen(self.size) + self.seen(self.anchor_size)) / 2

    @cached_property
    def shared(self) -> np.ndarray:
        return overlap(self.center, self.size, self.anchor_center, self.anchor_size)

    @cached_property
    def floor_gap(self) -> np.ndarray:
        """Metres between the footprints."""
        return np.linalg.norm(self.shared[..., :2].clip(max=0), axis=-1)

    @cached_property
    def gap(self) -> np.ndarray:
        return np.linalg.norm(self.shared.clip(max=0), axis=-1)

    @cached_property
    def distance(self) -> np.ndarray:
        """Mostly the gap, as people judge it. The centres settle what touching boxes leave open."""
        apart = np.linalg.norm((self.center - self.anchor_center)[..., :2], axis=-1)
        return 0.85 * self.floor_gap + 0.15 * apart + 0.15 * (self.gap - self.floor_gap)

    @cached_property
    def covered(self) -> np.ndarray:
        """[..., 3] the share of the target's extent that lies within the anchor's."""
        return ((self.shared + 0.04) / (self.size + 0.04)).clip(0, 1)

    @cached_property
    def rise(self) -> np.ndarray:
        """Metres from the anchor's top up to the target's bottom."""
        return self.offset[..., 2] - (self.size[..., 2] + self.anchor_size[..., 2]) / 2


def pairwise_gaps(room: CanonicalScene, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[R, O] `Pairs.gap`, in a fraction of its time and memory, for thousands of boxes."""
    squares = np.zeros((len(rows), len(others)), np.float32)
    for centers, halves in zip(room.centers.T.astype(np.float32), room.sizes.T.astype(np.float32) / 2, strict=True):
        squares += (np.abs(centers[rows, None] - centers[others]) - halves[rows, None] - halves[others]).clip(0) ** 2
    return np.sqrt(squares)
