"""Pictures of a cloud, each with the point that every pixel shows."""

from dataclasses import dataclass

import numpy as np
from numba import njit

NEAR = 0.25  # metres; what is closer to the camera is not drawn
THICKNESS = 0.04  # discs within this of the nearest are one surface, and are blended


@dataclass(frozen=True)
class Camera:
    """A pinhole camera. `axes` [3, 3] are its right, down and ahead; `focal` is in widths of its square picture."""

    position: np.ndarray
    axes: np.ndarray
    focal: float

    @classmethod
    def looking(cls, position: np.ndarray, direction: np.ndarray, degrees: float) -> "Camera":
        """An upright camera with this field of view."""
        ahead = direction / np.linalg.norm(direction)
        right = np.array([ahead[1], -ahead[0], 0]) / np.hypot(*ahead[:2])
        return cls(position, np.array([right, np.cross(ahead, right), ahead]), 0.5 / np.tan(np.radians(degrees) / 2))


@dataclass(frozen=True)
class Discs:
    """What is drawn: `points`, `normals` and `colors` are [N, 3], and `radii` [N] metres."""

    points: np.ndarray
    normals: np.ndarray
    colors: np.ndarray
    radii: np.ndarray


@njit(cache=True, fastmath=True)
def _splat(
    points: np.ndarray, normals: np.ndarray, colors: np.ndarray, radii: np.ndarray, focal: float, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Surface splatting in the camera's frame: one pass finds the depth, and a second blends the discs there."""
    depths, shown = np.full((size, size), 1e9), np.full((size, size), -1, np.int32)
    sums, best, middle = np.zeros((size, size, 4)), np.zeros((size, size)), (size - 1) / 2
    for blending in (False, True):
        for row in range(len(points)):
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            nx, ny, nz = normals[row, 0], normals[row, 1], normals[row, 2]
            radius = max(radii[row], 0.8 * z / focal)
            u, v, reach = focal * x / z + middle, focal * y / z + middle, 1.15 * focal * radius / z
            for j in range(max(0, int(v - reach + 1)), min(size, int(v + reach + 1))):
                for i in range(max(0, int(u - reach + 1)), min(size, int(u + reach + 1))):
                    rx, ry = (i - middle) / focal, (j - middle) / focal
                    # The ray's nearest approach to a flattened ball, which unlike a disc is never seen edge on.
                    slant, offset = nx * rx + ny * ry + nz, nx * x + ny * y + nz * z
                    depth = (rx * x + ry * y + z + 6 * slant * offset) / (rx * rx + ry * ry + 1 + 6 * slant * slant)
                    apart = (rx * depth - x) ** 2 + (ry * depth - y) ** 2 + (depth - z) ** 2
                    apart = (apart + 6 * (slant * depth - offset) ** 2) / radius**2
                    if apart > 1:
                        continue
                    if not blending:
                        depths[j, i] = min(depths[j, i], depth)
                    elif depth < depths[j, i] + THICKNESS + radius:
                        weight = (1.02 - apart) ** 4 / radius**2
                        for channel in range(3):
                            sums[j, i, channel] += weight * colors[row, channel]
                        sums[j, i, 3] += weight
                        if weight > best[j, i]:
                            best[j, i], shown[j, i] = weight, row
    return sums, shown


@njit(cache=True, fastmath=True)
def _in_sight(points: np.ndarray, position: np.ndarray, axes: np.ndarray, focal: float, far: float) -> np.ndarray:
    inside = np.empty(len(points), np.bool_)
    for row in range(len(points)):
        x, y, z = points[row, 0] - position[0], points[row, 1] - position[1], points[row, 2] - position[2]
        right, down = axes[0, 0] * x + axes[0, 1] * y + axes[0, 2] * z, axes[1, 0] * x + axes[1, 1] * y + axes[1, 2] * z
        ahead = axes[2, 0] * x + axes[2, 1] * y + axes[2, 2] * z
        inside[row] = NEAR < ahead < far and max(abs(right), abs(down)) < 0.5 * ahead / focal + 0.05
    return np.flatnonzero(inside)


def render(discs: Discs, camera: Camera, size: int, far: float = 9.0) -> tuple[np.ndarray, np.ndarray]:
    """[size, size, 3] colours, and [size, size] the disc that each pixel shows. Both are -1 where there is none."""
    rows = _in_sight(discs.points, camera.position, camera.axes, camera.focal, far)
    points, normals = (discs.points[rows] - camera.position) @ camera.axes.T, discs.normals[rows] @ camera.axes.T
    sums, shown = _splat(points, normals, discs.colors[rows], discs.radii[rows], camera.focal * size, size)
    colors = np.where(shown[..., None] < 0, -1, sums[..., :3] / sums[..., 3:].clip(1e-30))
    return colors, np.append(rows, -1)[shown]
