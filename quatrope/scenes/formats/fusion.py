"""Fuse posed depth images into one cloud."""

from collections.abc import Sequence

import numpy as np

from ..scan import Photo

VOXEL = 0.02  # metres
FUSED_SIDE = 320  # pixels; at this resolution a pixel is smaller than a voxel out to 5 m
# Noise grows with the square of the depth. A hall seen from afar keeps twice its median depth instead.
MAX_DEPTH = 4.5  # metres
# Past this share of the greatest depth, a surface needs more pixels to be kept.
SURE_SHARE = 0.4
# Two depths this close, in metres, are of one surface.
TRUNCATION = 0.06
# The least share of a voxel's face that its pixels must cover, summed over the frames.
MIN_COVERAGE = 0.25
# The share of an image that is left out on each side. Undistorted colour is black there.
BORDER = 0.02
MERGE_EVERY = 16  # frames


def _stride(photo: Photo) -> int:
    return -(-max(photo.depth.shape) // FUSED_SIDE)


def _steady_depth(photo: Photo, max_depth: float) -> np.ndarray:
    """Every `_stride`th depth, with NaN where it is missing, far, or at an edge, where pixels fly between surfaces."""
    stride = _stride(photo)
    depth = photo.depth[::stride, ::stride]
    depth = np.where(depth > 0, depth, np.float32(np.nan))
    # A slope of 10 is a surface seen at 84 degrees. The floor under it allows for noise.
    limit = max(0.04, 10 * stride / photo.intrinsics[0, 0]) * depth
    padded = np.pad(depth, 1, mode="edge")
    dropped = depth > max_depth
    for neighbour in (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]):
        dropped |= np.abs(neighbour - depth) > limit
    rows, columns = (int(BORDER * side) for side in depth.shape)
    inner = dropped[rows : len(depth) - rows, columns : depth.shape[1] - columns]
    depth[np.pad(inner, ((rows, rows), (columns, columns)), constant_values=True)] = np.nan
    return depth


def _voxel_means(values: np.ndarray) -> np.ndarray:
    """Merge the rows that share a voxel.

    Args:
        values: [N, 8]: a position and a colour, which are averaged; then their weight and an area, which are summed.
    """
    cells = np.floor(values[:, :3] / VOXEL).astype(np.int64)
    _, voxels = np.unique((cells[:, 0] << 42) + (cells[:, 1] << 21) + cells[:, 2], return_inverse=True)
    weights, areas = np.bincount(voxels, values[:, 6]), np.bincount(voxels, values[:, 7])
    means = [np.bincount(voxels, column * values[:, 6]) / weights for column in values.T[:6]]
    return np.column_stack([*means, weights, areas])


def _back_project(photo: Photo, depth: np.ndarray, origin: np.ndarray, sure_depth: float) -> np.ndarray:
    """The pixels as rows for `_voxel_means`, about `origin`. Near ones weigh more, being sharper and less noisy."""
    rows, columns = np.nonzero(~np.isnan(depth))
    z, stride = depth[rows, columns], _stride(photo)
    rows, columns = rows * stride, columns * stride
    pixels = np.column_stack([columns * z, rows * z, z])
    points = pixels @ (photo.pose[:3, :3] @ np.linalg.inv(photo.intrinsics)).T + (photo.pose[:3, 3] - origin)
    # Far pixels are large, but a few of them are no proof of a surface.
    areas = (np.minimum(z, sure_depth) * stride / photo.intrinsics[0, 0]) ** 2
    return np.column_stack([points, photo.color[rows, columns], z**-2, areas])


def _consensus(
    points: np.ndarray, photos: Sequence[Photo], depths: Sequence[np.ndarray], origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compare `points` [P, 3] with every depth image, as a signed distance field would.

    Returns:
        The shift [P, 3] onto the mean of the surfaces seen near each point, which thins a wall that errors of pose
        have laid down in layers; and whether [P] at least as many frames see the point as see through it.
    """
    columns = np.ascontiguousarray(points.T, np.float32)
    shifts, weights, votes = np.zeros_like(points), np.zeros(len(points)), np.zeros(len(points), int)
    for photo, depth in zip(photos, depths, strict=True):
        camera, stride = photo.pose[:3, 3] - origin, _stride(photo)
        projection = np.diag([1 / stride, 1 / stride, 1]) @ photo.intrinsics @ photo.pose[:3, :3].T
        x, y, z = projection.astype(np.float32) @ (columns - camera.astype(np.float32)[:, None])
        height, width = depth.shape
        seen = np.flatnonzero((x > 0) & (y > 0) & (x < (width - 1) * z) & (y < (height - 1) * z))
        z = z[seen]
        gap = depth[(y[seen] / z + 0.5).astype(int), (x[seen] / z + 0.5).astype(int)] - z
        votes[seen[gap > 2 * TRUNCATION]] -= 1
        near = np.abs(gap) < TRUNCATION
        seen, z, gap = seen[near], z[near], gap[near]
        votes[seen] += 1
        weights[seen] += z**-2
        shifts[seen] += (points[seen] - camera) * (gap / z**3)[:, None]
    return shifts / np.maximum(weights, 1e-9)[:, None], votes >= 0


def fuse(photos: Sequence[Photo]) -> tuple[np.ndarray, np.ndarray]:
    """One point for each 2 cm voxel that the frames agree on.

    Args:
        photos: frames in metres.

    Returns:
        Points [P, 3] in the poses' frame, and their colours [P, 3] uint8.
    """
    origin = photos[0].pose[:3, 3]  # so that map coordinates keep their precision
    sample = np.concatenate([photo.depth[::8, ::8].ravel() for photo in photos])
    max_depth = max(MAX_DEPTH, 2 * float(np.median(sample[sample > 0]))) if sample.any() else MAX_DEPTH
    depths = [_steady_depth(photo, max_depth) for photo in photos]
    parts = []
    for photo, depth in zip(photos, depths, strict=True):
        parts.append(_voxel_means(_back_project(photo, depth, origin, max_depth * SURE_SHARE)))
        if len(parts) > MERGE_EVERY:
            parts = [_voxel_means(np.concatenate(parts))]
    voxels = _voxel_means(np.concatenate(parts))
    shifts, confirmed = _consensus(voxels[:, :3], photos, depths, origin)
    voxels[:, :3] += shifts
    voxels = _voxel_means(voxels[confirmed])
    voxels = voxels[voxels[:, 7] >= MIN_COVERAGE * VOXEL**2]
    return voxels[:, :3] + origin, voxels[:, 3:6].round().astype(np.uint8)
