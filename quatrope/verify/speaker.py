"""The speaker as an anchor: "the nearest", "on my left", "what I am looking at". And their pose, where it is stated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from ..language.tree import Relation
from ..relations import RELATIONS, degree, fading, measure, stated_view_direction
from ..scenes.boxes import heading
from ..scenes.canonical import CanonicalScene, unit
from ..scenes.pairs import Pairs
from . import spatial
from .evidence import ConstraintScore, Pose, top_rows

BODY = np.array([0.4, 0.4, 0.4])  # metres around the speaker's position
EYE_HEIGHT = 1.5
# Radians from the line of sight, anticlockwise.
BEARINGS = {
    "front_of": 0.0,
    "facing": 0.0,
    "across": 0.0,
    "left_of": np.pi / 2,
    "behind": np.pi,
    "right_of": -np.pi / 2,
}
VIEW_BEARINGS = {"view_facing": 0.0, "view_left": np.pi / 2, "view_back_to": np.pi, "view_right": -np.pi / 2}
# What a relation to the speaker comes to where their place is not known.
UNPLACED = {"closest": "frontmost", "proximity": "frontmost", "farthest": "backmost"}
# Of things that lie equally well in a direction, the nearer is meant: the truth halves at this many metres.
REACH = 8.0
SIDE_EDGE = 0.15  # of a cosine, over which one side gives way to the next
POSE_GRID, POSE_HEADINGS = 21, 24
NEAREST_SUBJECTS, NEARNESS_BONUS = 10, 0.2


def _one_of(room: CanonicalScene, view: Relation, anchor: np.ndarray, subject: np.ndarray) -> np.ndarray:
    """[N] of the objects that fit a view's anchor, the one near what is spoken of; all of them for a plural."""
    if view.anchors[0].plural:
        return anchor
    rows = np.flatnonzero(anchor)
    apart = Pairs.of(room, top_rows(subject, NEAREST_SUBJECTS)[:, None], rows).distance.mean(axis=0)
    return np.eye(1, len(anchor), rows[(anchor[rows] * (1 + NEARNESS_BONUS / (1 + apart))).argmax()])[0]


def stated_pose(
    room: CanonicalScene, views: Sequence[tuple[Relation, np.ndarray]], subject: np.ndarray
) -> tuple[np.ndarray, Pose]:
    """The direction [2] in which things are looked at, and the likeliest pose.

    Args:
        views: each stated view, with how well each object [N] fits its anchor.
        subject: [N] how far each object is of the kind that is spoken of.
    """
    anchors = [(view.type, _one_of(room, view, anchor, subject)) for view, anchor in views]
    places = {kind: anchor @ room.centers / anchor.sum() for kind, anchor in anchors}
    kind, anchor = min(anchors, key=lambda each: each[0] == "view_from")
    usual = stated_view_direction(kind, room, anchor, subject)
    row = int(dict(anchors).get("view_from", anchor).argmax())
    if "view_from" in places:
        positions = places["view_from"][None, :2]
    else:
        steps = np.linspace(-1, 1, POSE_GRID)
        positions = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) * room.reach
    angles = np.arctan2(usual[1], usual[0]) + np.arange(POSE_HEADINGS) * 2 * np.pi / POSE_HEADINGS
    # [positions, headings] Each anchor lies at its bearing, and the speaker stands inside the room, not far off.
    fit = (heading(angles) @ usual)[None] / 2 - ((positions / room.reach) ** 2).sum(axis=1, keepdims=True) / 2
    for each in set(places) & set(VIEW_BEARINGS):
        offsets = places[each][:2] - positions
        fit = fit + 4 * unit(offsets) @ heading(angles + VIEW_BEARINGS[each]).T
        fit = fit - np.abs(np.linalg.norm(offsets, axis=1, keepdims=True) - 2) / REACH
    position, angle = np.unravel_index(fit.argmax(), fit.shape)
    direction = heading(angles[angle])
    if "view_from" in places and "view_facing" in places:
        direction = unit((places["view_facing"] - places["view_from"])[:2], direction)
    pose = Pose(np.append(positions[position], room.floor_levels[row] + EYE_HEIGHT), direction)
    return usual if len(views) == 1 else direction, pose


def _off_axis(pairs: Pairs, direction: np.ndarray) -> np.ndarray:
    """[R] radians by which each box misses the line along `direction` from the speaker: mostly its edge's angle."""
    offsets = (pairs.center - pairs.anchor_center)[:, :2]
    angle = np.arccos((unit(offsets) @ direction).clip(-1, 1))
    half_width = np.arctan2(pairs.size[:, :2] @ np.abs(direction[::-1]) / 2, np.linalg.norm(offsets, axis=1))
    return (3 * (angle - half_width).clip(0) + angle) / 4


