"""Which of a RoomPlan scan's sections each element is in. A section has a centre, and no outline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..boxes import heading, turn
from ..catalog import normalize
from ..scene import SceneObject
from ..validation import Vector

# All in metres.
_MIN_STOREY_HEIGHT = 1.5  # floors that are closer in height are split levels of one storey
_SAME_SECTION_DISTANCE = 1.5  # how far merging rooms into a structure may move a section's centre
_WALL_OVERLAP = 0.05  # added to each end of a wall, to close corners that do not quite meet
_CLEARANCE = 0.15  # how far from a wall a path starts, or rounds its end


@dataclass(frozen=True)
class Section:
    """A room or zone. `rooms` has the numbers of the structure's rooms that list it."""

    label: str
    center: Vector
    storey: float | None = None
    rooms: frozenset[int] = frozenset()

    @property
    def kind(self) -> str | None:
        """The label as words, such as `living room`; None where RoomPlan could not tell."""
        words = normalize(self.label)
        return None if words in ("", "unidentified") else words


@dataclass(frozen=True)
class Element:
    """A piece of furniture or a surface. `rooms` has the numbers of the structure's rooms that list it."""

    box: SceneObject
    storey: float | None = None
    rooms: frozenset[int] = frozenset()


def merge_sections(sections: Sequence[Section]) -> list[Section]:
    """Each section once: a structure lists it at the top, and again under its room."""
    merged: list[Section] = []
    for section in sections:
        repeats = [
            (np.linalg.norm(np.subtract(known.center, section.center)), row)
            for row, known in enumerate(merged)
            if section.rooms - known.rooms and known.label == section.label
        ]
        distance, row = min(repeats, default=(np.inf, 0))
        if distance < _SAME_SECTION_DISTANCE:
            merged[row] = replace(merged[row], rooms=merged[row].rooms | section.rooms)
        else:
            merged.append(section)
    return merged


def _region_names(sections: Sequence[Section]) -> list[str | None]:
    """Readable names. Several of a kind are numbered in the file's order: `bedroom 1`, `bedroom 2`."""
    kinds = [section.kind for section in sections]
    return [
        f"{kind} {kinds[: row + 1].count(kind)}" if kind and kinds.count(kind) > 1 else kind
        for row, kind in enumerate(kinds)
    ]


def _storeys(elements: Sequence[Element], sections: Sequence[Section]) -> tuple[np.ndarray, np.ndarray]:
    """The storeys of the elements [N] and the sections [S]: the file's, or else by the heights of the floors."""
    storeys = np.array([each.storey for each in elements] + [each.storey for each in sections], dtype=float)
    if np.isnan(storeys).any():
        floors = np.sort([each.box.center[2] for each in elements if each.box.label == "floor"])
        upper_floors = floors[1:][np.diff(floors) > _MIN_STOREY_HEIGHT]
        heights = [each.box.center[2] for each in elements] + [each.center[2] for each in sections]
        storeys = np.searchsorted(upper_floors, heights, side="right")
    return storeys[: len(elements)], storeys[len(elements) :]


