"""The registry of relations. Each is defined once, with its geometry, its inverse and its wording.

A *pair* relation holds between a target and an anchor, to a degree from 0 to 1. An *ordering* has no truth of its own:
it measures each candidate, and picks the first or the nth. A *place* is where an object stands in the room. A *view*
says where the speaker looks. A *measure* is a length of the object's own, to compare with a stated one. A *choice*
depends on what else was said, and has no geometry.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from .scenes.canonical import CanonicalScene, unit
from .scenes.pairs import Pairs

Kind = Literal["pair", "ordering", "place", "view", "measure", "choice"]


@dataclass(frozen=True)
class RelationType:
    """What is known of a relation.

    Attributes:
        geometry: for a pair, its degree from `Pairs`. For an ordering, a value for each of a `Group` that is greatest
            for the first, where a difference of 1 is just noticeable. For a place, each object's degree from a
            `CanonicalScene`. For a view, the speaker's direction from the one in which its anchor is faced. For a
            measure, the metres [K, N] that it may mean in a `CanonicalScene`, the plainest first.
        words: how an explanation says it, and the generator where it has no wording of its own.
        inverse: the relation in which the anchor then stands to the target.
        without_anchor: what it means where the anchor is left unsaid, and is the rest of the target's kind.
        view_dependent: whether it turns with the speaker.
        core: the nearest of G-Verifier's twelve relations, if there is one.
        at_any_distance: whether it compares sizes, and so holds between rooms and storeys too.
    """

    name: str
    kind: Kind
    geometry: Any
    words: str
    takes_anchor: bool
    needs_anchor: bool
    inverse: str | None = None
    without_anchor: str | None = None
    view_dependent: bool = False
    core: str | None = None
    at_any_distance: bool = False


RELATIONS: dict[str, RelationType] = {}


def register_relation(name: str, kind: Kind, geometry: Callable[..., np.ndarray] | None, **facts: Any) -> None:
    """Add a relation. The verifier checks one that RoSE was not trained on by its `geometry`.

    Args:
        name: the `type` that a parse gives it.
        kind: one of `Kind`.
        geometry: see `RelationType`.
        facts: the other fields of `RelationType`.

    Example:
        >>> register_relation("level_with", "pair", lambda pairs: np.exp(-abs(pairs.offset[..., 2]) / 0.1))
    """
    needs = facts.setdefault("needs_anchor", kind in ("pair", "view"))
    defaults = {"words": name.replace("_", " "), "takes_anchor": needs}
    RELATIONS[name] = RelationType(name, kind, geometry, **defaults | facts)


def relation_names(*kinds: Kind) -> tuple[str, ...]:
    return tuple(name for name, relation in RELATIONS.items() if relation.kind in kinds)


def degree(relation: str, pairs: Pairs) -> np.ndarray:
    """How far a pair relation holds, from 0 to 1. "between" takes `Pairs.spanning`."""
    return RELATIONS[relation].geometry(pairs)


def describe(relation: str, anchored: bool) -> str:
    """A relation in plain words, as they go before its anchor if it is `anchored`."""
    known = RELATIONS[relation]
    return f"{known.words} of" if anchored and not known.needs_anchor else known.words


# Pair relations: G-Verifier's twelve in the paper's order, and then ours.


def fading(distance: np.ndarray, half_way: float) -> np.ndarray:
    """From 1 at no distance, through a half at `half_way`, towards 0."""
    return 1 / (1 + (distance.clip(0) / half_way) ** 2)


def _toward(pairs: Pairs, axis: int, sign: int) -> np.ndarray:
    """The target lies to one side of the anchor, within a cone, and not far off."""
    ahead = sign * pairs.offset[..., axis]
    clear = expit((ahead - 0.15 * pairs.seen(pairs.anchor_size)[..., axis] - 0.05) / 0.08)
    astray = pairs.seen_gaps[..., 1 - axis].clip(0) + 0.2 * np.abs(pairs.offset[..., 1 - axis])
    return clear * fading(astray / (ahead.clip(0) + 0.2), 0.9 if axis == 0 else 0.6) * fading(pairs.gap, 2.2)


def _above(pairs: Pairs) -> np.ndarray:
    higher = expit((pairs.offset[..., 2] - 0.1) / 0.07)
    clear = expit((pairs.rise + 0.5 * pairs.anchor_size[..., 2] + 0.1) / 0.12)
    lined_up = np.maximum(pairs.covered[..., :2], pairs.swapped().covered[..., :2]).mean(-1)
    return higher * clear * fading(pairs.floor_gap, 0.3) * (0.55 + 0.45 * lined_up)


def _under(pairs: Pairs) -> np.ndarray:
    """Below, or tucked within the anchor's footprint, as a bin is in a desk's box."""
    headroom = (pairs.anchor_size[..., 2] - pairs.size[..., 2]) / 2 - pairs.offset[..., 2]
    tucked = expit((headroom - 0.05) / 0.08) * expit(-pairs.offset[..., 2] / 0.05)
    tucked = tucked * expit((pairs.covered[..., :2].prod(-1) - 0.35) / 0.1)
    return np.maximum(tucked, _above(pairs.swapped()) * fading(pairs.floor_gap, 0.4))


def _on(pairs: Pairs) -> np.ndarray:
    """Resting on the anchor, whose box may rise past its surface as a couch's does; or hung on an upright, flat one."""
    height = pairs.anchor_size[..., 2]
    over = expit((pairs.covered[..., :2].prod(-1) - 0.35) / 0.1)
    raised = expit((pairs.rise + 0.8 * height + 0.15 * (height < 0.4)) / 0.06)
    resting = over * raised * expit((0.2 - pairs.rise) / 0.05) * expit((pairs.offset[..., 2] + 0.25 * height) / 0.05)
    footprint = pairs.anchor_size[..., :2]
    upright = expit((height / (footprint.min(-1) + 0.05) - 3) / 0.5) * expit((height - 0.9) / 0.15)
    smaller = expit((footprint.max(-1) - 0.7 * pairs.size[..., :2].max(-1)) / 0.1)
    return np.maximum(resting, upright * smaller * fading(pairs.gap, 0.15) * pairs.covered[..., :2].max(-1))


