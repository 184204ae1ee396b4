"""Relation cues: how each object lies to the things that a sentence names, and how it stands among its like.

They say nothing of which relation is meant. IGRE gates them by the words around each name.
"""

from collections.abc import Iterable

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ..relations import degree, fading, measure, place_degree
from ..scenes.boxes import sorted_sides
from ..scenes.canonical import CanonicalScene, unit
from ..scenes.catalog import lineage, usual_size
from ..scenes.colors import COLORS, color_fit, opponent
from ..scenes.pairs import Pairs, pairwise_gaps, seen_along, stacked

SIDES = ("left_of", "right_of", "front_of", "behind", "facing")
READ = (*SIDES, "above", "on", "under", "below", "inside", "proximity", "supporting", "containing", "against", "across")
TRAITS = ("largest", "tallest", "longest", "highest")
SHADES = (*COLORS, "dark", "light")
STANDING_SIZE, CUE_SIZE = 146, 131
MOST_MENTIONS = 8
NEAREST = 5  # of the objects that a name fits, each object is compared with this many
MOST_COMPARED = 1 << 18  # pairs of values at once
STEP = 0.1  # metres that are just noticeable


def standing(values: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """[R, ..., 5 * V] from `values` [R, ..., V] in just noticeable steps: who is ahead, who behind, and the lead.

    `rivals` [R, R] weigh the others that each is compared with.
    """
    flat = values.reshape(len(values), -1).astype(np.float32)
    others = (rivals * (1 - np.eye(len(rivals)))).astype(np.float32)
    parts = np.array_split(np.arange(len(flat)), 1 + flat.size * len(flat) // MOST_COMPARED)
    count, half = others.sum(axis=1, keepdims=True), flat / 2
    # The logistic function by way of tanh, which numpy computes several times faster.
    signs = np.concatenate([(others[rows, None] @ np.tanh(half - half[rows, None]))[:, 0] for rows in parts])
    ahead = (count + signs) / 2
    behind, lead = count - ahead, flat - (others @ flat + flat) / (count + 1)
    readings = [
        ahead.clip(max=4) / 2,
        behind.clip(max=4) / 2,
        np.exp(-2 * ahead),
        np.exp(-2 * behind),
        np.arcsinh(lead / 3),
    ]
    return (np.stack(readings, axis=-1) - (0, 0, 1, 1, 0)).reshape(*values.shape[:-1], -1)


def _among_like(values: np.ndarray, groups: Iterable[np.ndarray]) -> np.ndarray:
    """`standing` within each group of rows, and zero for an object that has no like."""
    result = np.zeros((*values.shape[:-1], 5 * values.shape[-1]), np.float32)
    for rows in groups:
        result[rows] = standing(values[rows], np.ones((len(rows), len(rows))))
    return result


def _over_like(reduce: np.ufunc, values: np.ndarray, groups: Iterable[np.ndarray]) -> np.ndarray:
    """`values` [R, ...] with each row replaced by the sum, or the maximum, over its group."""
    result = values.copy()
    for rows in groups:
        result[rows] = reduce.reduce(values[rows])
    return result


def entrance(room: CanonicalScene) -> np.ndarray | None:
    """[2] the middle of the room's doors, if it has any."""
    doors = [row for row, label in enumerate(room.labels) if {"door", "doorway"} & lineage(label)]
    return room.centers[doors, :2].mean(axis=0) if doors else None


def _layout(room: CanonicalScene, rows: np.ndarray, door: np.ndarray | None) -> np.ndarray:
    """[R, 9] in just noticeable steps: right and ahead as the group may be looked at, and how far out and alone."""
    members = np.zeros(len(room))
    members[rows] = 1
    usual, middle = room.group_view_direction(members), room.centers[rows, :2].mean(axis=0)
    others = [middle, usual if door is None else middle - door, 0.05 * usual - room.fronts[rows].mean(axis=0)]
    directions = unit(np.stack([usual, *(others if room.viewer_position is None else [usual] * 3)]))
    seen = seen_along(room.centers[rows, None, :2] - middle, directions) / STEP
    spread = [measure(name, room, rows, members[rows], usual) for name in ("end", "alone")]
    return np.column_stack([seen[..., 0], seen[:, :3, 1], *spread])


def _from_speaker(room: CanonicalScene) -> np.ndarray:
    """[N, 5] each object's distance, its direction as right and ahead, and whether place and heading are known."""
    if room.viewer_position is None:
        return np.zeros((len(room), 5))
    offsets, is_turned = room.centers[:, :2] - room.viewer_position, room.viewer_direction is not None
    gaps = np.linalg.norm((np.abs(offsets) - room.sizes[:, :2] / 2).clip(0), axis=1)
    seen = 2 * seen_along(unit(offsets), np.zeros(2) if room.viewer_direction is None else room.viewer_direction)
    return np.column_stack([np.log(gaps + 0.5), seen, np.full((len(room), 2), (1, is_turned))])


def _size_misfits(room: CanonicalScene) -> np.ndarray:
    """[N] how unlike the usual size of its label each box is, as a wrong label or a broken box makes it."""
    usual = room.by_label([usual_size(label) or (np.nan,) * 3 for label in room.groups])
    ratios = np.log((sorted_sides(room.own_sizes) + 0.15) / (sorted_sides(usual) + 0.15))
    return np.nan_to_num(np.linalg.norm(ratios, axis=1)).clip(max=3)


def standing_attributes(room: CanonicalScene, sureness: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
    """[N, STANDING_SIZE] each object's ranks among its like in `groups`, and the speaker's view of it.

    `sureness` [N, 2] is the probability of its label, and of its being an object.
    """
    everything, door = np.arange(len(room)), entrance(room)
    groups = [rows for rows in groups if len(rows) > 1]
    layout, close, overlaps = np.zeros((len(room), 9)), np.zeros((len(room), 11)), np.zeros((len(room), 3))
    for rows in groups:
        layout[rows] = _layout(room, rows, door)
        # "Of the two side by side": among its neighbours alone, as they are looked at.
        near = fading(cdist(room.centers[rows], room.centers[rows]), 1.2) ** 2
        directions = unit(near @ room.wall_directions[rows])
        offsets = room.centers[rows] - near @ room.centers[rows] / near.sum(axis=1, keepdims=True)
        values = np.column_stack([seen_along(offsets, directions)[:, 0], offsets[:, 2]]) / STEP
        close[rows] = np.column_stack([standing(values, near), np.log(near.sum(axis=1))])
        within = Pairs.of(room, rows[:, None], rows).covered.prod(axis=-1) * (1 - np.eye(len(rows)))
        overlaps[rows, :2] = np.column_stack([within.max(axis=1), within.max(axis=0)])
    for rows in room.duplicates:
        overlaps[rows, 2] = 1

    color, speaker = np.nan_to_num(opponent(room.colors)), _from_speaker(room)
    footprint = np.log(np.sort(room.own_sizes[:, :2]) + 0.05)
    traits = [measure(name, room, everything, np.ones(len(room)), np.zeros(2)) for name in TRAITS]
    traits += [np.log(place_degree(place, room)) / 0.2 for place in ("corner", "center")]
    traits += [color[:, 0] / 0.03, (footprint[:, 1] - footprint[:, 0]) / 0.1, room.wall_gaps.min(axis=1) / STEP]
    traits += [speaker[:, 0] / 0.05]
    fits = np.nan_to_num(np.column_stack([color_fit(name, room.colors) for name in SHADES]))
    counts = _over_like(np.add, np.ones((len(room), 1)), groups)
    return np.column_stack(
        [
            _among_like(np.column_stack([layout, *traits]), groups),
            close,
            2 * fits / (_over_like(np.maximum, fits, groups) + 0.05) - 1,
            8 * (color - _over_like(np.add, color, groups) / counts),
            counts == np.arange(1, 10),
            speaker,
            np.log(sureness + 0.05),
            2 * overlaps,
            _size_misfits(room),
            room.plural,
            np.full((len(room), 2), (_size_misfits(room).mean() * 3 - 1, "wall" in room.groups)),
        ]
    ).astype(np.float32)


def _nearest(room: CanonicalScene, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each object and mention, the nearest other objects that it names [R, M, K], and their weights."""
    named = np.flatnonzero(weights.any(axis=0))
    apart = pairwise_gaps(room, rows, named) + 0.15 * cdist(room.centers[rows], room.centers[named])
    closeness = weights[:, named] * ((rows[:, None] != named) / (0.3 + apart))[:, None]
    count = min(NEAREST, int((weights > 0).sum(axis=1).max()))
    anchors = named[np.argpartition(-closeness, count - 1, axis=-1)[..., :count]]
    prior = weights[np.arange(len(weights))[:, None], anchors]
    anchors = np.where(prior > 0, anchors, rows[:, None, None])  # any other filler would depend on the order
    return anchors, prior * ~room.same_box(rows[:, None, None], anchors)


def _between(room: CanonicalScene, rows: np.ndarray, anchors: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """[R, M, 2] how far each object is between two that a mention names, and between it and the mention before."""
    nearest = np.argsort(-prior / (1 + Pairs.of(room, rows[:, None, None], anchors).distance), axis=-1)[..., :3]
    anchors, prior = (np.take_along_axis(each, nearest, axis=-1) for each in (anchors, prior))
    others, weights = (np.stack([each, np.roll(each, 1, axis=1)], axis=2) for each in (anchors, prior))
    weights[:, 0, 1] = 0
    first, second = anchors[:, :, None, :, None], others[..., None, :]
    degrees = degree("between", Pairs.spanning(room, rows.reshape(-1, 1, 1, 1, 1), first, second)) * (first != second)
    return (degrees * prior[:, :, None, :, None] * weights[..., None, :]).max(axis=(-2, -1))


def _among_named(room: CanonicalScene, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[R, 25] the standing of the objects that one mention names among one another, whatever their labels."""
    result, members = np.zeros((len(room), 25), np.float32), np.flatnonzero(weights > 0.1)
    if len(members) > 1:
        direction = room.group_view_direction(weights**2)
        names = ("rightmost", "backmost", "end", "highest", "largest")
        values = np.column_stack([measure(name, room, members, weights[members], direction) for name in names])
        result[members] = standing(values, np.tile(weights[members], (len(members), 1)))
    return result[rows]


def mention_cues(room: CanonicalScene, shown: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """[S, M, CUE_SIZE] for the rows `shown` [S], given how well each of M mentions names each object, `fits` [M, N].

    An object's cues are the same whichever others are shown.
    """
    rows = np.flatnonzero(np.isin(room.label_numbers, room.label_numbers[shown]))
    labels = room.label_numbers[rows]
    groups = [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)]
    weights = (fits / fits.max(axis=1, keepdims=True)) ** 4
    anchors, prior = _nearest(room, rows, weights)
    pairs, turned = Pairs.of(room, rows[:, None, None], anchors), Pairs.of(room, anchors, rows[:, None, None])
    degrees = np.stack([degree(name, pairs) for name in READ] + [degree(name, turned) for name in SIDES], axis=-1)
    degrees = np.concatenate([(degrees * prior[..., None]).max(axis=2), _between(room, rows, anchors, prior)], axis=-1)

    # What follows is of the nearest of them. One that fits less counts as further off.
    distances = np.log(pairs.distance + 0.5) - np.log(prior + 1e-3)
    shares = softmax(-20 * distances, axis=-1)[..., None]
    offsets, places = (pairs.center - pairs.anchor_center)[..., :2], pairs.anchor_center[..., :2]
    looks = np.column_stack([6 * np.nan_to_num(opponent(room.colors)), np.log(room.sizes.max(axis=1) + 0.1)])
    along = (np.abs(offsets) / (pairs.anchor_size[..., :2] + 0.2)).clip(max=1) * unit(pairs.anchor_size[..., :2]) ** 2
    own = [
        stacked(distances, np.log(np.linalg.norm(offsets, axis=-1) + 0.5), np.exp(-4 * pairs.gap), prior),
        np.arcsinh(2 * pairs.offset) / 2,
        np.arcsinh(2 * seen_along(offsets, room.wall_directions[anchors])) / 2,
        4 * along.sum(axis=-1, keepdims=True),
        looks[anchors] - (weights @ looks / weights.sum(axis=1, keepdims=True))[:, None],
    ]
    nearest = (np.concatenate(own, axis=-1) * shares).sum(axis=2)
    crowd = (degree("proximity", pairs) * prior).sum(axis=-1)

    # "Facing the window" and "from the door" give all of a group one line of sight.
    counts = _over_like(np.add, np.ones((len(rows), 1, 1)), groups)
    own_view, wall_view, place = (
        _over_like(np.add, (each * shares).sum(axis=2), groups) / counts
        for each in (room.view_directions[anchors], room.wall_directions[anchors], places)
    )
    centers = room.centers[rows, None, :2]
    middle = _over_like(np.add, centers, groups) / counts
    seen = [seen_along(centers - middle, unit(each)) / STEP for each in (wall_view, middle - place, own_view, place)]
    compared = stacked(-nearest[..., 0] / 0.05, -nearest[..., 1] / 0.05, crowd / 0.2)
    compared = np.concatenate([compared, *seen[:2], seen[2][..., :1], seen[3][..., :1]], axis=-1)
    cues = [
        2 * degrees,
        2 * degrees / (_over_like(np.maximum, degrees, groups) + 0.05),
        nearest.clip(-3, 3),
        stacked(np.log1p(crowd), 2 * weights.T[rows], np.log(weights.sum(axis=1) * fits.max(axis=1))),
        _among_like(compared, groups),
        np.stack([_among_named(room, rows, each) for each in weights], axis=1),
    ]
    return np.concatenate(cues, axis=-1, dtype=np.float32)[np.searchsorted(rows, shown)]