class _FloorPlan:
    """One storey's walls, seen from above. A wall spans its doors and openings, so a room's walls enclose it."""

    def __init__(self, walls: Sequence[SceneObject]) -> None:
        self.centers = np.array([wall.center[:2] for wall in walls]).reshape(-1, 2)
        self.directions = heading([wall.yaw or 0.0 for wall in walls])
        self.half_lengths = np.array([wall.size[0] / 2 + _WALL_OVERLAP for wall in walls])
        reach = self.directions * (self.half_lengths + _CLEARANCE)[:, None]
        past_ends = np.concatenate([self.centers - reach, self.centers + reach])
        along, across = self._in_wall_frames(past_ends)
        # A waypoint inside the next wall would be in sight from both of its sides.
        in_wall = (np.abs(along) <= self.half_lengths) & (np.abs(across) < _WALL_OVERLAP)
        self.waypoints = past_ends[~in_wall.any(axis=1)]

    def _in_wall_frames(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far `points` [P, 2] lie along [P, W] and across [P, W] each wall, from its centre."""
        offsets = points[:, None] - self.centers
        return (offsets * self.directions).sum(-1), (offsets * turn(self.directions, np.pi / 2)).sum(-1)

    def _straight_distances(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """[A, B] from `starts` [A, 2] to `ends` [B, 2]; infinite through a wall."""
        distances = np.linalg.norm(starts[:, None] - ends, axis=-1)
        end_along, end_across = self._in_wall_frames(ends)
        for row, (along, across) in enumerate(zip(*self._in_wall_frames(starts), strict=True)):
            changes_side = (across < 0) != (end_across < 0)
            crossing = along + (end_along - along) * across / np.where(changes_side, across - end_across, 1)
            distances[row, (changes_side & (np.abs(crossing) <= self.half_lengths)).any(axis=1)] = np.inf
        return distances

    def walking_distances(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """[A, B] the shortest paths round the walls from `starts` [A, 2] to `ends` [B, 2]; infinite without one."""
        nodes = np.concatenate([ends, self.waypoints])
        paths = self._straight_distances(nodes, nodes)
        for node in range(len(nodes)):  # Floyd-Warshall
            paths = np.minimum(paths, paths[:, [node]] + paths[node])
        first_legs = self._straight_distances(starts, nodes)
        return np.stack([(first_legs + paths[end]).min(axis=1) for end in range(len(ends))], axis=1)


def _starting_points(box: SceneObject) -> np.ndarray:
    """[2, 2] where paths from an element start: either side of a surface, or furniture's centre and its front."""
    step = box.size[1] / 2 + _CLEARANCE
    if box.facing is not None:
        return box.center[:2] + np.outer((0, step), heading(box.facing))
    return box.center[:2] + np.outer((-step, step), heading((box.yaw or 0.0) + np.pi / 2))


def _nearest_section(element: Element, sections: Sequence[Section], distances: np.ndarray) -> int | None:
    """The row of the element's section. `distances` [2, S] are from its starting points to the sections' centres."""
    box, rows = element.box, range(len(sections))
    listed = [row for row in rows if sections[row].rooms & element.rooms]
    candidates = listed or [row for row in rows if not (element.rooms and sections[row].rooms)]
    if len(candidates) <= 1 and (listed or len(sections) == 1):
        return next(iter(candidates), None)
    if box.label == "floor":  # one floor may lie under many rooms
        offsets = turn([np.subtract(section.center, box.center) for section in sections], -(box.yaw or 0.0))
        covered = [row for row in candidates if (np.abs(offsets[row, :2]) <= np.divide(box.size[:2], 2)).all()]
        return covered[0] if len(covered) == 1 else None
    nearest = [min((reach[row], row) for row in candidates) for reach in distances if candidates]
    reached = [(distance, row) for distance, row in nearest if np.isfinite(distance)]
    if not reached:
        return min(listed, key=lambda row: math.dist(sections[row].center, box.center), default=None)
    if box.facing is not None:  # the front counts only where the centre is shut in, as a built-in cabinet's is
        return reached[0][1]
    # The door between a bedroom and an unnamed hall is the bedroom's.
    return min((sections[row].kind is None, distance, row) for distance, row in reached)[2]


def assign_regions(elements: Sequence[Element], sections: Sequence[Section]) -> list[SceneObject]:
    """Put each element in the section of its storey whose centre is the shortest walk away, through no wall.

    Where a structure lists an element under a room, only that room's sections compete. An element that is walled off
    from all of several sections, or is nearest to an unidentified one, has no region.

    Args:
        elements: the scan's furniture and surfaces, in metres with z up.
        sections: its sections, each once, in the same frame.

    Returns:
        The elements' boxes, in order, with `region` set.
    """
    boxes, names = [element.box for element in elements], _region_names(sections)
    element_storeys, section_storeys = _storeys(elements, sections)
    for storey in np.intersect1d(element_storeys, section_storeys):
        rows = np.flatnonzero(element_storeys == storey).tolist()
        section_rows = np.flatnonzero(section_storeys == storey).tolist()
        on_storey = [sections[row] for row in section_rows]
        plan = _FloorPlan([boxes[row] for row in rows if boxes[row].label == "wall"])
        starts = np.concatenate([_starting_points(boxes[row]) for row in rows])
        distances = plan.walking_distances(starts, np.array([section.center[:2] for section in on_storey]))
        for row, reach in zip(rows, distances.reshape(len(rows), 2, -1), strict=True):
            if (nearest := _nearest_section(elements[row], on_storey, reach)) is not None:
                boxes[row] = replace(boxes[row], region=names[section_rows[nearest]])
    return boxes
