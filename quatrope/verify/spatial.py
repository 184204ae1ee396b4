"""Constraints on where a candidate is and how large: pair relations, orderings and stated lengths."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import expit

from ..language.tree import Entity, Relation
from ..relations import RELATIONS, degree, measure, rank_probability
from ..scenes.pairs import Pairs, pairwise_gaps
from .evidence import ConstraintScore, Context, rows_above

# For each candidate, a relation is checked against this many of the nearest anchors; "between" against each end's.
NEAREST_ANCHORS, SPAN_ANCHORS = 32, 20
# Of a table with more pairs than the first, RoSE sees for each candidate only those that geometry ranks highest.
MANY_PAIRS, SCORED_PAIRS = 150, 4
MANY_MEASURED_PAIRS = 20_000  # a stated length may pick any of them
SURROUNDING = 3  # anchors
# Metres added to each distance, so that an anchor that fits less counts as further off even where it touches.
NEAR = 0.3
LEAST_TOLERANCE = 0.01  # metres
SECOND_READING = 0.6  # what a length keeps that fits only a less plain reading, such as the depth for "wide"
ALONG_HOST = 0.05  # the share of an anchor's length that is just noticeable, for "in the middle of" and "at the end of"
DISTANCES = ("proximity", "closest", "farthest", "from", "against")


@dataclass
class Check:
    """One relation of an entity, to be checked for R candidates.

    Attributes:
        membership: [R] how far each is of the entity's kind, and fits what has been checked so far.
        anchors: [N] how well each object fits each anchor; None for one that is not in the room.
        view_direction: [2] in which things are looked at, where that is settled.
    """

    context: Context
    entity: Entity
    relation: Relation
    rows: np.ndarray
    membership: np.ndarray
    anchors: list[np.ndarray | None]
    view_direction: np.ndarray | None

    @cached_property
    def known(self) -> list[tuple[Entity, np.ndarray]]:
        pairs = zip(self.relation.anchors, self.anchors, strict=False)
        return [(anchor, weights) for anchor, weights in pairs if weights is not None]

    @property
    def strictness(self) -> float:
        """How much finer than usual an ordering's differences count."""
        return max(1.0, float(self.membership.sum()) / self.context.weights.crowd) ** 3

    def ranked(self, values: np.ndarray, membership: np.ndarray | None = None) -> np.ndarray:
        """[R] the probability of having the relation's rank by `values` or, for "the two closest", one of the first."""
        counted = self.entity.count if self.entity.plural and self.relation.rank == 1 else None
        rivals = self.membership if membership is None else membership
        return rank_probability(
            values * self.strictness, rivals, counted or self.relation.rank, or_better=bool(counted)
        )

    def has_length(self, readings: np.ndarray) -> np.ndarray:
        """[...] how far the stated length holds of `readings` [K, ...] in metres. A bound is on the first reading."""
        least, most, weights = self.relation.at_least, self.relation.at_most, self.context.weights
        if least is not None and least == most:
            fits = np.exp(-(((readings - least) / (weights.length_tolerance * least + LEAST_TOLERANCE)) ** 2) / 2)
            return np.maximum(fits[0], SECOND_READING * fits.max(axis=0))
        bounds = [(bound, sign) for bound, sign in ((least, 1), (most, -1)) if bound is not None]
        margins = [
            sign * (readings[0] - bound) / (weights.bound_tolerance * bound + LEAST_TOLERANCE) for bound, sign in bounds
        ]
        return expit(np.min(margins, axis=0))


def _candidates(check: Check, weights: np.ndarray, count: int = NEAREST_ANCHORS) -> tuple[np.ndarray, np.ndarray]:
    """For each candidate, the `count` nearest rows [R, A] that may be its anchor, and their weights [R, A]."""
    room, rows, settings = check.context.room, check.rows, check.context.weights
    anchors = rows_above(weights, settings.least_anchor)
    if len(anchors) > count:
        closeness = weights[anchors] / (1 + pairwise_gaps(room, rows, anchors)) * (rows[:, None] != anchors)
        anchors = anchors[np.sort(np.argpartition(-closeness, count, axis=1)[:, :count], axis=1)]
    anchors = np.broadcast_to(anchors, (len(rows), anchors.shape[-1]))
    reachable = (room.storeys[rows, None] == room.storeys[anchors]) | RELATIONS[check.relation.type].at_any_distance
    return anchors, weights[anchors] * ~room.same_box(rows[:, None], anchors) * np.where(
        reachable, 1, settings.other_storey
    )