def _inside(pairs: Pairs) -> np.ndarray:
    return expit((pairs.covered.prod(-1) - 0.45) / 0.13)


def _between(pairs: Pairs) -> np.ndarray:
    width, length = pairs.anchor_size[..., 0], pairs.anchor_size[..., 1]
    within = expit((0.42 * length - np.abs(pairs.offset[..., 1])) / (0.04 * length + 0.02))
    astray = np.abs(pairs.offset[..., 0])
    astray = (astray - (width + pairs.seen(pairs.size)[..., 0]) / 3).clip(0) + 0.2 * astray
    return within * fading(astray, 0.45) * fading(length, 8) * expit((length - 0.2) / 0.05)


def _facing(pairs: Pairs) -> np.ndarray:
    """Where the target's front is unknown, nothing speaks for or against."""
    cosine = (unit((pairs.anchor_center - pairs.center)[..., :2]) * pairs.front).sum(-1)
    return np.where(np.abs(pairs.front).sum(-1) > 0, expit((cosine - 0.6) / 0.12), 0.45) * fading(pairs.gap, 6)


def _across(pairs: Pairs) -> np.ndarray:
    ahead = -pairs.offset[..., 1]
    astray = np.abs(pairs.offset[..., 0]) / (ahead.clip(0) + 0.3)
    return expit((ahead - 0.7) / 0.2) * expit((pairs.floor_gap - 0.4) / 0.15) * fading(astray, 0.5)


def _surrounded_by(pairs: Pairs) -> np.ndarray:
    """One pair shows only that an anchor is close and level with the target; it takes several to surround it."""
    return fading(pairs.gap, 0.5) * expit(pairs.shared[..., 2] / 0.08) * (1 - _inside(pairs))


def _core(name: str, geometry: Callable[[Pairs], np.ndarray], **facts: Any) -> None:
    register_relation(name, "pair", geometry, core=name, **facts)


def _side(name: str, axis: int, sign: int, **facts: Any) -> None:
    _core(name, partial(_toward, axis=axis, sign=sign), view_dependent=True, **facts)


_side("left_of", 0, -1, inverse="right_of", without_anchor="leftmost")
_side("right_of", 0, 1, inverse="left_of", without_anchor="rightmost")
_side("front_of", 1, -1, inverse="behind", without_anchor="frontmost", words="in front of")
_side("behind", 1, 1, inverse="front_of", without_anchor="backmost")
_core("above", _above, inverse="below", without_anchor="highest")
_core("on", _on, inverse="supporting")
_core("under", _under, inverse="above", without_anchor="lowest")
_core("below", lambda pairs: _above(pairs.swapped()), inverse="above", without_anchor="lowest")
_core("inside", _inside, inverse="containing")
_core("between", _between, without_anchor="middle")
_core("surrounded_by", _surrounded_by)
_core("proximity", lambda pairs: fading(pairs.distance, 0.8), inverse="proximity", words="near")
register_relation("supporting", "pair", lambda pairs: _on(pairs.swapped()), inverse="on", core="under")
register_relation("containing", "pair", lambda pairs: _inside(pairs.swapped()), inverse="inside")
register_relation("against", "pair", lambda pairs: fading(pairs.gap, 0.25), inverse="against", core="proximity")
register_relation("facing", "pair", _facing)
register_relation("across", "pair", _across, inverse="across", words="across from")


