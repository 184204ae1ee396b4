"""Propose: the floor, the walls and object boxes of a raw cloud, from its geometry and colour alone."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from .boxes import bounding_box, heading, iou, turn
from .scene import Cloud, SceneObject
from .segments import Surfels, components, groupings, patches, surfels

MAX_PROPOSALS = 100
SKIN = 0.06  # metres from a plane within which a point belongs to it
LEAST_SURFELS = 15


def _peaks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Levels 2 cm apart, and how many of `values` lie within 3 cm of each."""
    bins, counts = np.unique(np.round(values / 0.02).astype(np.int64), return_counts=True)
    padded = dict(zip(bins.tolist(), counts.tolist(), strict=True))
    return bins * 0.02, np.array([sum(padded.get(each + step, 0) for step in (-1, 0, 1)) for each in bins.tolist()])


def _floor_and_ceiling(surface: Surfels) -> tuple[float, np.ndarray, np.ndarray]:
    """The floor is the lowest large level surface: a stray point, or a mirror's ghost, may lie below it."""
    heights, level = surface.points[:, 2], np.abs(surface.normals[:, 2]) > 0.9
    nothing = np.zeros(len(heights), bool)
    if level.sum() < LEAST_SURFELS:
        return float(np.quantile(heights, 0.01)), nothing, nothing
    levels, counts = _peaks(heights[level])
    lowest = levels[counts >= 0.2 * counts.max()].min()
    floor = float(levels[np.where(levels < lowest + 0.12, counts, 0).argmax()])
    if (heights < floor - 0.2).mean() > 0.1:  # a table top, in a scan that missed the floor
        return float(np.quantile(heights, 0.01)), nothing, nothing
    on_floor = (heights < floor + 0.04) | (level & (heights < floor + 0.12))
    high = np.where(levels > floor + 2.1, counts, 0)
    return floor, on_floor, (heights > levels[high.argmax()] - 0.1) if high.max() > 0.2 * on_floor.sum() else nothing


def _room_heading(surface: Surfels) -> float:
    upright = surface.normals[np.abs(surface.normals[:, 2]) < 0.3]
    return float(np.angle(((upright[:, 0] + 1j * upright[:, 1]) ** 4).sum())) / 4


def _walls(surface: Surfels, free: np.ndarray, floor: float) -> list[tuple[np.ndarray, float]]:
    """The surfels and heading of each large upright plane that has next to nothing behind it."""
    points, area = surface.points, surface.spacing**2
    height = np.quantile(points[:, 2], 0.98) - floor
    free, walls = free.copy(), []
    voters = free & (np.abs(surface.normals[:, 2]) < 0.3)
    angles = np.radians(np.arange(-88, 92, 2))
    aligned = np.abs(surface.normals[:, :2] @ heading(angles).T) > 0.97
    for _ in range(30):
        votes = [
            (*_peaks(points[voters & agree, :2] @ heading(angle)), angle)
            for angle, agree in zip(angles, aligned.T, strict=True)
            if (voters & agree).any()
        ]
        if not votes:
            break
        offsets, counts, angle = max(votes, key=lambda vote: vote[1].max())
        if counts.max() * area < 0.5:
            break
        depth = points[:, :2] @ heading(angle) - offsets[counts.argmax()]
        along = points[:, :2] @ heading(angle + np.pi / 2)
        plane = free & (np.abs(depth) < SKIN) & (np.abs(surface.normals[:, :2] @ heading(angle)) > 0.7)
        voters &= np.abs(depth) >= SKIN
        wall = np.zeros(len(points), bool)
        for piece in components(len(points), surface.edges, plane, int(0.2 / area)):
            start, stop = np.quantile(along[piece], (0.05, 0.95))
            beside = (along > start) & (along < stop)
            behind = min(
                (beside & (depth > 0.2) & (depth < 0.8)).sum(), (beside & (depth < -0.2) & (depth > -0.8)).sum()
            )
            tall = points[piece, 2].max() - floor > min(1.9, 0.9 * height) and len(piece) * area > 2.5
            wall[piece] = tall or behind < 0.12 * len(piece)
        if wall.sum() * area >= 0.5:
            start, stop = along[wall].min(), along[wall].max()
            wall |= plane & (along > start) & (along < stop)
            walls.append((np.flatnonzero(wall), float(angle + np.pi / 2)))
            free &= ~wall
    return walls