def _table(
    check: Check, kind: str, name: str, pairs_of: Callable[..., Pairs], prior: np.ndarray, *rows: np.ndarray
) -> np.ndarray:
    """[R, A] how far a relation holds for `pairs_of(*rows)`, times `prior`. Each of `rows` is [R, A]."""
    score = check.context.relation_scorer
    if prior.shape[1] <= SCORED_PAIRS or prior.size <= (
        MANY_MEASURED_PAIRS if check.relation.is_measured else MANY_PAIRS
    ):
        return score(kind, name, pairs_of(*rows), rows[0], rows[1]) * prior
    likeliest = np.argsort(-degree(kind, pairs_of(*rows)) * prior, axis=1, kind="stable")[:, :SCORED_PAIRS]
    rows = tuple(np.take_along_axis(each, likeliest, axis=1) for each in rows)
    table = np.zeros(prior.shape)
    np.put_along_axis(table, likeliest, score(kind, name, pairs_of(*rows), rows[0], rows[1]), axis=1)
    return table * prior


def distance_readings(pairs: Pairs) -> np.ndarray:
    """[2, ...] the ways that people measure how far apart two things are: between their edges, and their centres."""
    return np.stack([pairs.gap, np.linalg.norm((pairs.center - pairs.anchor_center)[..., :2], axis=-1)])


def _pair(check: Check) -> ConstraintScore:
    relation, room = check.relation, check.context.room
    kind = "proximity" if relation.type == "between" or relation.type in DISTANCES[1:3] else relation.type
    turns = RELATIONS[kind].view_dependent
    pairs_of = partial(Pairs.of, room, view_direction=check.context.view_direction if turns else None)
    truths, best = [], []
    for entity, weights in check.known:
        anchors, prior = _candidates(check, weights)
        targets = np.broadcast_to(check.rows[:, None], anchors.shape)
        if relation.converse and turns:
            table = _table(check, RELATIONS[kind].inverse or kind, "object", pairs_of, prior, anchors, targets)
        else:
            table = _table(check, kind, entity.name, pairs_of, prior, targets, anchors)
        if relation.is_measured:
            # The stated length takes the place of nearness, of which a direction's degree has some.
            table = check.has_length(distance_readings(pairs_of(targets, anchors))) * (
                prior if kind in DISTANCES else table**0.25 * prior**0.75
            )
        order = np.argsort(-table, axis=1, kind="stable")[:, : SURROUNDING if kind == "surrounded_by" else 1]
        truth = np.take_along_axis(table, order, axis=1).mean(axis=1)
        # "Over a metre from the wall" is from every wall.
        if relation.at_most is None and relation.at_least is not None:
            gaps = np.where(prior > check.context.weights.sure_membership, pairs_of(targets, anchors).gap, np.inf)
            truth = truth * check.has_length(gaps.min(axis=1)[None])
        truths.append(truth)
        best.append(np.take_along_axis(anchors, order, axis=1))
    truth = np.prod(truths, axis=0) ** (1 / len(truths))
    constraint = ConstraintScore(relation, truth, anchors=np.hstack(best).tolist(), literal=relation.is_measured)
    if relation.rank > 1:  # "the second chair left of the desk" counts outward from the desk
        distances = Pairs.of(room, check.rows, best[0][:, 0]).distance
        constraint.truth = nth_nearest(check, truth, distances)
    return constraint


