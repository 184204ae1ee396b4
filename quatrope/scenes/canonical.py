"""A scene as arrays in the room's own frame, where answers cannot depend on how the file placed or turned it."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import cached_property, wraps
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from .boxes import aligned_size, heading, turn
from .catalog import kind_of, normalize, singular
from .queries import Viewpoint
from .scene import Scene

LEAST_FLOOR = 2.0  # square metres
LEAST_STOREY = 2.0  # metres from one floor to the next
SUNKEN = 0.2  # metres by which a box may reach below its floor
MOST_KEPT = 20_000  # objects, in all the rooms that are kept between calls

T = TypeVar("T")


def unit(vectors: np.ndarray, default: ArrayLike = (0.0, 1.0)) -> np.ndarray:
    """Unit vectors [..., 2]; `default` stands for one of no length."""
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.where(length > 1e-6, vectors / np.maximum(length, 1e-6), default)


def _lean(centers: np.ndarray, sizes: np.ndarray) -> float:
    """Radians, in whole quarter turns: the side of the room's middle on which the objects lie, on average."""
    middle = ((centers - sizes / 2).min(axis=0) + (centers + sizes / 2).max(axis=0)) / 2
    x, y, _ = np.round(centers.mean(axis=0) - middle, 6) + 0.0
    # The quarters part at an odd angle, since a room that is drawn by hand may lean along an axis or a diagonal.
    return math.floor(math.atan2(y, x) / (math.pi / 2) + 0.37) * math.pi / 2


