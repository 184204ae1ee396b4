"""Box geometry. A box is a centre [..., 3] and a full size [..., 3] in metres, with a yaw about z in radians."""

import itertools

import numpy as np
from numpy.typing import ArrayLike


def heading(angle: ArrayLike) -> np.ndarray:
    """The unit vectors [..., 2] that point along `angle`."""
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


def turn(points: ArrayLike, angle: ArrayLike) -> np.ndarray:
    """`points` [..., 2 or 3] turned anticlockwise about z."""
    turned = np.array(points, dtype=float)
    x, y = turned[..., 0].copy(), turned[..., 1].copy()
    turned[..., 0] = x * np.cos(angle) - y * np.sin(angle)
    turned[..., 1] = x * np.sin(angle) + y * np.cos(angle)
    return turned


def aligned_size(size: ArrayLike, yaw: ArrayLike) -> np.ndarray:
    """The size of the axis-aligned box around a turned one."""
    size = np.asarray(size, dtype=float)
    cos, sin = np.abs(np.cos(yaw)), np.abs(np.sin(yaw))
    width, depth = size[..., 0], size[..., 1]
    return np.stack([width * cos + depth * sin, width * sin + depth * cos, size[..., 2]], axis=-1)


def sorted_sides(size: ArrayLike) -> np.ndarray:
    """[..., 3] a box's shorter side, its longer side and its height, which a quarter turn does not change."""
    sides = np.array(size, dtype=float)
    sides[..., :2].sort()
    return sides


def corners(center: ArrayLike, size: ArrayLike, yaw: float = 0.0) -> np.ndarray:
    """The corners [8, 3] of one box. The bits of a corner's index say on which side of x, y and z it lies."""
    signs = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
    return np.asarray(center) + turn(signs * np.asarray(size), yaw)


def bounding_box(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and size of the axis-aligned box around `points` [P, 3]."""
    low, high = points.min(axis=0).astype(float), points.max(axis=0).astype(float)
    return (low + high) / 2, high - low


def robust_extent(values: np.ndarray) -> np.ndarray:
    """The extent of `values` [P, ...] along the first axis, without stray points."""
    return np.ptp(np.quantile(values, (0.01, 0.99), axis=0), axis=0)


def overlap(center_a: np.ndarray, size_a: np.ndarray, center_b: np.ndarray, size_b: np.ndarray) -> np.ndarray:
    """The length [..., 3] that two axis-aligned boxes share on each axis; a gap is a negative length."""
    return np.minimum(center_a + size_a / 2, center_b + size_b / 2) - np.maximum(
        center_a - size_a / 2, center_b - size_b / 2
    )


def iou(boxes_a: ArrayLike, boxes_b: ArrayLike) -> np.ndarray:
    """Intersection over union [A, B] of axis-aligned boxes [A, 6] and [B, 6], each a centre and then a size.

    An axis on which both boxes lie flat in one plane is left out, so that a flat door matches itself.
    """
    a = np.asarray(boxes_a, dtype=float).reshape(-1, 1, 6)
    b = np.asarray(boxes_b, dtype=float).reshape(1, -1, 6)
    shared = overlap(a[..., :3], a[..., 3:], b[..., :3], b[..., 3:])
    flat = (a[..., 3:] == 0) & (b[..., 3:] == 0) & (shared == 0)
    common, volume_a, volume_b = (np.where(flat, 1, side).prod(-1) for side in (shared.clip(0), a[..., 3:], b[..., 3:]))
    union = volume_a + volume_b - common
    return np.divide(common, union, out=np.zeros_like(common), where=union > 0)
