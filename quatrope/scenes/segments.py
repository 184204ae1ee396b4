"""A cloud as small, even patches of surface, and the ways in which patches group into things."""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .scene import Cloud

VOXEL = 0.03
MAX_SURFELS = 150_000
NEIGHBORS = 12


@dataclass
class Surfels:
    """An evenly thinned cloud: `points`, `normals` and `colors` are [S, 3], and `edges` [E, 2] join neighbours."""

    points: np.ndarray
    normals: np.ndarray
    colors: np.ndarray
    edges: np.ndarray
    spacing: float


def _voxel_means(values: np.ndarray, points: np.ndarray, voxel: float) -> np.ndarray:
    keys = np.zeros(len(points), np.int64)
    for axis in range(3):
        keys = keys << 21 | ((points[:, axis] - points[:, axis].min()) / voxel).astype(np.int64).clip(max=(1 << 21) - 1)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(inverse, column) / counts for column in values.T])


def surfels(cloud: Cloud) -> Surfels:
    """One pass over the points; all later work depends on the room's area and not on how dense the scan is."""
    values = cloud.points if cloud.colors is None else np.hstack([cloud.points, cloud.colors])
    values, voxel = _voxel_means(values, cloud.points, VOXEL), VOXEL
    while len(values) > MAX_SURFELS:
        voxel *= 1.3
        values = _voxel_means(values, values[:, :3], voxel)
    points = values[:, :3]
    count = min(NEIGHBORS + 1, len(points))
    distances, nearest = KDTree(points).query(points, range(1, count + 1))
    around = points[nearest] - points[nearest].mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(around.transpose(0, 2, 1) @ around)[1][:, :, 0]
    spacing = max(voxel, float(np.median(distances[:, min(4, count - 1)])))
    rows, columns = np.nonzero(distances[:, 1:9] < 2.2 * spacing)
    colors = values[:, 3:] if cloud.colors is not None else np.zeros_like(points)
    return Surfels(points, normals, colors, np.column_stack([rows, nearest[rows, columns + 1]]), spacing)


def components(count: int, edges: np.ndarray, among: np.ndarray, least: int) -> list[np.ndarray]:
    """The connected sets of at least `least` surfels within the mask `among`."""
    edges = edges[among[edges].all(axis=1)]
    labels = connected_components(coo_matrix((np.ones(len(edges)), tuple(edges.T)), (count, count)), directed=False)[1]
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return [group for group in np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1) if len(group) >= least]


def patches(surface: Surfels, among: np.ndarray, coarseness: float) -> np.ndarray:
    """[S] a patch number for each surfel, -1 outside `among`: Felzenszwalb's merging, by normal and by colour."""
    edges = surface.edges[among[surface.edges].all(axis=1)]
    edges = np.unique(np.sort(edges, axis=1), axis=0)
    bend = 1 - np.abs((surface.normals[edges[:, 0]] * surface.normals[edges[:, 1]]).sum(axis=1))
    costs = bend + np.linalg.norm(surface.colors[edges[:, 0]] - surface.colors[edges[:, 1]], axis=1) / 250
    parent, size, limit = list(range(len(among))), [1] * len(among), [coarseness] * len(among)

    def root(node: int) -> int:
        while parent[node] != node:
            parent[node] = node = parent[parent[node]]
        return node

    order = np.argsort(costs, kind="stable")
    ordered = list(zip(edges[order].tolist(), costs[order].tolist(), strict=True))
    for absorbing_crumbs in (False, True):
        for (first, second), cost in ordered:
            first, second = root(first), root(second)
            if first == second:
                continue
            if min(size[first], size[second]) < 12 if absorbing_crumbs else cost <= min(limit[first], limit[second]):
                parent[second] = first
                size[first] += size[second]
                limit[first] = cost + coarseness / size[first]
    labels = np.full(len(among), -1)
    labels[among] = np.unique([root(node) for node in np.flatnonzero(among).tolist()], return_inverse=True)[1]
    return labels


def groupings(surface: Surfels, labels: np.ndarray, by_color: float) -> list[tuple[np.ndarray, float]]:
    """Merge touching patches, the most alike first. Each group that arises comes with how long it lasted unmerged.

    A whole thing lasts long: its parts join early, and it joins its neighbour late.
    """
    count = labels.max() + 1
    order = np.argsort(labels, kind="stable")[(labels < 0).sum() :]
    members = dict(enumerate(np.split(order, np.flatnonzero(np.diff(labels[order])) + 1))) if count else {}
    color = {key: surface.colors[rows].mean(axis=0) for key, rows in members.items()}
    bounds = {
        key: (surface.points[rows].min(axis=0), surface.points[rows].max(axis=0)) for key, rows in members.items()
    }
    pairs = np.sort(labels[surface.edges], axis=1)
    pairs, lengths = np.unique(pairs[(pairs[:, 0] >= 0) & (pairs[:, 0] != pairs[:, 1])], axis=0, return_counts=True)
    borders: dict[int, dict[int, int]] = {key: {} for key in members}
    for (first, second), length in zip(pairs.tolist(), lengths.tolist(), strict=True):
        borders[first][second] = borders[second][first] = length

    def cost(first: int, second: int) -> float:
        smaller = min(len(members[first]), len(members[second]))
        contact = min(1.0, borders[first][second] / (8 * smaller**0.5))
        joint = np.maximum(bounds[first][1], bounds[second][1]) - np.minimum(bounds[first][0], bounds[second][0])
        unlike = np.linalg.norm(color[first] - color[second]) / 100
        return float(
            by_color * unlike
            + 0.6 * (1 - contact)
            + 0.25 * np.log1p(smaller * surface.spacing**2 / 0.1)
            + 0.1 * np.linalg.norm(joint)
        )

    heap = [(cost(first, second), first, second) for first, second in pairs.tolist()]
    heapq.heapify(heap)
    born, groups = dict.fromkeys(members, 0.5), []
    while heap:
        level, first, second = heapq.heappop(heap)
        if first not in members or second not in members:
            continue
        merged, count = count, count + 1
        sizes = [len(members[first]), len(members[second])]
        color[merged] = np.average([color[first], color[second]], axis=0, weights=sizes)
        bounds[merged] = (
            np.minimum(bounds[first][0], bounds[second][0]),
            np.maximum(bounds[first][1], bounds[second][1]),
        )
        members[merged], borders[merged], born[merged] = np.concatenate([members[first], members[second]]), {}, level
        for part in (first, second):
            # Taking in a crumb does not make a new thing.
            if len(members[part]) > 0.85 * sum(sizes):
                born[merged] = born[part]
            else:
                groups.append((members[part], level - born[part]))
            for other, length in borders.pop(part).items():
                if other not in (first, second):
                    borders[other][merged] = borders[merged][other] = borders[merged].get(other, 0) + length
                    del borders[other][part]
        del members[first], members[second]
        for other in borders[merged]:
            heapq.heappush(heap, (cost(other, merged), other, merged))
    return groups + [(rows, 0.5) for rows in members.values()]
