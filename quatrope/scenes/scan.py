"""A raw scan, as its file has it: points, and the photographs that they came from where there are any."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..utils.errors import InputError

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
    """Points in the file's own axes and units, as a reader of points gives them.

    Args:
        points: [P, 3], which may hold NaN for a miss.
        colors: [P, 3] uint8 sRGB, or None.
        instances: [P] an object id for each point, negative for none; or None.
        photos: the frames that the points were fused from.
        up: the axis that the format says points up, such as "y" for glTF; None where it says nothing.

    Example:
        >>> import numpy as np
        >>> from quatrope.scenes import Scan
        >>> Scan(np.zeros((100, 3)), up="y").up
        'y'
    """

    points: np.ndarray
    colors: np.ndarray | None = None
    instances: np.ndarray | None = None
    photos: Sequence[Photo] = ()
    up: str | None = None


def check_point_count(count: int) -> None:
    """Refuse more than `MAX_POINTS` points."""
    if count > MAX_POINTS:
        raise InputError(f"there are {count:,} points, and the limit is {MAX_POINTS:,}; thin the cloud")


def to_array(values: Any, name: str) -> np.ndarray:
    """A list, an array, a tensor on any device or a PIL image, as an array of numbers. Errors call it `name`."""
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except ValueError:
        raise InputError(f"{name} must be an array of numbers, with rows of one length") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array of numbers")
    return array


def to_points(values: Any) -> np.ndarray:
    """[P, 3] from anything that `to_array` takes."""
    points = to_array(values, "points")
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"points must have the shape [P, 3], not {list(points.shape)}")
    check_point_count(len(points))
    return points


def to_rgb(colors: Any, count: int) -> np.ndarray:
    """Colours of any usual range as 8-bit ones.

    Args:
        colors: [count, 3], as floats from 0 to 1, or from 0 to 255, or from 0 to 65535. The values tell the range, as
            the type does not: LAS files often hold 8-bit values in 16-bit fields. Strays are clipped, and NaN is 0.
        count: the number of points.

    Returns:
        [count, 3] uint8.
    """
    colors = to_array(colors, "colors")
    if colors.shape != (count, 3):
        raise InputError(f"colors must have the shape [{count}, 3], not {list(colors.shape)}")
    if colors.dtype == np.uint8:
        return colors
    values = np.nan_to_num(colors.astype(np.float32), copy=False)
    lit = values[values > 0]
    # A quantile and some headroom, since filters and splats overshoot the top of the range.
    top = np.quantile(lit, 0.99, method="lower", overwrite_input=True) if len(lit) else 0
    full = 1 if colors.dtype.kind == "f" and top <= 2 else 255 if top <= 2 * 255 else 65535
    return (values.clip(0, full) * (255 / full)).round().astype(np.uint8)
