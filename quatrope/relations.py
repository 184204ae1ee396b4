"""The relation vocabulary, its inverses and its geometry. Everything that judges a relation does it here.

A *pair relation* holds between a target and an anchor, to a degree from 0 to 1. An *ordering* has no truth of its
own: it measures each candidate, and picks the first or the nth. A *place* is where an object stands in the room.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from .colors import sigmoid
from .lexicon import belonging
from .scenes.boxes import overlap
from .scenes.layout import Layout, unit

# G-Verifier's twelve, in the paper's order.
CORE_RELATIONS = (
    "left_of",
    "right_of",
    "front_of",
    "behind",
    "above",
    "on",
    "under",
    "below",
    "inside",
    "between",
    "surrounded_by",
    "proximity",
)
PAIR_RELATIONS = (*CORE_RELATIONS, "supporting", "containing", "against", "facing", "across")
SIDES = ("leftmost", "rightmost", "frontmost", "backmost")
SIZES = ("largest", "smallest", "tallest", "shortest", "longest")
ORDERINGS = ("closest", "farthest", *SIDES, "middle", "end", "highest", "lowest", *SIZES, "alone")
PLACES = ("corner", "center")
# How a sentence places the speaker: facing the anchor, at it, with their back to it, or with it on one side.
VIEWS = ("view_facing", "view_from", "view_back_to", "view_left", "view_right")
RELATIONS = (*PAIR_RELATIONS, *ORDERINGS, *PLACES, *VIEWS)
VIEW_DEPENDENT = ("left_of", "right_of", "front_of", "behind", *SIDES)
NEEDS_ANCHOR = (*PAIR_RELATIONS, "closest", "farthest", *VIEWS)
TAKES_ANCHOR = (*NEEDS_ANCHOR, "leftmost", "rightmost", "middle", "end", "highest", "lowest")
# What a pair relation means where the anchor is left unsaid: the others of the target's kind.
WITHOUT_ANCHOR = {
    "left_of": "leftmost",
    "right_of": "rightmost",
    "front_of": "frontmost",
    "behind": "backmost",
    "above": "highest",
    "below": "lowest",
    "under": "lowest",
    "between": "middle",
}

_OPPOSITES = {
    "left_of": "right_of",
    "front_of": "behind",
    "above": "below",
    "on": "supporting",
    "inside": "containing",
    "proximity": "proximity",
    "against": "against",
    "across": "across",
}
INVERSE = _OPPOSITES | {second: first for first, second in _OPPOSITES.items()} | {"under": "above"}
TO_CORE = {name: name for name in CORE_RELATIONS} | {
    "closest": "proximity",
    "against": "proximity",
    "supporting": "under",
}


def stacked(first: np.ndarray, *others: np.ndarray | float) -> np.ndarray:
    """[..., K] the arrays, which broadcast to the first, along a new last axis. `np.stack` is slow on small ones."""
    result = np.empty((*np.shape(first), 1 + len(others)))
    for place, each in enumerate((first, *others)):
        result[..., place] = each
    return result


@dataclass(frozen=True)
class Pairs:
    """Targets and anchors as axis-aligned boxes [..., 3], and the sight [..., 2] that fixes left and right.

    The arrays broadcast against one another. `front` is where the target's front points, or zero where unknown.
    """

    center: np.ndarray
    size: np.ndarray
    front: np.ndarray
    anchor_center: np.ndarray
    anchor_size: np.ndarray
    sight: np.ndarray

    @classmethod
    def of(cls, layout: Layout, targets: np.ndarray, anchors: np.ndarray, sight: np.ndarray | None = None) -> Pairs:
        """`targets` and `anchors` are rows of `layout`. Without a `sight`, each anchor has its own."""
        return cls(
            layout.centers[targets],
            layout.sizes[targets],
            layout.fronts[targets],
            layout.centers[anchors],
            layout.sizes[anchors],
            layout.sights[anchors] if sight is None else sight,
        )

    @classmethod
    def spanning(cls, layout: Layout, targets: np.ndarray, first: np.ndarray, second: np.ndarray) -> Pairs:
        """For "between": the anchor is the stretch from one object to another, looked along.

        Its size is not a box's but the stretch's own width, length and height.
        """
        start, stop = layout.centers[first], layout.centers[second]
        sight = unit((stop - start)[..., :2])
        mean_size = (layout.sizes[first] + layout.sizes[second]) / 2
        width = (mean_size[..., :2] * np.abs(sight[..., ::-1])).sum(-1)
        length = np.linalg.norm((stop - start)[..., :2], axis=-1)
        size = np.stack([width, length, mean_size[..., 2] + np.abs(stop - start)[..., 2]], axis=-1)
        return cls(layout.centers[targets], layout.sizes[targets], np.zeros(2), (start + stop) / 2, size, sight)

    def swapped(self) -> Pairs:
        return Pairs(self.anchor_center, self.anchor_size, np.zeros(2), self.center, self.size, self.sight)

    @cached_property
    def offset(self) -> np.ndarray:
        """[..., 3] the target from the anchor as the viewer sees it: to the right, further away, up."""
        x, y, z = (self.center[..., axis] - self.anchor_center[..., axis] for axis in range(3))
        along_x, along_y = self.sight[..., 0], self.sight[..., 1]
        return stacked(x * along_y - y * along_x, x * along_x + y * along_y, z)

    def seen(self, size: np.ndarray) -> np.ndarray:
        """[..., 3] a box's width, depth and height as the viewer sees it."""
        along_x, along_y = self.sight[..., 0] ** 2, self.sight[..., 1] ** 2
        x, y, z = size[..., 0], size[..., 1], size[..., 2]
        return stacked(x * along_y + y * along_x, x * along_x + y * along_y, z)

    @cached_property
    def seen_gaps(self) -> np.ndarray:
        """[..., 3] the space between the boxes on the viewer's axes; negative where they overlap."""
        return np.abs(self.offset) - (self.seen(self.size) + self.seen(self.anchor_size)) / 2

    @cached_property
    def shared(self) -> np.ndarray:
        return overlap(self.center, self.size, self.anchor_center, self.anchor_size)

    @cached_property
    def floor_gap(self) -> np.ndarray:
        """Metres between the footprints."""
        return np.linalg.norm(self.shared[..., :2].clip(max=0), axis=-1)

    @cached_property
    def gap(self) -> np.ndarray:
        return np.linalg.norm(self.shared.clip(max=0), axis=-1)

    @cached_property
    def distance(self) -> np.ndarray:
        """Mostly the gap, as people judge it. The centres settle what touching boxes leave open."""
        apart = np.linalg.norm((self.center - self.anchor_center)[..., :2], axis=-1)
        return 0.85 * self.floor_gap + 0.15 * apart + 0.15 * (self.gap - self.floor_gap)

    @cached_property
    def covered(self) -> np.ndarray:
        """[..., 3] the share of the target's extent that lies within the anchor's."""
        return ((self.shared + 0.04) / (self.size + 0.04)).clip(0, 1)

    @cached_property
    def rise(self) -> np.ndarray:
        """Metres from the anchor's top up to the target's bottom."""
        return self.offset[..., 2] - (self.size[..., 2] + self.anchor_size[..., 2]) / 2