class CanonicalScene:
    """The origin is on the floor in the middle of the room, and the axes follow the way that most boxes are turned.

    That leaves four choices of x. It points to the side where the objects lie or, with `settled=False`, is the nearest
    to the file's x.

    Attributes:
        labels: lower-case, singular labels; "" where there is none.
        centers: [N, 3] metres.
        sizes: [N, 3] of the axis-aligned box around each object. `own_sizes` are along the object's own axes.
        yaws, facings: [N] radians. A facing is NaN where unknown.
        colors: [N, 3] from 0 to 255, NaN where unknown.
        reach: [2] half the room's extent along x and y.
        viewer_position, viewer_height, viewer_direction: the speaker's place [2], and line of sight [2], where given.
    """

    def __init__(self, scene: Scene, viewpoint: Viewpoint | None = None, settled: bool = True) -> None:
        objects = scene.objects
        self.scene = scene
        self.kept: dict[Any, Any] = {}  # see `per_room`
        self.labels = [normalize(item.label or "") for item in objects]
        self.own_sizes = np.array([item.size for item in objects])
        self.colors = np.array([item.color or (np.nan,) * 3 for item in objects])
        yaws = np.array([item.yaw or 0.0 for item in objects])
        # Four times the angle makes quarter turns agree; long boxes, such as walls, count for most.
        pull = (self.own_sizes[:, :2].max(axis=1) ** 2 * np.exp(4j * yaws)).sum()
        angle = float(np.angle(np.round(pull, 9))) / 4
        given = np.array([item.center for item in objects])
        lean = _lean(turn(given, -angle), aligned_size(self.own_sizes, yaws - angle)) if settled else 0.0
        angle, self._north = angle + lean, np.round(heading(math.pi / 2 - lean))
        self.yaws = yaws - angle
        self.facings = np.array([np.nan if item.facing is None else item.facing for item in objects]) - angle
        self.sizes = aligned_size(self.own_sizes, self.yaws)

        centers = turn(given, -angle)
        low, high = centers - self.sizes / 2, centers + self.sizes / 2
        floors = [row for row, label in enumerate(self.labels) if label == "floor"]
        level = centers[floors, 2].min() if floors else np.quantile(low[:, 2], 0.05)
        origin = np.append((low.min(axis=0) + high.max(axis=0))[:2] / 2, level)
        # Rounding to a micrometre removes what a far-away origin adds, so that ties fall the same way.
        self.centers = np.round(centers - origin, 6)
        self.reach = np.maximum(np.round(high.max(axis=0) - origin, 6)[:2], 0.5)

        self._angle, self._origin = angle, origin
        self.viewer_position: np.ndarray | None = None
        self.viewer_direction: np.ndarray | None = None
        self.viewer_height = 0.0
        if viewpoint is not None:
            position = turn(scene.frame.points_from_file(viewpoint.position), -angle) - origin
            self.viewer_position, self.viewer_height = position[:2], float(position[2])
            if viewpoint.facing is not None:
                self.viewer_direction = heading(scene.frame.heading_from_file(viewpoint.facing) - angle)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def bottoms(self) -> np.ndarray:
        return self.centers[:, 2] - self.sizes[:, 2] / 2

    @property
    def tops(self) -> np.ndarray:
        return self.centers[:, 2] + self.sizes[:, 2] / 2

    @cached_property
    def _levels(self) -> np.ndarray:
        """The height of each storey's floor, the lowest first: from the floors, or from what stands on them."""
        floors = np.isin(self.labels, ("floor", "ground")) & (self.own_sizes[:, :2].prod(axis=1) > LEAST_FLOOR)
        standing = np.array(
            [bool((kind := kind_of(label)) and kind.places[0] in ("wall", "free")) for label in self.labels]
        )
        heights = np.sort(
            self.centers[floors, 2] if floors.any() else self.bottoms[standing & (self.sizes[:, 2] > 0.4)]
        )
        starts = np.flatnonzero(np.diff(heights) > LEAST_STOREY) + 1
        # One thing high up is no storey.
        return np.array([0.0, *(heights[start] for start in starts if floors.any() or len(heights) - start > 1)])

    @cached_property
    def storeys(self) -> np.ndarray:
        """[N] the storey that each object is on, counted from 0."""
        return (np.searchsorted(self._levels, self.bottoms + SUNKEN, side="right") - 1).clip(0)

    @property
    def floor_levels(self) -> np.ndarray:
        """[N] the height of the floor that each object is on or above."""
        return self._levels[self.storeys]

    @cached_property
    def fronts(self) -> np.ndarray:
        """[N, 2] where each front points, or zero where that is unknown."""
        return np.nan_to_num(heading(self.facings))

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """The rows that carry each label."""
        rows: dict[str, list[int]] = {}
        for row, label in enumerate(self.labels):
            rows.setdefault(label, []).append(row)
        return {label: np.array(group) for label, group in rows.items()}

    @cached_property
    def _group_numbers(self) -> np.ndarray:
        numbers = {label: number for number, label in enumerate(self.groups)}
        return np.array([numbers[label] for label in self.labels])

    def by_label(self, values: ArrayLike) -> np.ndarray:
        """[N, ...] from `values`, which are one for each label of `groups`."""
        return np.asarray(values)[self._group_numbers]

    @cached_property
    def label_numbers(self) -> np.ndarray:
        """[N] equal where the labels are."""
        return np.unique(self.labels, return_inverse=True)[1]

    @cached_property
    def plural(self) -> np.ndarray:
        """[N] whether a label, as "books" does, names several things in one box."""
        words = ((item.label or "").lower().rpartition(" ")[2] for item in self.scene.objects)
        return np.array([singular(word) != word for word in words])

    def same_box(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether the rows, which broadcast, are one object: itself, or its box again under another label."""
        sizes, labels = self.sizes[first], self.label_numbers
        misfit = np.abs(self.centers[first] - self.centers[second]) + np.abs(sizes - self.sizes[second]) / 2
        close = (misfit <= 0.02 * (sizes + self.sizes[second]) + 0.005).all(axis=-1)
        return (first == second) | (close & (labels[first] != labels[second]))

    @cached_property
    def duplicates(self) -> list[np.ndarray]:
        """The groups of rows that are one box under several labels, as detectors give; each in its labels' order."""
        first, second = KDTree(self.centers).query_pairs(0.1, output_type="ndarray").T
        same = self.same_box(first, second)
        groups = DisjointSet(np.union1d(first[same], second[same]).tolist())
        for pair in zip(first[same].tolist(), second[same].tolist(), strict=True):
            groups.merge(*pair)
        return [np.array(sorted(rows, key=self.labels.__getitem__)) for rows in groups.subsets()]

    @cached_property
    def wall_gaps(self) -> np.ndarray:
        """[N, 2] metres to the nearest wall along x and along y. The room's bounds stand in for unscanned walls."""
        gaps = self.reach - np.abs(self.centers[:, :2]) - self.sizes[:, :2] / 2
        walls = self.groups.get("wall", np.zeros(0, int))
        axes = 1 * (self.sizes[walls, 1] < self.sizes[walls, 0])
        (x, y), (half_x, half_y) = self.centers.T[:2].copy(), self.sizes.T[:2].copy() / 2
        for wall, axis in zip(walls, axes, strict=True):
            if self.sizes[wall, axis] < 0.7:
                along_x = np.maximum(np.abs(x - x[wall]) - half_x - half_x[wall], 0)
                along_y = np.maximum(np.abs(y - y[wall]) - half_y - half_y[wall], 0)
                gaps[:, axis] = np.minimum(gaps[:, axis], np.sqrt(along_x**2 + along_y**2))
        return gaps.clip(0)

    @cached_property
    def view_directions(self) -> np.ndarray:
        """[N, 2] the direction in which each object is looked at, which settles its left and right.

        That is from the viewpoint; else towards its front, where that is known; else from inside the room.
        """
        by_front = ~np.isnan(self.facings) & (self.viewer_position is None)
        return np.where(by_front[:, None], -self.fronts, self.wall_directions)

    @cached_property
    def wall_directions(self) -> np.ndarray:
        """[N, 2] `view_directions` as they would be if no front were known: from the viewpoint, or towards the wall."""
        if self.viewer_position is not None:
            return self.view_direction_from(self.viewer_position, self.centers[:, :2], self.viewer_direction)
        inside = self._from_inside(self.centers[:, :2], self.sizes[:, :2], self.wall_gaps)
        # These are often in the very middle, where the file's axes would decide.
        inside[np.isin(self.labels, ("floor", "ceiling")) & ~self.centers[:, :2].any(axis=1)] = 0, 1
        return inside

    def seen_from(self, position: np.ndarray, direction: np.ndarray | None) -> CanonicalScene:
        """The same room for a speaker at `position` [3], who looks along `direction` [2]; both are in this frame."""
        room = copy.copy(self)
        room.kept = {}
        room.viewer_position, room.viewer_height, room.viewer_direction = position[:2], float(position[2]), direction
        for name in ("view_directions", "wall_directions"):
            vars(room).pop(name, None)
        return room

    def in_scene(self, position: np.ndarray, direction: np.ndarray | None) -> Viewpoint:
        """A `position` [3] and a line of sight [2] of this frame, in the axes of the scene's objects."""
        facing = None if direction is None else math.atan2(direction[1], direction[0]) + self._angle
        return Viewpoint(tuple(turn(position + self._origin, self._angle).tolist()), facing)

    @property
    def speaker(self) -> Viewpoint | None:
        """The given viewpoint, in the axes of the scene's objects."""
        position = self.viewer_position
        return (
            None if position is None else self.in_scene(np.append(position, self.viewer_height), self.viewer_direction)
        )

    def group_view_direction(self, weights: np.ndarray) -> np.ndarray:
        """[2] the direction in which a group is looked at; `weights` [N] says how far each object belongs to it."""
        share = weights / max(weights.sum(), 1e-9)
        middle = share @ self.centers[:, :2]
        if self.viewer_position is not None:
            return self.view_direction_from(self.viewer_position, middle, self.viewer_direction)
        spread = np.sqrt(share @ ((self.centers[:, :2] - middle) ** 2 + self.sizes[:, :2] ** 2 / 12)) * 12**0.5
        return self._from_inside(middle, spread, share @ self.wall_gaps)

    @staticmethod
    def view_direction_from(
        viewer_position: np.ndarray, places: np.ndarray, viewer_direction: np.ndarray | None = None
    ) -> np.ndarray:
        return (
            unit(places - viewer_position)
            if viewer_direction is None
            else np.broadcast_to(viewer_direction, places.shape)
        )

    def _from_inside(self, places: np.ndarray, extents: np.ndarray, wall_gaps: np.ndarray) -> np.ndarray:
        """People face a thing's broad side, with the wall behind it; one in the very middle, along the file's y."""
        broad = (extents[..., ::-1] + 0.1) / (extents + 0.1)
        return unit(np.tanh(places / 0.5) * broad**2 / (wall_gaps + 0.5), self._north)


def per_room(function: Callable[..., T]) -> Callable[..., T]:
    """Keep the results of a function of a room, and of other hashable values, for as long as that room is kept."""

    @wraps(function)
    def kept(room: CanonicalScene, *arguments: Any) -> T:
        if (key := (kept, *arguments)) not in room.kept:
            room.kept[key] = function(room, *arguments)
        return room.kept[key]

    return kept


def _weight(room: CanonicalScene) -> int:
    """In objects. A hundred points of a picture take about the memory of one."""
    return min(len(room) + (0 if room.scene.cloud is None else len(room.scene.cloud.points) // 100), MOST_KEPT)


_rooms: LRUCache[Any, CanonicalScene] = LRUCache(MOST_KEPT, _weight)
_rooms_lock = Lock()


def canonical(scene: Scene, viewpoint: Viewpoint | None = None, settled: bool = True) -> CanonicalScene:
    """A `CanonicalScene`. That of a recent, equal scene is used again, with all that has been worked out for it."""
    key = (scene.scene_id, len(scene.objects), scene.objects[0].center, viewpoint, settled)
    with _rooms_lock:
        room = _rooms.get(key)
    if room is None or (room.scene is not scene and (room.scene.cloud is not scene.cloud or room.scene != scene)):
        room = CanonicalScene(scene, viewpoint, settled)
        with _rooms_lock:
            _rooms[key] = room
    return room