def _taken_from(pairs: Pairs) -> np.ndarray:
    """A thing is fetched from what it lies on or in, and loosely from what it stands at."""
    return np.maximum(np.maximum(_on(pairs), _inside(pairs)), fading(pairs.gap, 0.5) / 2)


def _exceeds(pairs: Pairs, size_of: Callable[[np.ndarray], np.ndarray], sign: int) -> np.ndarray:
    return expit(sign * np.log(size_of(pairs.size + 0.01) / size_of(pairs.anchor_size + 0.01)) / 0.02 - 1)


register_relation("from", "pair", _taken_from, words="on or in")
for _more, _less, _size_of in (
    ("taller_than", "shorter_than", lambda size: size[..., 2]),
    ("larger_than", "smaller_than", lambda size: np.cbrt(size.prod(axis=-1))),
):
    register_relation(_more, "pair", partial(_exceeds, size_of=_size_of, sign=1), inverse=_less, at_any_distance=True)
    register_relation(_less, "pair", partial(_exceeds, size_of=_size_of, sign=-1), inverse=_more, at_any_distance=True)

# Orderings


@dataclass(frozen=True)
class Group:
    """The R candidates that an ordering compares.

    Attributes:
        membership: [R] how far each belongs to the group.
        view_direction: [2] in which the group is looked at.
        distances: [R] from the ordering's anchor, where it needs one.
    """

    room: CanonicalScene
    rows: np.ndarray
    membership: np.ndarray
    view_direction: np.ndarray
    distances: np.ndarray | None = None

    @property
    def centers(self) -> np.ndarray:
        return self.room.centers[self.rows]

    @property
    def sizes(self) -> np.ndarray:
        """With a margin, so that a flat thing's logarithm is not ruled by noise."""
        return self.room.own_sizes[self.rows] + 0.05


def distance_measure(ordering: str, distance: np.ndarray) -> np.ndarray:
    """The values of "closest" or "farthest", from `Pairs.distance`."""
    return np.log(distance + 0.7) / (0.05 if ordering == "farthest" else -0.05)


def _rightward(group: Group) -> np.ndarray:
    return group.centers[:, :2] @ (group.view_direction[::-1] * (1, -1)) / 0.1


def _onward(group: Group) -> np.ndarray:
    return group.centers[:, :2] @ group.view_direction / 0.1


def _outward(group: Group) -> np.ndarray:
    middle = group.membership @ group.centers / max(group.membership.sum(), 1e-9)
    return np.linalg.norm(group.centers - middle, axis=1) / 0.12


def _upward(group: Group) -> np.ndarray:
    return group.centers[:, 2] / 0.06


def _largeness(group: Group) -> np.ndarray:
    """By surface and not by volume, since the thickness of a flat thing is mostly noise."""
    return np.log((group.sizes * np.roll(group.sizes, 1, axis=1)).sum(axis=1)) / 0.12


def _height(group: Group) -> np.ndarray:
    return np.log(group.sizes[:, 2]) / 0.08


def _length(group: Group) -> np.ndarray:
    return np.log(group.sizes.max(axis=1)) / 0.08


def _shortness(group: Group) -> np.ndarray:
    """It is said of height and of length."""
    return (np.log(group.sizes[:, 2]) + 0.5 * np.log(group.sizes.max(axis=1))) / -0.1


def _isolation(group: Group) -> np.ndarray:
    no_neighbor = np.eye(len(group.rows)) + (group.membership < 0.3)
    return (cdist(group.centers, group.centers) + 10 * no_neighbor).min(axis=1) / 0.25


def _ordering(name: str, geometry: Callable[[Group], np.ndarray], sign: int = 1, **facts: Any) -> None:
    register_relation(name, "ordering", lambda group: sign * geometry(group), **facts)


def _nearness(group: Group) -> np.ndarray:
    assert group.distances is not None
    return distance_measure("closest", group.distances)


_ordering("closest", _nearness, needs_anchor=True, words="closest to", core="proximity")
_ordering("farthest", _nearness, -1, needs_anchor=True, words="farthest from")
_ordering("leftmost", _rightward, -1, takes_anchor=True, view_dependent=True)
_ordering("rightmost", _rightward, takes_anchor=True, view_dependent=True)
_ordering("frontmost", _onward, -1, view_dependent=True)
_ordering("backmost", _onward, view_dependent=True)
_ordering("middle", _outward, -1, takes_anchor=True, words="in the middle")
_ordering("end", _outward, takes_anchor=True, words="at the end")
_ordering("highest", _upward, takes_anchor=True)
_ordering("lowest", _upward, -1, takes_anchor=True)
_ordering("largest", _largeness)
_ordering("smallest", _largeness, -1)
_ordering("tallest", _height)
_ordering("shortest", _shortness)
_ordering("longest", _length)
_ordering("least_tall", _height, -1)
_ordering("least_long", _length, -1)
_ordering("alone", _isolation, words="by itself")


