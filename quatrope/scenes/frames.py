"""From a file's own axes and units to metres with z up, and back."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .boxes import turn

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
class FrameOptions:
    """What the user says of a file's frame. What is None is worked out.

    Attributes:
        up: the file's axis that points up.
        scale: the metres in one of its units.
    """

    up: str | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        Frame(self.up or "z", 1.0 if self.scale is None else self.scale)


@dataclass(frozen=True)
class Frame:
    """`up` is the file's axis that points up, and `scale` is the metres in one of its units.

    `tilt` levels a cloud that still leans once `up` has become z. It is a rotation vector, in radians, about a
    horizontal axis. A heading is an angle about the up axis, so without a tilt it has the same value in both frames.
    """

    up: str = "z"
    scale: float = 1.0
    tilt: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        if self.up not in UP_AXES:
            raise InputError(f"up must be one of {', '.join(UP_AXES)}, not {self.up!r}")
        if not 0 < self.scale < float("inf"):
            raise InputError(f"scale is the metres in one unit of the file and must be positive, not {self.scale}")
        if np.shape(self.tilt) != (3,) or not np.isfinite(self.tilt).all():
            raise InputError(f"tilt must be a rotation vector of three finite numbers, not {self.tilt!r}")
        # JSON gives a list back, which would be neither hashable nor equal.
        object.__setattr__(self, "tilt", tuple(map(float, self.tilt)))

    @classmethod
    def levelling(cls, vertical: ArrayLike, up: str, scale: float = 1.0) -> Self:
        """The frame whose z is `vertical` [3], a direction in the file that leans from the axis `up`."""
        x, y, z = cls(up).points_from_file(vertical)
        lean = math.hypot(x, y)
        per_length = math.atan2(lean, z) / lean if lean else 0.0
        return cls(up, scale, (y * per_length + 0.0, -x * per_length + 0.0, 0.0))

    @property
    def tilt_degrees(self) -> float:
        return math.degrees(math.hypot(*self.tilt))

    @property
    def permutation(self) -> np.ndarray:
        """[3, 3] the part of `rotation` that only reorders the axes."""
        return np.array(UP_AXES[self.up], dtype=float)

    @property
    def rotation(self) -> np.ndarray:
        """[3, 3] from the file's axes to ours. Its last row is the direction in the file that points up."""
        angle = math.hypot(*self.tilt)
        if not angle:
            return self.permutation
        cross = np.cross(np.eye(3), np.divide(self.tilt, angle))  # Rodrigues' formula, as scipy is slow to import
        return (np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross) @ self.permutation

    def points_from_file(self, points: ArrayLike) -> np.ndarray:
        return np.asarray(points) @ (self.rotation.T * self.scale)

    def points_to_file(self, points: ArrayLike) -> np.ndarray:
        return np.asarray(points) @ self.rotation / self.scale

    def sizes_from_file(self, sizes: ArrayLike) -> np.ndarray:
        """Sizes lie along a box's own axes, so a tilt does not change them."""
        return np.asarray(sizes) @ np.abs(self.permutation.T) * self.scale

    def sizes_to_file(self, sizes: ArrayLike) -> np.ndarray:
        return np.asarray(sizes) @ np.abs(self.permutation) / self.scale

    def box_rotation(self, yaw: float = 0.0) -> np.ndarray:
        """[3, 3] from a box's own axes, in the order of `sizes_to_file`, to the file's. `yaw` is in radians."""
        return self.rotation.T @ turn(np.eye(3), yaw).T @ self.permutation

    def heading_from_file(self, angle: float) -> float:
        """Radians about our z, of a line of sight that has the heading `angle` about the file's up axis.

        Of the directions with that heading, the level one is meant.
        """
        if not any(self.tilt):
            return angle
        left = self.rotation @ self.permutation.T @ (-math.sin(angle), math.cos(angle), 0.0)
        return math.atan2(-left[0], left[1])