def nth_nearest(check: Check, truth: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """[R] the probability of being at the relation's rank by distance, among those of which it holds."""
    holds = 1.0 * (truth > check.context.weights.relation_bar * truth.max())
    values = measure("closest", check.context.room, check.rows, holds, np.zeros(2), distances)
    return holds * check.ranked(values, check.membership * holds)


def _between(check: Check) -> ConstraintScore:
    rows = check.rows
    (first, first_prior), (second, second_prior) = (
        _candidates(check, check.known[end][1], SPAN_ANCHORS) for end in (0, -1)
    )
    spans = np.broadcast_arrays(rows[:, None, None], first[:, :, None], second[:, None])
    targets, starts, stops = (each.reshape(len(rows), -1) for each in spans)
    prior = (first_prior[:, :, None] * second_prior[:, None]).reshape(len(rows), -1) * (starts != stops)
    spanning = partial(Pairs.spanning, check.context.room)
    table = _table(check, "between", check.known[0][0].name, spanning, prior, targets, starts, stops)
    ends = np.stack([starts, stops], axis=-1)[np.arange(len(rows)), table.argmax(axis=1)]
    return ConstraintScore(check.relation, table.max(axis=1), anchors=ends.tolist())


def _by_distance(check: Check) -> ConstraintScore:
    relation, room, rows = check.relation, check.context.room, check.rows
    distances, best, is_anchor = [], [], np.zeros(len(rows), bool)
    for _, weights in check.known:
        anchors, prior = _candidates(check, weights)
        # From the nearest of the anchors that fit; one that fits less counts as further off.
        table = Pairs.of(room, rows[:, None], anchors).distance + NEAR
        table = table / prior.clip(check.context.weights.least_anchor / 20) ** (1 if relation.type == "closest" else 3)
        distances.append(table.min(axis=1) - NEAR)
        best.append(anchors[np.arange(len(rows)), table.argmin(axis=1)])
        is_anchor |= prior.max(axis=1) < check.context.weights.other_anchor
    values = measure(relation.type, room, rows, check.membership, np.zeros(2), np.mean(distances, axis=0))
    truth = check.ranked(values, check.membership * ~is_anchor) * ~is_anchor
    return ConstraintScore(relation, truth, anchors=np.column_stack(best).tolist())


def ordering(check: Check) -> ConstraintScore:
    """An ordering that needs no anchor, among the candidates at its anchor if it has one."""
    relation, context, room, rows = check.relation, check.context, check.context.room, check.rows
    constraint, near = ConstraintScore(relation), np.ones(len(rows))
    membership, view_direction = check.membership, check.view_direction
    if check.known:
        at_anchor = _pair(
            replace(check, relation=Relation("proximity", relation.anchors[:1]), anchors=check.anchors[:1])
        )
        assert at_anchor.truth is not None
        near = context.normalized(at_anchor.truth, membership, context.weights.relation_floor)
        membership, constraint.anchors = membership * near / (membership * near).max(), at_anchor.anchors
        hosts = np.array(at_anchor.anchors)[:, 0]
        if relation.type in ("middle", "end"):
            offsets = np.abs(room.centers[rows] - room.centers[hosts])[:, :2] / room.sizes[hosts, :2].clip(
                2 * ALONG_HOST
            )
            along = offsets[np.arange(len(rows)), room.sizes[hosts, :2].argmax(axis=1)] / ALONG_HOST
            constraint.truth = near * check.ranked(along if relation.type == "end" else -along, membership)
            return constraint
        view_direction = room.view_directions[hosts[membership.argmax()]] if view_direction is None else view_direction
    if view_direction is None:
        members = np.zeros(len(room))
        members[rows] = membership**2
        view_direction = room.group_view_direction(members)
    constraint.truth = near * check.ranked(measure(relation.type, room, rows, membership, view_direction), membership)
    return constraint


def score_relation(check: Check) -> ConstraintScore:
    """How far a pair relation, an ordering or a measure holds. One whose anchor is not in the room has no truth."""
    relation, known = check.relation, RELATIONS[check.relation.type]
    if known.kind == "measure":
        truth = check.has_length(known.geometry(check.context.room)[:, check.rows]) if relation.is_measured else None
        return ConstraintScore(relation, truth, literal=True)
    if not known.needs_anchor:
        return ordering(check)
    if not check.known:
        return ConstraintScore(relation)
    if known.kind == "ordering" and not relation.is_measured:
        return _by_distance(check)
    return _between(check) if relation.type == "between" and len(check.known) == len(check.anchors) else _pair(check)
