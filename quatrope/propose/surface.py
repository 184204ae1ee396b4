"""A cloud as evenly spaced surfels, and those as small patches that seldom cross an object's edge."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.spatial import KDTree

VOXEL = 0.035
NEIGHBORS = 10
# Ward's criterion, in square metres: a patch this small merges even across a right angle.
PATCH_COST = 0.007
# What a squared metre apart, a squared metre off the plane, and a squared unit of colour count for in it.
POSITION_WEIGHT, PLANE_WEIGHT, COLOR_WEIGHT = 0.45, 150.0, 12.0


@dataclass(frozen=True)
class Surfels:
    """Small discs of surface.

    Attributes:
        points, normals: [S, 3]. A normal's sign means nothing.
        colors: [S, 3] from 0 to 255, or None.
        areas: [S] square metres, so that sums do not depend on the scan's density.
        edges: [E, 2] neighbours.
    """

    points: np.ndarray
    normals: np.ndarray
    colors: np.ndarray | None
    areas: np.ndarray
    edges: np.ndarray


def means(labels: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """[L, D] the mean of `values` [N, D] for each of `labels` [N], which run from 0 to L - 1."""
    weights = np.ones(len(labels)) if weights is None else weights
    return np.column_stack([np.bincount(labels, column * weights) for column in values.T]) / np.bincount(
        labels, weights
    ).reshape(-1, 1)


def bounds(labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[L, 6] the lowest and the highest corner of the points with each label."""
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    return np.hstack([np.minimum.reduceat(points[order], starts), np.maximum.reduceat(points[order], starts)])


def voxel_numbers(points: np.ndarray, voxel: float) -> np.ndarray:
    """[P] which of the filled voxels each point lies in."""
    keys = np.zeros(len(points), np.int64)
    for axis in range(3):
        keys = keys << 21 | ((points[:, axis] - points[:, axis].min()) / voxel).astype(np.int64).clip(max=(1 << 21) - 1)
    return np.unique(keys, return_inverse=True)[1]


@njit(cache=True, fastmath=True)
def _normals(points: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """The least axis of each neighbourhood, by inverse iteration; five times as fast as a batched `eigh`."""
    normals = np.empty_like(points)
    for row in range(len(points)):
        sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        for other in nearest[row]:
            x, y, z = (
                points[other, 0] - points[row, 0],
                points[other, 1] - points[row, 1],
                points[other, 2] - points[row, 2],
            )
            sx, sy, sz = sx + x, sy + y, sz + z
            xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
        count, ridge = nearest.shape[1], 1e-6
        xx, yy, zz = xx - sx * sx / count + ridge, yy - sy * sy / count + ridge, zz - sz * sz / count + ridge
        xy, xz, yz = xy - sx * sy / count, xz - sx * sz / count, yz - sy * sz / count
        a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
        x, y, z = (a, b, c) if a >= max(d, f) else (b, d, e) if d >= f else (c, e, f)
        for _ in range(5):
            x, y, z = a * x + b * y + c * z, b * x + d * y + e * z, c * x + e * y + f * z
            length = np.sqrt(x * x + y * y + z * z)
            x, y, z = x / length, y / length, z / length
        normals[row, 0], normals[row, 1], normals[row, 2] = x, y, z
    return normals


def to_surfels(points: np.ndarray, colors: np.ndarray | None) -> tuple[Surfels, np.ndarray]:
    """The surfels of `points` [P, 3] in metres, and [P] the surfel of each point."""
    owners = voxel_numbers(points, VOXEL)
    centers = means(owners, points)
    count = min(NEIGHBORS + 1, len(centers))
    distances, nearest = KDTree(centers, balanced_tree=False).query(centers, range(1, count + 1))
    spacing = np.sqrt(np.pi / count) * distances[:, -1]
    spacing = spacing.clip(VOXEL / 2, max(2 * np.median(spacing), VOXEL))
    rows, columns = np.nonzero(distances[:, 1:7] < 2 * spacing[:, None])
    edges = np.column_stack([rows, nearest[rows, columns + 1]])
    tints = None if colors is None else means(owners, colors)
    return Surfels(centers, _normals(centers, nearest), tints, spacing**2, edges), owners


def normal_tensors(normals: np.ndarray) -> np.ndarray:
    """[..., 6] the products xx, yy, zz, xy, xz and yz, which do not depend on a normal's sign."""
    return normals[..., [0, 1, 2, 0, 0, 1]] * normals[..., [0, 1, 2, 1, 2, 2]]


def shades(colors: np.ndarray | None, count: int) -> np.ndarray:
    """[count, 3] lightness and two tints, in which a shadow makes less of a step than it does in RGB."""
    if colors is None:
        return np.zeros((count, 3))
    red, green, blue = np.sqrt(colors.T / 255 + 0.02)
    return np.column_stack([(red + green + blue) / 3, 3 * (red - green), 1.5 * (red + green) - 3 * blue])


@njit(cache=True)
def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@njit(cache=True, fastmath=True)
def _ward(values: np.ndarray, weights: np.ndarray, areas: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Merge neighbours under a slowly rising limit. `values` [S, D] start with the position and the normal tensor."""
    parents, live = np.arange(len(values)), len(edges)
    for step in range(26):
        limit, kept = PATCH_COST * 0.72 ** max(23 - step, 0), 0
        for edge in range(live):
            a, b = _root(parents, edges[edge, 0]), _root(parents, edges[edge, 1])
            if a == b:
                continue
            if areas[a] < areas[b]:
                a, b = b, a
            x, y, z = values[a, 0] - values[b, 0], values[a, 1] - values[b, 1], values[a, 2] - values[b, 2]
            cost = values[a, 3] * x * x + values[a, 4] * y * y + values[a, 5] * z * z
            cost += 2 * (values[a, 6] * x * y + values[a, 7] * x * z + values[a, 8] * y * z)
            cost = min(PLANE_WEIGHT * cost, 0.5)
            for column in range(len(weights)):
                cost += weights[column] * (values[a, column] - values[b, column]) ** 2
            share = areas[b] / (areas[a] + areas[b])
            if cost * areas[a] * share < limit:
                for column in range(len(weights)):
                    values[a, column] += share * (values[b, column] - values[a, column])
                parents[b] = a
                areas[a] += areas[b]
            else:
                edges[kept, 0], edges[kept, 1] = a, b
                kept += 1
        live = kept
    return np.array([_root(parents, node) for node in range(len(values))])


def to_patches(surfels: Surfels) -> np.ndarray:
    """[S] a patch number for each surfel. Patches are large on a bare wall, and small where much changes."""
    count = len(surfels.points)
    values = np.hstack([surfels.points, normal_tensors(surfels.normals), shades(surfels.colors, count)])
    weights = np.repeat([POSITION_WEIGHT, 0.5, 1.0, COLOR_WEIGHT], 3)
    edges = np.random.default_rng(0).permutation(surfels.edges)  # so that patches do not grow along the file's order
    return np.unique(_ward(values, weights, surfels.areas.copy(), edges), return_inverse=True)[1]
