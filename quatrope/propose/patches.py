"""Patches as the segmenter reads them: each one's place, shape and colour, and where it touches the others."""

from dataclasses import dataclass, replace

import numpy as np

from .surface import Surfels, bounds, means, normal_tensors, shades


@dataclass(frozen=True)
class Patches:
    """Lengths are metres, with z = 0 on the floor.

    Attributes:
        centers: [N, 3].
        bounds: [N, 6] the lowest corner, then the highest.
        areas: [N].
        spreads, normals: [N, 6] the covariance of the points, and the mean of `normal_tensors`.
        shades: [N, 6] the mean and the deviation of `shades`; zero without colour.
        pairs: [E, 2] the patches that touch, each pair once.
        borders: [E, 3] a border's length, and the step in colour and in normal across it.
    """

    centers: np.ndarray
    bounds: np.ndarray
    areas: np.ndarray
    spreads: np.ndarray
    normals: np.ndarray
    shades: np.ndarray
    pairs: np.ndarray
    borders: np.ndarray

    def __len__(self) -> int:
        return len(self.areas)

    def mapped(self, swap: bool, scale: np.ndarray, lift: float = 0.0) -> "Patches":
        """As `map_boxes` moves them. A stretch is taken to be too slight to turn the normals."""
        products = [1, 0, 2, 3, 5, 4] if swap else slice(None)
        return replace(
            self,
            centers=map_boxes(np.tile(self.centers, 2), swap, scale, lift)[:, :3],
            bounds=map_boxes(self.bounds, swap, scale, lift),
            spreads=self.spreads[:, products] * normal_tensors(scale),
            normals=self.normals[:, products] * normal_tensors(np.sign(scale)),
        )

    def subset(self, rows: np.ndarray) -> "Patches":
        numbers = np.full(len(self), -1)
        numbers[rows] = np.arange(len(rows))
        inner = (numbers[self.pairs] >= 0).all(axis=1)
        own = (self.centers, self.bounds, self.areas, self.spreads, self.normals, self.shades)
        centers, corners, areas, spreads, normals, looks = (each[rows] for each in own)
        return Patches(
            centers, corners, areas, spreads, normals, looks, numbers[self.pairs[inner]], self.borders[inner]
        )


def map_boxes(boxes: np.ndarray, swap: bool, scale: np.ndarray, lift: float = 0.0) -> np.ndarray:
    """Boxes [N, 6] with x and y swapped or not, then multiplied by `scale` [3], which may mirror them, and raised."""
    corners = boxes.reshape(-1, 2, 3)[..., [1, 0, 2] if swap else slice(None)]
    return np.sort(corners * scale + (0, 0, lift), axis=1).reshape(-1, 6)


def describe_patches(surfels: Surfels, labels: np.ndarray) -> Patches:
    """`labels` [S] is the patch of each surfel."""
    areas, looks = surfels.areas, shades(surfels.colors, len(labels))
    centers, look = means(labels, surfels.points, areas), means(labels, looks, areas)
    ends = np.sort(labels[surfels.edges], axis=1)
    crossing = ends[:, 0] != ends[:, 1]
    keys, numbers = np.unique(ends[crossing] @ (len(centers), 1), return_inverse=True)
    first, second = surfels.edges[crossing].T
    steps = [
        np.linalg.norm(looks[first] - looks[second], axis=1),
        1 - np.abs((surfels.normals[first] * surfels.normals[second]).sum(axis=1)),
    ]
    lengths = np.bincount(numbers, np.sqrt(areas[first])) / 3
    return Patches(
        centers,
        bounds(labels, surfels.points),
        np.bincount(labels, areas),
        means(labels, normal_tensors(surfels.points - centers[labels]), areas),
        means(labels, normal_tensors(surfels.normals), areas),
        np.hstack([look, np.sqrt(means(labels, (looks - look[labels]) ** 2, areas))]),
        np.column_stack(np.divmod(keys, len(centers))),
        np.column_stack([lengths, means(numbers, np.column_stack(steps))]),
    )