def _in_direction(check: spatial.Check, pairs: Pairs, direction: np.ndarray) -> np.ndarray:
    relation, weights = check.relation, check.context.weights
    bearing = np.arctan2(direction[1], direction[0]) + BEARINGS.get(relation.type, 0.0)
    off = _off_axis(pairs, heading(bearing))
    if relation.type == "looking_at":
        # The first thing on the line of sight, at about the height of the eyes.
        rise = np.arctan2(
            (3 * (-pairs.shared[:, 2]).clip(0) + np.abs(pairs.offset[:, 2])) / 4, pairs.floor_gap + BODY[0]
        )
        return (
            np.exp(-((off / np.radians(weights.gaze_degrees)) ** 2))
            * fading(rise, np.radians(weights.gaze_degrees))
            * fading(pairs.floor_gap, REACH / 4)
        )
    on_that_side = expit(unit((pairs.center - pairs.anchor_center)[:, :2]) @ heading(bearing) / SIDE_EDGE - 1)
    if check.entity.plural or relation.rank > 1:
        return on_that_side
    cone = np.radians(weights.ahead_degrees) * (1 if BEARINGS[relation.type] == 0 else 2)
    return on_that_side * np.exp(-off / cone) * (1 if relation.is_measured else fading(pairs.floor_gap, REACH))


def _unplaced(check: spatial.Check) -> ConstraintScore:
    """With no pose, "on my left" is the leftmost as things are usually looked at."""
    kind = UNPLACED.get(check.relation.type) or RELATIONS[check.relation.type].without_anchor
    if kind is None or check.relation.is_measured:
        return ConstraintScore(check.relation)
    constraint = spatial.ordering(replace(check, relation=replace(check.relation, type=kind, anchors=[]), anchors=[]))
    return replace(
        constraint,
        claim=check.relation,
        read_as=kind,
        assumed=check.context.view_direction is None and kind not in ("leftmost", "rightmost"),
    )


def score_relation(check: spatial.Check) -> ConstraintScore:
    """How far a relation to the speaker holds."""
    relation, context, room, rows = check.relation, check.context, check.context.room, check.rows
    pose, known = context.pose, RELATIONS[relation.type]
    is_directed = relation.type in BEARINGS or relation.type == "looking_at"
    # A stated pose gives a direction more surely than a place, so one thing on a side is the outermost.
    is_rough = room.viewer_position is None and relation.type in ("left_of", "right_of") and not check.entity.plural
    if pose is None or (is_directed and (pose.direction is None or is_rough)):
        return _unplaced(check)
    pairs = Pairs(room.centers[rows], room.sizes[rows], room.fronts[rows], pose.position, BODY, heading(0.0))
    storey = room.storeys[room.floor_levels <= pose.position[2] + BODY[2]].max(initial=0)
    reachable = np.where(room.storeys[rows] == storey, 1, context.weights.other_storey)
    distances = pairs.distance + REACH * np.abs(room.storeys[rows] - storey)
    if is_directed:
        assert pose.direction is not None
        truth = _in_direction(check, pairs, pose.direction) * reachable
    elif relation.is_measured:
        truth = reachable
    elif known.kind == "ordering":
        truth = check.ranked(measure(relation.type, room, rows, check.membership, heading(0.0), distances))
    elif relation.type == "between" and check.known:
        other = room.centers[check.known[0][1].argmax()]
        stretch = np.array([BODY[0], np.linalg.norm((other - pose.position)[:2]), EYE_HEIGHT])
        span = replace(
            pairs,
            anchor_center=(other + pose.position) / 2,
            anchor_size=stretch,
            view_direction=unit((other - pose.position)[:2]),
        )
        truth = degree("between", span)
    elif known.kind == "pair":
        truth = (
            degree(relation.type, pairs)
            if relation.type in ("above", "below", "under")
            else fading(distances, EYE_HEIGHT)
        ) * reachable
    else:
        return ConstraintScore(relation)
    if relation.is_measured:
        readings = spatial.distance_readings(replace(pairs, anchor_size=BODY * (0, 0, REACH)))
        truth = truth * np.maximum(check.has_length(readings), check.has_length(readings[::-1]))
    elif relation.rank > 1 and known.kind != "ordering":
        truth = spatial.nth_nearest(check, truth, distances)
    return ConstraintScore(relation, truth, literal=relation.is_measured)