def measure(ordering: str, *group: Any) -> np.ndarray:
    """[R] an ordering's values, for the fields of a `Group`."""
    return RELATIONS[ordering].geometry(Group(*group))


def rank_probability(values: np.ndarray, weights: np.ndarray, rank: int = 1, or_better: bool = False) -> np.ndarray:
    """[..., R] the chance that each candidate comes `rank`th by `values` [..., R].

    A rival counts with the chance `weights` [..., R] that it belongs to the group.
    """
    count = values.shape[-1]
    ahead = expit(values[..., None, :] - values[..., :, None]) * weights[..., None, :] * (1 - np.eye(count))
    if rank == 1:
        return (1 - ahead).prod(axis=-1)
    exactly = np.zeros((min(rank, count + 1), *ahead.shape[:-1]))
    exactly[0] = 1
    for chance in np.moveaxis(ahead, -1, 0):
        exactly[1:] = exactly[1:] * (1 - chance) + exactly[:-1] * chance
        exactly[0] *= 1 - chance
    return exactly.sum(axis=0) if or_better else exactly[-1]


# Places


def _in_corner(room: CanonicalScene) -> np.ndarray:
    return fading(np.linalg.norm(room.wall_gaps, axis=1), 0.6)


def _in_center(room: CanonicalScene) -> np.ndarray:
    return fading(np.linalg.norm(room.centers[:, :2] / room.reach, axis=1), 0.45)


register_relation("corner", "place", _in_corner, words="in a corner")
register_relation("center", "place", _in_center, words="in the middle of the room")


def place_degree(place: str, room: CanonicalScene) -> np.ndarray:
    """[N] how far each object is in such a place."""
    return RELATIONS[place].geometry(room)


# Views: the speaker faces the anchor, is at it, has their back to it, or has it on one side.

register_relation("view_facing", "view", lambda toward, away: toward)
register_relation("view_from", "view", lambda toward, away: unit(away - toward))
register_relation("view_back_to", "view", lambda toward, away: -toward)
register_relation("view_left", "view", lambda toward, away: toward[::-1] * (1, -1))
register_relation("view_right", "view", lambda toward, away: toward[::-1] * (-1, 1))


def stated_view_direction(view: str, room: CanonicalScene, anchor: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """[2] where a speaker looks who places themselves by a view.

    `anchor` and `subject` [N] weigh the objects that they place themselves by, and those that they speak of.
    """
    toward = room.group_view_direction(anchor) if (anchor > 0.5).sum() > 1 else room.view_directions[anchor.argmax()]
    place, looked_at = (weights @ room.centers[:, :2] / max(weights.sum(), 1e-9) for weights in (anchor, subject))
    away = unit(looked_at - place) * min(1.0, float(np.linalg.norm(looked_at - place)) / 2)
    return RELATIONS[view].geometry(toward, away)


# Measures and choices

register_relation("height", "measure", lambda room: room.own_sizes.T[2:], words="tall")
register_relation("width", "measure", lambda room: np.sort(room.own_sizes[:, :2]).T[::-1], words="wide")
register_relation("depth", "measure", lambda room: np.sort(room.own_sizes[:, :2]).T, words="deep")
register_relation("length", "measure", lambda room: np.sort(room.own_sizes).T[:0:-1], words="long")
register_relation(
    "elevation",
    "measure",
    lambda room: np.stack([room.centers[:, 2], room.bottoms, room.tops]) - room.floor_levels,
    words="above the floor",
)
register_relation("except", "choice", None, needs_anchor=True, words="other than")
register_relation("other", "choice", None, words="another one")
register_relation("looking_at", "choice", None, needs_anchor=True, words="in the line of sight of")

# The built-in relations by their traits, for the models and the generator, which are fixed when they are built.
PAIR_RELATIONS, ORDERINGS, PLACES, VIEWS = map(relation_names, ("pair", "ordering", "place", "view"))  # type: ignore[arg-type]
# Those that RoSE learns. The others compare lengths, or are made of these.
ROSE_RELATIONS = PAIR_RELATIONS[: PAIR_RELATIONS.index("from")]
VIEW_DEPENDENT = tuple(name for name, each in RELATIONS.items() if each.view_dependent)
SIDES = tuple(name for name in VIEW_DEPENDENT if name in ORDERINGS)
INVERSE = {name: each.inverse for name, each in RELATIONS.items() if each.inverse}
TO_CORE = {name: each.core for name, each in RELATIONS.items() if each.core}
CORE_RELATIONS = tuple(name for name, core in TO_CORE.items() if name == core)
