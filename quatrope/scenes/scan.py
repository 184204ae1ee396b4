"""A raw scan, as its file has it: points, and the photographs that they came from where there are any."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MAX_POINTS = 20_000_000


@dataclass(frozen=True)
class Photo:
    """One posed RGB-D frame, with colour and depth on the same pixel grid.

    Attributes:
        color: [H, W, 3] uint8.
        depth: [H, W] float32 along the line of sight, in the pose's units; 0 where there is none.
        pose: [4, 4] camera to world. The camera has x right, y down and z ahead.
        intrinsics: [3, 3] in pixels of this grid.
    """

    color: np.ndarray
    depth: np.ndarray
    pose: np.ndarray
    intrinsics: np.ndarray


@dataclass(frozen=True)
class Scan:
    """Points in the file's own axes and units.

    Attributes:
        points: [P, 3], which may hold NaN for a miss.
        colors: [P, 3] uint8 sRGB, or None.
        instances: [P] an object id for each point, negative for none; or None.
        photos: the frames that the points were fused from.
        up: the axis that the format says points up, such as "y" for glTF; None where it says nothing.
    """

    points: np.ndarray
    colors: np.ndarray | None = None
    instances: np.ndarray | None = None
    photos: Sequence[Photo] = ()
    up: str | None = None