def _supports(surface: Surfels, free: np.ndarray, floor: float) -> list[np.ndarray]:
    """Level surfaces that things may stand on."""
    heights = surface.points[:, 2] - floor
    level = free & (np.abs(surface.normals[:, 2]) > 0.9) & (heights > 0.25) & (heights < 1.3)
    return components(len(free), surface.edges, level, int(0.25 / surface.spacing**2))


def _candidates(
    surface: Surfels, free: np.ndarray, in_walls: np.ndarray, floor: float
) -> list[tuple[np.ndarray, float, bool]]:
    """Sets of surfels that may be objects: each with a merit, and whether its box should reach the floor."""
    count, points = len(free), surface.points
    found = [(rows, 0.6, False) for rows in components(count, surface.edges, free, LEAST_SURFELS)]
    rest = free.copy()
    for top in _supports(surface, free, floor):
        found.append((top, 0.45, True))
        rest[top] = False
    found += [(rows, 0.4, False) for rows in components(count, surface.edges, rest, LEAST_SURFELS)]
    labels = patches(surface, free, 0.6)
    for by_color in (0.3, 1.0):
        found += [(rows, lasted, False) for rows, lasted in groupings(surface, labels, by_color)]
    # Doors, windows and pictures lie in a wall, and differ from it in colour.
    for rows, lasted in groupings(surface, patches(surface, in_walls, 0.6), 2.0):
        if np.ptp(points[rows], axis=0).max() < 2.4:
            found.append((rows, 0.5 * lasted, False))
    return [each for each in found if len(each[0]) >= LEAST_SURFELS]


def _object(surface: Surfels, rows: np.ndarray, yaw: float, colored: bool, bottom: float | None = None) -> SceneObject:
    points = turn(surface.points[rows], -yaw)
    center, size = bounding_box(points if bottom is None else np.vstack([points, (*points[0, :2], bottom)]))
    color = surface.colors[rows].mean(axis=0).round() if colored else None
    return SceneObject(
        0,
        tuple(turn(center, yaw).round(3)),
        tuple((size + surface.spacing).round(3)),
        color=color,
        yaw=round(yaw, 4) or None,
    )


def propose(cloud: Cloud, limit: int = MAX_PROPOSALS) -> list[SceneObject]:
    """At most `limit` boxes for a cloud in metres with z up. Only the floor, the ceiling and the walls get labels.

    Boxes may nest, since geometry alone cannot tell a part from a whole. `score` says how clearly each stood out.
    """
    if len(cloud.points) < 10 * LEAST_SURFELS:
        raise InputError(f"the scan has only {len(cloud.points)} points, too few to find objects in")
    surface, colored = surfels(cloud), cloud.colors is not None
    floor, on_floor, on_ceiling = _floor_and_ceiling(surface)
    yaw = _room_heading(surface)
    yaw = yaw if abs(yaw) > 0.05 else 0.0
    free = ~on_floor & ~on_ceiling
    parts = [
        ("floor", np.flatnonzero(on_floor & (surface.points[:, 2] > floor - 0.1)), yaw),
        ("ceiling", np.flatnonzero(on_ceiling), yaw),
    ]
    in_walls = np.zeros(len(free), bool)
    for rows, along in _walls(surface, free, floor):
        parts.append(("wall", rows, along))
        in_walls[rows] = True
    structure = [
        replace(_object(surface, rows, angle, colored), label=label) for label, rows, angle in parts if len(rows)
    ]

    objects, merits = [], []
    for rows, merit, to_floor in _candidates(surface, free & ~in_walls, in_walls, floor):
        item = _object(surface, rows, yaw, colored, floor if to_floor else None)
        area = len(rows) * surface.spacing**2
        objects.append(item)
        merits.append((max(merit, 0) + 0.1) * min(1.0, area / 0.5) ** 0.5 * min(1.0, 2.5 / max(item.size)) ** 3)
    if not objects:
        raise InputError("the scan has no objects: nothing stands out from its floor and walls")
    boxes = np.array([(*turn(item.center, -yaw), *item.size) for item in objects])
    remaining = np.array(merits)
    kept: list[SceneObject] = []
    while len(kept) + len(structure) < limit and remaining.max() > 0.02:
        best = int(remaining.argmax())
        kept.append(replace(objects[best], score=round(min(1.0, float(remaining[best])), 3)))
        overlaps = iou(boxes[best], boxes)[0]
        remaining *= np.where(overlaps > 0.4, 0, 1 - overlaps)
    return [replace(item, id=number) for number, item in enumerate(kept + structure)]
