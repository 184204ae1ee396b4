"""From a file's own axes and units to metres with z up, and back."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

# Proper rotations, so that left stays left. Each row is one of our axes in the file's coordinates.
UP_AXES = {
    "z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "y": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "x": ((0, 1, 0), (0, 0, 1), (1, 0, 0)),
    "-z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "-y": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "-x": ((0, 1, 0), (0, 0, -1), (-1, 0, 0)),
}


@dataclass(frozen=True)
class Frame:
    """`up` is the file's axis that points up, and `scale` is the metres in one of its units.

    A heading is an angle about the up axis, so it has the same value in both frames.
    """

    up: str = "z"
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.up not in UP_AXES:
            raise InputError(f"up must be one of {', '.join(UP_AXES)}, not {self.up!r}")
        if not 0 < self.scale < float("inf"):
            raise InputError(f"scale is the metres in one unit of the file and must be positive, not {self.scale}")

    @property
    def rotation(self) -> np.ndarray:
        return np.array(UP_AXES[self.up], dtype=float)

    def points_from_file(self, points: ArrayLike) -> np.ndarray:
        return np.asarray(points) @ (self.rotation.T * self.scale)

    def points_to_file(self, points: ArrayLike) -> np.ndarray:
        return np.asarray(points) @ self.rotation / self.scale

    def sizes_from_file(self, sizes: ArrayLike) -> np.ndarray:
        return np.asarray(sizes) @ np.abs(self.rotation.T) * self.scale

    def sizes_to_file(self, sizes: ArrayLike) -> np.ndarray:
        return np.asarray(sizes) @ np.abs(self.rotation) / self.scale
