"""From a file's own axes and units to right-handed metres with z up, and back."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..utils.errors import InputError
from .boxes import turn

logger = logging.getLogger(__name__)

# Proper rotations, so that left stays left. Each row is one of our axes in the file's coordinates.
UP_AXES = {
    "z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "y": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "x": ((0, 1, 0), (0, 0, 1), (1, 0, 0)),
    "-z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "-y": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "-x": ((0, 1, 0), (0, 0, -1), (-1, 0, 0)),
}
# What `report_inferred` has said in this process.
_reported: set[str] = set()


@dataclass(frozen=True)
class Frame:
    """How a file's coordinates become ours. The steps are taken in the order listed below.

    A heading in the file is an angle about its up axis, by the same formula in either handedness: with z up it runs
    from x to y, and with y up from x to -z.

    Attributes:
        up: the file's axis that points up.
        scale: the metres in one of its units.
        left_handed: whether its axes are left-handed. Our y is then mirrored, and so headings change sign.
        tilt: levels what still leans once `up` has become z. A rotation vector in radians, about a horizontal axis.
        yaw: radians about z, which align the levelled room's walls with our axes.
        translation: metres, added last.
    """

    up: str = "z"
    scale: float = 1.0
    tilt: tuple[float, float, float] = (0.0, 0.0, 0.0)
    left_handed: bool = False
    yaw: float = 0.0
    translation: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        if not isinstance(self.up, str) or self.up not in UP_AXES:
            raise InputError(f"up must be one of {', '.join(UP_AXES)}, not {self.up!r:.40}")
        if not _is_finite(self.scale, ()) or self.scale <= 0:
            raise InputError(
                f"scale is the metres in one unit of the file and must be positive, not {self.scale!r:.40}"
            )
        if self.left_handed not in (True, False):
            raise InputError(f"left_handed must be true or false, not {self.left_handed!r:.40}")
        if not _is_finite(self.yaw, ()):
            raise InputError(f"yaw must be a finite number of radians, not {self.yaw!r:.40}")
        for name in ("tilt", "translation"):
            vector = getattr(self, name)
            if not _is_finite(vector, (3,)):
                raise InputError(f"{name} must be a vector of three finite numbers, not {vector!r:.40}")
            # JSON gives a list back, which would be neither hashable nor equal.
            self.__dict__[name] = tuple(map(float, vector))
        self.__dict__.update(scale=float(self.scale), left_handed=bool(self.left_handed), yaw=float(self.yaw))

    @classmethod
    def from_dict(cls, value: Any) -> Self:
        """The frame of a printed scene's `scan_frame`."""
        if not isinstance(value, Mapping):
            raise InputError(f"scan_frame must be an object with up, scale and tilt, not {value!r:.40}")
        record = {str(key).strip().lower(): item for key, item in value.items() if item is not None}
        if missing := [name for name in ("up", "scale", "tilt") if name not in record]:
            raise InputError(f"scan_frame lacks {', '.join(missing)}")
        return cls(**{item.name: record[item.name] for item in fields(cls) if item.name in record})

    def to_dict(self) -> dict[str, Any]:
        """Plain values: `up`, `scale` and `tilt`, and the others where they do anything."""
        record: dict[str, Any] = {"up": self.up, "scale": self.scale, "tilt": list(self.tilt)}
        if self.left_handed:
            record["left_handed"] = True
        if self.yaw or any(self.translation):
            record |= {"yaw": self.yaw, "translation": list(self.translation)}
        return record

    @classmethod
    def levelling(cls, vertical: ArrayLike, up: str, scale: float = 1.0) -> Self:
        """The frame whose z is `vertical` [3], a direction in the file that leans from the axis `up`."""
        x, y, z = cls(up).points_from_file(vertical)
        lean = math.hypot(x, y)
        per_length = math.atan2(lean, z) / lean if lean else 0.0
        return cls(up, scale, (y * per_length + 0.0, -x * per_length + 0.0, 0.0))

    def with_handedness(self, left_handed: bool) -> Self:
        """This frame or its mirror image, which has the same direction up."""
        if left_handed == self.left_handed:
            return self
        (tilt_x, tilt_y, tilt_z), (x, y, z) = self.tilt, self.translation
        tilt, translation = (0.0 - tilt_x, tilt_y, 0.0 - tilt_z), (x, 0.0 - y, z)
        return replace(self, left_handed=left_handed, tilt=tilt, yaw=0.0 - self.yaw, translation=translation)

    def after(self, alignment: np.ndarray) -> Self:
        """The frame of a file whose points the rigid transform `alignment` [4, 4] takes into this frame's file."""
        rotation = self.rotation @ alignment[:3, :3]
        level = self.levelling(rotation[2], self.up, self.scale).with_handedness(self.left_handed)
        (cos, sin, _), (x, y, z) = rotation @ level.rotation[0], self.points_from_file(alignment[:3, 3])
        return replace(level, yaw=math.atan2(sin, cos), translation=(x, y, z))

    @property
    def tilt_degrees(self) -> float:
        return math.degrees(math.hypot(*self.tilt))

    @property
    def _handedness(self) -> float:
        return -1.0 if self.left_handed else 1.0

    @property
    def permutation(self) -> np.ndarray:
        """[3, 3] the part of `rotation` that only reorders the axes, and mirrors a left-handed file."""
        return np.array(UP_AXES[self.up]) * np.array([[1.0], [self._handedness], [1.0]])

    @property
    def rotation(self) -> np.ndarray:
        """[3, 3] from the file's axes to ours. Its last row is the direction in the file that points up."""
        rotation = self.permutation
        if angle := math.hypot(*self.tilt):
            cross = np.cross(np.eye(3), np.divide(self.tilt, angle))  # Rodrigues' formula, as scipy is slow to import
            rotation = (np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross) @ rotation
        return turn(rotation.T, self.yaw).T if self.yaw else rotation

    def points_from_file(self, points: ArrayLike) -> np.ndarray:
        moved = np.asarray(points) @ (self.rotation.T * self.scale)
        moved += self.translation  # in place, as a cloud may be large
        return moved

    def points_to_file(self, points: ArrayLike) -> np.ndarray:
        return np.subtract(points, self.translation) @ self.rotation / self.scale

    def sizes_from_file(self, sizes: ArrayLike) -> np.ndarray:
        """Sizes lie along a box's own axes, so neither a tilt nor a yaw changes them."""
        return np.asarray(sizes) @ np.abs(self.permutation.T) * self.scale

    def sizes_to_file(self, sizes: ArrayLike) -> np.ndarray:
        return np.asarray(sizes) @ np.abs(self.permutation) / self.scale

    def yaw_from_file(self, yaw: float) -> float:
        """Radians about our z, of a box that the file turns by `yaw` about the room's vertical."""
        return self._handedness * yaw + self.yaw

    def yaw_to_file(self, yaw: float) -> float:
        return self._handedness * (yaw - self.yaw)

    def box_rotation(self, yaw: float = 0.0) -> np.ndarray:
        """[3, 3] from a box's own axes, in the order of `sizes_to_file`, to the file's. `yaw` is ours, in radians."""
        return self.rotation.T @ turn(np.eye(3), yaw).T @ self.permutation

    def heading_from_file(self, angle: float) -> float:
        """Radians about our z, of a line of sight that has the heading `angle` about the file's up axis.

        Of the directions with that heading, the level one is meant.
        """
        if not any(self.tilt):
            return self.yaw_from_file(angle)
        angle *= self._handedness
        left = self.rotation @ self.permutation.T @ (-math.sin(angle), math.cos(angle), 0.0)
        return math.atan2(-left[0], left[1])