def pairwise_gaps(layout: Layout, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[R, O] `Pairs.gap`, in a fraction of its time and memory, for thousands of boxes."""
    squares = np.zeros((len(rows), len(others)), np.float32)
    for centers, halves in zip(layout.centers.T.astype(np.float32), layout.sizes.T.astype(np.float32) / 2, strict=True):
        squares += (np.abs(centers[rows, None] - centers[others]) - halves[rows, None] - halves[others]).clip(0) ** 2
    return np.sqrt(squares)


def _fading(distance: np.ndarray, half_way: float) -> np.ndarray:
    return 1 / (1 + (distance.clip(0) / half_way) ** 2)


def _toward(pairs: Pairs, axis: int, sign: int) -> np.ndarray:
    """The target lies to one side of the anchor, within a cone, and not far off."""
    ahead = sign * pairs.offset[..., axis]
    clear = sigmoid((ahead - 0.15 * pairs.seen(pairs.anchor_size)[..., axis] - 0.05) / 0.08)
    astray = pairs.seen_gaps[..., 1 - axis].clip(0) + 0.2 * np.abs(pairs.offset[..., 1 - axis])
    return clear * _fading(astray / (ahead.clip(0) + 0.2), 0.9 if axis == 0 else 0.6) * _fading(pairs.gap, 2.2)


def _above(pairs: Pairs) -> np.ndarray:
    higher = sigmoid((pairs.offset[..., 2] - 0.1) / 0.07)
    clear = sigmoid((pairs.rise + 0.5 * pairs.anchor_size[..., 2] + 0.1) / 0.12)
    lined_up = np.maximum(pairs.covered[..., :2], pairs.swapped().covered[..., :2]).mean(-1)
    return higher * clear * _fading(pairs.floor_gap, 0.3) * (0.55 + 0.45 * lined_up)


def _under(pairs: Pairs) -> np.ndarray:
    """Below, or tucked within the anchor's footprint, as a bin is in a desk's box."""
    headroom = (pairs.anchor_size[..., 2] - pairs.size[..., 2]) / 2 - pairs.offset[..., 2]
    tucked = sigmoid((headroom - 0.05) / 0.08) * sigmoid(-pairs.offset[..., 2] / 0.05)
    tucked = tucked * sigmoid((pairs.covered[..., :2].prod(-1) - 0.35) / 0.1)
    return np.maximum(tucked, _above(pairs.swapped()) * _fading(pairs.floor_gap, 0.4))


def _on(pairs: Pairs) -> np.ndarray:
    """Resting on the anchor, whose box may rise past its surface as a couch's does; or hung on an upright, flat one."""
    height = pairs.anchor_size[..., 2]
    over = sigmoid((pairs.covered[..., :2].prod(-1) - 0.35) / 0.1)
    raised = sigmoid((pairs.rise + 0.8 * height + 0.15 * (height < 0.4)) / 0.06)
    resting = (
        over * raised * sigmoid((0.2 - pairs.rise) / 0.05) * sigmoid((pairs.offset[..., 2] + 0.25 * height) / 0.05)
    )
    footprint = pairs.anchor_size[..., :2]
    upright = sigmoid((height / (footprint.min(-1) + 0.05) - 3) / 0.5) * sigmoid((height - 0.9) / 0.15)
    smaller = sigmoid((footprint.max(-1) - 0.7 * pairs.size[..., :2].max(-1)) / 0.1)
    return np.maximum(resting, upright * smaller * _fading(pairs.gap, 0.15) * pairs.covered[..., :2].max(-1))


def _inside(pairs: Pairs) -> np.ndarray:
    return sigmoid((pairs.covered.prod(-1) - 0.45) / 0.13)


def _between(pairs: Pairs) -> np.ndarray:
    width, length = pairs.anchor_size[..., 0], pairs.anchor_size[..., 1]
    within = sigmoid((0.42 * length - np.abs(pairs.offset[..., 1])) / (0.04 * length + 0.02))
    astray = np.abs(pairs.offset[..., 0])
    astray = (astray - (width + pairs.seen(pairs.size)[..., 0]) / 3).clip(0) + 0.2 * astray
    return within * _fading(astray, 0.45) * _fading(length, 8) * sigmoid((length - 0.2) / 0.05)


def _facing(pairs: Pairs) -> np.ndarray:
    """Where the target's front is unknown, nothing speaks for or against."""
    cosine = (unit((pairs.anchor_center - pairs.center)[..., :2]) * pairs.front).sum(-1)
    return np.where(np.abs(pairs.front).sum(-1) > 0, sigmoid((cosine - 0.6) / 0.12), 0.45) * _fading(pairs.gap, 6)


def _across(pairs: Pairs) -> np.ndarray:
    ahead = -pairs.offset[..., 1]
    astray = np.abs(pairs.offset[..., 0]) / (ahead.clip(0) + 0.3)
    return sigmoid((ahead - 0.7) / 0.2) * sigmoid((pairs.floor_gap - 0.4) / 0.15) * _fading(astray, 0.5)


_DEGREES: dict[str, Callable[[Pairs], np.ndarray]] = {
    "left_of": lambda pairs: _toward(pairs, 0, -1),
    "right_of": lambda pairs: _toward(pairs, 0, 1),
    "front_of": lambda pairs: _toward(pairs, 1, -1),
    "behind": lambda pairs: _toward(pairs, 1, 1),
    "above": _above,
    "on": _on,
    "under": _under,
    "below": lambda pairs: _above(pairs.swapped()),
    "inside": _inside,
    "between": _between,
    # One pair shows only that an anchor is close and level with the target; it takes several to surround it.
    "surrounded_by": lambda pairs: (
        _fading(pairs.gap, 0.5) * sigmoid(pairs.shared[..., 2] / 0.08) * (1 - _inside(pairs))
    ),
    "proximity": lambda pairs: _fading(pairs.distance, 0.8),
    "supporting": lambda pairs: _on(pairs.swapped()),
    "containing": lambda pairs: _inside(pairs.swapped()),
    "against": lambda pairs: _fading(pairs.gap, 0.25),
    "facing": _facing,
    "across": _across,
}


def degree(relation: str, pairs: Pairs) -> np.ndarray:
    """How far a pair relation holds, from 0 to 1. "between" takes `Pairs.spanning`."""
    return _DEGREES[relation](pairs)


def place_degree(place: str, layout: Layout) -> np.ndarray:
    """[N] how far each object is in a corner, or in the middle, of the room."""
    if place == "corner":
        return _fading(np.linalg.norm(layout.wall_gaps, axis=1), 0.6)
    return _fading(np.linalg.norm(layout.centers[:, :2] / layout.reach, axis=1), 0.45)


def area_degree(area: str, layout: Layout, rows: np.ndarray) -> np.ndarray | None:
    """[R] how far each stands among the things of a kind of room (`lexicon.area_of`); None where there are none."""
    marks = np.array([belonging(label, area) for label in layout.labels]) ** 2
    if marks.max() < 0.3:
        return None
    near = _fading(Pairs.of(layout, rows[:, None], np.flatnonzero(marks)).distance, 0.8)
    return np.tanh(near @ marks[marks > 0] / 2)


def measure(ordering: str, layout: Layout, rows: np.ndarray, weights: np.ndarray, sight: np.ndarray) -> np.ndarray:
    """[R] a value that is greatest for the first of `rows` in an ordering that takes no anchor.

    A difference of 1 is just noticeable. `weights` [R] says how far each row belongs to the group being compared.
    """
    centers, sizes = layout.centers[rows], layout.own_sizes[rows] + 0.05
    if ordering in SIDES:
        right = np.array([sight[1], -sight[0]])
        return centers[:, :2] @ dict(zip(SIDES, (-right, right, -sight, sight), strict=True))[ordering] / 0.1
    if ordering in ("middle", "end"):
        apart = np.linalg.norm(centers - weights @ centers / max(weights.sum(), 1e-9), axis=1)
        return apart / (0.12 if ordering == "end" else -0.12)
    if ordering == "alone":
        apart = cdist(centers, centers) + 10 * (np.eye(len(rows)) + (weights < 0.3))
        return apart.min(axis=1) / 0.25
    if ordering in ("highest", "lowest"):
        return centers[:, 2] / (0.06 if ordering == "highest" else -0.06)
    if ordering in ("largest", "smallest"):
        # By surface and not by volume, since the thickness of a flat thing is mostly noise.
        return np.log((sizes * np.roll(sizes, 1, axis=1)).sum(axis=1)) / (0.12 if ordering == "largest" else -0.12)
    if ordering == "longest":
        return np.log(sizes.max(axis=1)) / 0.08
    if ordering == "tallest":
        return np.log(sizes[:, 2]) / 0.08
    # "Short" is said of height and of length.
    return (np.log(sizes[:, 2]) + 0.5 * np.log(sizes.max(axis=1))) / -0.1


def distance_measure(ordering: str, distance: np.ndarray) -> np.ndarray:
    """As `measure`, for "closest" and "farthest", from `Pairs.distance`."""
    return np.log(distance + 0.7) / (0.05 if ordering == "farthest" else -0.05)


def rank_probability(values: np.ndarray, weights: np.ndarray, rank: int = 1) -> np.ndarray:
    """[..., R] the chance that each candidate comes `rank`th by `values` [..., R].

    A rival counts with the chance `weights` [..., R] that it belongs to the group.
    """
    count = values.shape[-1]
    ahead = sigmoid(values[..., None, :] - values[..., :, None]) * weights[..., None, :] * (1 - np.eye(count))
    if rank == 1:
        return (1 - ahead).prod(axis=-1)
    exactly = np.zeros((rank, *ahead.shape[:-1]))
    exactly[0] = 1
    for chance in np.moveaxis(ahead, -1, 0):
        exactly[1:] = exactly[1:] * (1 - chance) + exactly[:-1] * chance
        exactly[0] *= 1 - chance
    return exactly[-1]


def stated_sight(view: str, layout: Layout, anchor: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """[2] where a speaker looks who places themselves by one of `VIEWS`.

    `anchor` and `subject` [N] weigh the objects that they place themselves by, and those that they speak of.
    """
    toward = layout.group_sight(anchor) if (anchor > 0.5).sum() > 1 else layout.sights[anchor.argmax()]
    if view == "view_facing":
        return toward
    if view == "view_from":
        place, looked_at = (weights @ layout.centers[:, :2] / max(weights.sum(), 1e-9) for weights in (anchor, subject))
        return unit(unit(looked_at - place) * min(1.0, float(np.linalg.norm(looked_at - place)) / 2) - toward)
    right = np.array([toward[1], -toward[0]])
    return {"view_back_to": -toward, "view_left": right, "view_right": -right}[view]
