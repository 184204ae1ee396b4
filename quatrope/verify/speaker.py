"""The speaker as an anchor: "the nearest", "on my left", "what I am looking at"."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from ..language.quantities import read_bearing
from ..relations import RELATIONS, degree, fading, measure
from ..scenes.boxes import heading
from ..scenes.canonical import unit
from ..scenes.catalog import UNNAMED
from ..scenes.pairs import Pairs
from . import spatial
from .evidence import ConstraintScore
from .pose import EYE_HEIGHT

BODY = np.array([0.4, 0.4, 0.4])  # metres around the speaker's position
# Radians from the line of sight, anticlockwise.
BEARINGS = {
    "front_of": 0.0,
    "facing": 0.0,
    "across": 0.0,
    "left_of": np.pi / 2,
    "behind": np.pi,
    "right_of": -np.pi / 2,
}
# What a relation to the speaker comes to where their place is not known.
UNPLACED = {"closest": "frontmost", "proximity": "frontmost", "farthest": "backmost"}
# Of things that lie equally well in a direction, the nearer is meant: the truth halves at this many metres.
REACH = 8.0
SIDE_EDGE = 0.15  # of a cosine, over which one side gives way to the next


def _off_axis(pairs: Pairs, direction: np.ndarray) -> np.ndarray:
    """[R] radians by which each box misses the line along `direction` from the speaker: mostly its edge's angle."""
    offsets = (pairs.center - pairs.anchor_center)[:, :2]
    angle = np.arccos((unit(offsets) @ direction).clip(-1, 1))
    half_width = np.arctan2(pairs.size[:, :2] @ np.abs(direction[::-1]) / 2, np.linalg.norm(offsets, axis=1))
    return (3 * (angle - half_width).clip(0) + angle) / 4


def _in_direction(check: spatial.Check, pairs: Pairs, direction: np.ndarray) -> np.ndarray:
    relation, weights = check.relation, check.context.weights
    hour = read_bearing(relation.text)
    bearing = np.arctan2(direction[1], direction[0]) + (hour or BEARINGS.get(relation.type, 0.0))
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
    cone = np.radians(weights.ahead_degrees) * (1 if hour or BEARINGS[relation.type] == 0 else 2)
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
    is_rough = room.viewer_position is None and relation.type in ("left_of", "right_of")
    is_rough &= not check.entity.plural and check.entity.name not in UNNAMED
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