def _is_finite(value: Any, shape: tuple[int, ...]) -> bool:
    try:
        numbers = np.asarray(value)
    except ValueError:  # rows of several lengths
        return False
    return numbers.shape == shape and numbers.dtype.kind in "iuf" and bool(np.isfinite(numbers).all())


@dataclass(frozen=True)
class FrameOptions:
    """What the user says of a file's frame. What is None is worked out.

    Attributes:
        up: the file's axis that points up.
        scale: the metres in one of its units.
        left_handed: whether its axes are left-handed, as Unity's are. A mirrored room is as likely as the room itself,
            so this is never worked out.
        bottom_centers: whether a box's position is the centre of its bottom face, as in mmdet3d.
        level: whether to level boxes that stand on a slope. By default a plain tilt is levelled, unless `up` is given.
        mesh_frame: whether a ScanNet scan's answers and viewpoints are in the frame of its mesh, not the aligned one.
    """

    up: str | None = None
    scale: float | None = None
    left_handed: bool = False
    bottom_centers: bool | None = None
    level: bool | None = None
    mesh_frame: bool = False

    def __post_init__(self) -> None:
        self.to_frame()
        for name in ("bottom_centers", "level", "mesh_frame"):
            if getattr(self, name) not in (True, False, None):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r:.40}")

    def to_frame(self, stated_up: str = "z") -> Frame:
        """The frame of a format that prescribes metres and `stated_up`, but for what the user says."""
        return Frame(self.up or stated_up, 1.0 if self.scale is None else self.scale, left_handed=self.left_handed)


def report_inferred(
    scene_id: str, frame: Frame, given: FrameOptions, bottom_centers: bool = False, slope_degrees: float = 0.0
) -> None:
    """Log a warning of what was worked out, where that is not level metres with z up and true centres.

    Each finding is reported once in a process, since a file may hold thousands of scenes and a loop may pass as many.
    `bottom_centers` and `slope_degrees` are what was found of a file of boxes.
    """
    findings = {}
    if given.up is None and frame.up != "z":
        findings[f"up {frame.up}"] = f"--up {frame.up}"
    if given.scale is None and frame.scale != 1:
        findings[f"scale {frame.scale}"] = f"--scale {frame.scale:g}"
    if given.bottom_centers is None and bottom_centers:
        findings["bottom centers"] = "--bottom-centers"
    if any(frame.tilt):
        findings["tilt"] = f"a tilt of {frame.tilt_degrees:.1f} degrees levelled"
    if slope_degrees:
        findings["slope"] = f"a floor that slopes by {slope_degrees:.0f} degrees; pass --level or --no-level"
    if new := [text for finding, text in findings.items() if finding not in _reported]:
        _reported.update(findings)
        logger.warning("read %s with %s (not repeated for other scenes)", scene_id, ", ".join(new))
