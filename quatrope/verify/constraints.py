"""How well each candidate fits each part of a description: its name, its colours and its relations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import expit

from ..language.tree import NOT, Entity, Relation
from ..relations import (
    INVERSE,
    ORDERINGS,
    RELATIONS,
    SIDES,
    VIEW_DEPENDENT,
    degree,
    fading,
    measure,
    place_degree,
    rank_probability,
    stated_view_direction,
)
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import STRUCTURE, UNNAMED, area_of, belonging
from ..scenes.colors import COLOR_WORDS, color_fit
from ..scenes.pairs import Pairs, pairwise_gaps
from .names import LabelPosterior, Names

# (relation, anchor's name, pairs, target rows, anchor rows) -> how far the relation holds for each pair, from 0 to 1.
RelationScorer = Callable[[str, str, Pairs, np.ndarray, np.ndarray], np.ndarray]

# For each candidate, a relation is checked against this many of the nearest anchors; "between" against each end's.
NEAREST_ANCHORS, SPAN_ANCHORS = 32, 20
# Of a table with more pairs than the first, the judge sees for each candidate only those that geometry ranks highest.
MANY_PAIRS, JUDGED_PAIRS = 20_000, 4
# Among more rivals than this, near ties are the rule, and an ordering is taken more and more literally.
CROWD = 20
# A candidate is itself the anchor where no other object fits the anchor's phrase this well.
OTHER_ANCHOR = 0.2
# What is left of a candidate's weight when a statement is false of it: speakers, parsers and boxes all err.
SCORE_FLOOR = 0.04
VIEW_FLOOR = 0.08
COLOR_FLOOR = 0.1
# A colour's weight is raised to this power where no name is given, since it then has to single out one of a whole room.
UNNAMED_COLOR = 3
EVEN_SHAPES = ("square", "round", "circular", "cube")
MATERIALS = ("wood", "wooden")  # colour words that say more than a colour
LONG_SHAPES = ("rectangular", "rectangle", "oblong", "oval")
# After an anchor, these may be meant of the target: "the chair at the table closest to the door".
COMPARING = ("closest", "farthest", *SIDES, "middle", "end", "corner", "center")


def by_geometry(relation: str, anchor_name: str, pairs: Pairs, targets: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The judge that needs no weights: the definitions in `relations`."""
    return degree(relation, pairs)


@dataclass
class ConstraintScore:
    """One statement, checked for R candidates.

    Attributes:
        claim: the relation, or the colour word.
        truth: [R] from 0 to 1; None where it cannot be checked, as when the room has no such anchor.
        weight: [R] what it multiplies a candidate's likelihood by.
        anchors: for each candidate, the rows of the anchors that bear it out best.
    """

    claim: Relation | str
    truth: np.ndarray | None = None
    weight: np.ndarray | float = 1.0
    anchors: list[list[int]] = field(default_factory=list)


def top_rows(weights: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` greatest weights, and any that tie with the last, so that order never decides."""
    bar = np.sort(weights)[-min(count, len(weights))]
    rows = np.flatnonzero((weights >= bar) & (weights > 0))
    return rows[np.argsort(-weights[rows], kind="stable")]


def rows_above(weights: np.ndarray, bar: float) -> np.ndarray:
    """The rows whose weight is above `bar`, the greatest first."""
    return top_rows(weights * (weights > bar), len(weights))


def _strictness(membership: np.ndarray) -> float:
    """How much finer than usual an ordering's differences count, among the rivals `membership` [R]."""
    return max(1.0, float(membership.sum()) / CROWD) ** 3


def _ranked(values: np.ndarray, membership: np.ndarray, rank: int = 1) -> np.ndarray:
    return rank_probability(values * _strictness(membership), membership, rank)


def placed_in(relation: Relation) -> str | None:
    """The kind of room that a relation such as "in the kitchen" puts its subject in."""
    placing = relation.type in ("inside", "on", "proximity", "closest") and relation.anchors
    return area_of(relation.anchors[0].name) if placing else None


def _normalized(truth: np.ndarray, membership: np.ndarray, floor: float) -> np.ndarray:
    """Where a statement fits nobody well, the speaker meant whoever it fits best."""
    return floor + (1 - floor) * (truth / ((truth * membership).max() + 0.05)).clip(max=1)


class ConstraintScorer:
    """Checks the entities of one sentence against one room.

    Args:
        view: where the sentence says that the speaker stands.
        anchor_scores: [N] from 0 to 1, a selector's belief in each object as an anchor.
        beliefs: a denoiser's doubts about the labels.
    """

    def __init__(
        self,
        room: CanonicalScene,
        relation_scorer: RelationScorer,
        num_candidates: int,
        view: Relation | None = None,
        anchor_scores: np.ndarray | None = None,
        label_posterior: LabelPosterior | None = None,
    ) -> None:
        self.room, self.relation_scorer, self.num_candidates = room, relation_scorer, num_candidates
        self.view, self.anchor_scores, self.names = view, anchor_scores, Names(room, label_posterior)
        self.view_direction: np.ndarray | None = None
        # By an anchor's `id`: the rows that were checked for it, and what was found.
        self.scored: dict[int, tuple[np.ndarray, list[ConstraintScore]]] = {}
        self._resolved: dict[int, np.ndarray | None] = {}

    def look(self, subject: np.ndarray) -> None:
        """Settle the line of sight from the stated view. A given viewpoint comes before it."""
        if self.view and self.view.anchors and self.room.viewer_position is None:
            anchor = self.resolve(self.view.anchors[0])
            if anchor is not None:
                if not self.view.anchors[0].plural:
                    rows = np.flatnonzero(anchor)
                    apart = Pairs.of(self.room, top_rows(subject, self.num_candidates)[:, None], rows).distance
                    anchor = np.eye(
                        1, len(anchor), rows[(anchor[rows] * (1 + 0.2 / (1 + apart.mean(axis=0)))).argmax()]
                    )[0]
                self.view_direction = stated_view_direction(self.view.type, self.room, anchor, subject)

    def resolve(self, entity: Entity, scores: np.ndarray | None = None) -> np.ndarray | None:
        """[N] how well each object fits an anchor's whole phrase, the best being 1."""
        if id(entity) not in self._resolved:
            weights = self.names.name_scores(entity.name, entity.plural)
            if scores is not None:
                weights = scores if weights is None else scores * (weights + 0.05)
            if weights is not None:
                rows = rows_above(weights, 0.01 * weights.max())
                fit = weights[rows]
                self.scored[id(entity)] = rows, self.score_constraints(entity, rows, weights[rows] / weights.max())
                for constraint in self.scored[id(entity)][1]:
                    fit = fit * constraint.weight
                weights = np.zeros(len(weights))
                weights[rows] = fit / fit.max()
            self._resolved[id(entity)] = weights
        return self._resolved[id(entity)]

    def score_constraints(
        self, entity: Entity, rows: np.ndarray, membership: np.ndarray, top: bool = False
    ) -> list[ConstraintScore]:
        """Check each statement about `entity` for `rows`; `membership` [R] says how far each is of its kind.

        Colours and pair relations narrow the group first. Orderings then compare what is left of it.
        """
        constraints = (
            self.colors(entity, rows, membership) + self._shapes(entity, rows) + self._looks(entity, rows, membership)
        )
        for constraint in constraints:
            membership = membership * constraint.weight
        view_direction = self.view_direction
        for relation in sorted(
            entity.relations + self._lifted(entity), key=lambda each: (each.type in ORDERINGS, each.type in SIDES)
        ):
            membership = membership / membership.max()
            anchors = [self.resolve(anchor, self.anchor_scores if top else None) for anchor in relation.anchors]
            known = [
                (anchor, weights)
                for anchor, weights in zip(relation.anchors, anchors, strict=True)
                if weights is not None
            ]
            if RELATIONS[relation.type].kind == "place":
                constraint = ConstraintScore(relation, place_degree(relation.type, self.room)[rows])
            elif area := not known and placed_in(relation):
                constraint = ConstraintScore(relation, area_degree(area, self.room, rows))
            elif RELATIONS[relation.type].kind == "ordering":
                constraint = self._ordering(relation, rows, membership, known, view_direction)
            elif relation.type == "between" and len(known) == len(anchors):
                constraint = self._between(relation, rows, known)
            else:
                constraint = self._pair(relation, rows, known)
            if relation.anchors and not known and relation.converse:
                # "With a green lid": a part is not an object of its own, but it tints the whole.
                for part in self.colors(relation.anchors[0], rows, membership):
                    constraint.weight = np.power(part.weight, -0.3 if relation.negated else 0.5)
            if constraint.truth is not None:
                floor = VIEW_FLOOR if relation.type in VIEW_DEPENDENT else SCORE_FLOOR
                floor /= _strictness(membership) if relation.type in ORDERINGS else 1
                constraint.weight = _normalized(constraint.truth, membership, floor)
                if relation.negated:
                    constraint.truth, constraint.weight = 1 - constraint.truth, 1 + 2 * floor - constraint.weight
                elif (
                    view_direction is None
                    and relation.type in ("on", "above", "under", "inside")
                    and constraint.anchors
                ):
                    # "The left pillow on the bed" is seen as the bed is.
                    host = constraint.anchors[int((membership * constraint.weight).argmax())][0]
                    view_direction = None if self.room.labels[host] == "floor" else self.room.view_directions[host]
            membership = membership * constraint.weight
            constraints.append(constraint)
        return constraints

    def _lifted(self, entity: Entity) -> list[Relation]:
        """Relations that were parsed as an anchor's, though it needs no telling apart: they are the entity's.

        In "the box on the floor by the door", it is the box that is by the door.
        """
        lifted = []
        for anchor in (anchor for relation in entity.relations if not relation.negated for anchor in relation.anchors):
            name_scores = self.names.name_scores(anchor.name, anchor.plural) if anchor.relations else None
            backdrop = name_scores is None or anchor.name in STRUCTURE
            if backdrop or (name_scores is not None and (name_scores > 0.3).sum() == 1):
                lifted += [
                    each
                    for each in anchor.relations
                    if (not each.converse if each.type in COMPARING else backdrop and each.anchors)
                ]
        return lifted

    def _shapes(self, entity: Entity, rows: np.ndarray) -> list[ConstraintScore]:
        """A box shows only how long a thing is for its width, so shape sways a choice and is never false."""
        sides = np.sort(self.room.own_sizes[rows] + 0.02, axis=1)
        footprint = np.sort(self.room.own_sizes[rows, :2] + 0.02, axis=1)
        flat = sides[:, 0] < 0.3 * sides[:, 1]
        even = np.where(flat, sides[:, 1] / sides[:, 2], footprint[:, 0] / footprint[:, 1])
        words = [word for word in entity.attributes if word in EVEN_SHAPES + LONG_SHAPES]
        return [
            ConstraintScore(word, weight=0.1 + (even**3 if word in EVEN_SHAPES else 1 - even**2)) for word in words[:1]
        ]

    def _looks(self, entity: Entity, rows: np.ndarray, membership: np.ndarray) -> list[ConstraintScore]:
        """Words that only a picture can bear out, such as "striped". They sway a choice and are never false."""
        constraints, guesses = [], self.names.guesses
        for said in entity.attributes if guesses.seen.any() else ():
            word = said.removeprefix(NOT)
            if word not in COLOR_WORDS or word in MATERIALS:
                fits = guesses.attribute_fit(word, entity.name if entity.name not in UNNAMED else "object")[rows]
                fits = (fits - np.average(fits, weights=membership + 1e-9)) * (-1 if said.startswith(NOT) else 1)
                constraints.append(ConstraintScore(said, weight=_normalized(expit(fits), membership, COLOR_FLOOR)))
        return constraints

    def colors(self, entity: Entity, rows: np.ndarray, membership: np.ndarray) -> list[ConstraintScore]:
        words = [word for word in entity.attributes if word in COLOR_WORDS]
        hues = [word for word in words if COLOR_WORDS[word] not in ("dark", "light")]
        constraints = []
        membership, power = (self.names.things[rows], UNNAMED_COLOR) if entity.name in UNNAMED else (membership, 1)
        # A thing of two colours has neither as its mean, so such words are taken together.
        for said in filter(None, (hues, [word for word in words if word not in hues][:1])):
            fit = np.max([color_fit(COLOR_WORDS[word], self.room.colors[rows]) for word in said], axis=0)
            constraint = ConstraintScore(" and ".join(said))
            if not np.isnan(fit).all():
                constraint.truth = np.nan_to_num(fit, nan=0.5)
                constraint.weight = _normalized(constraint.truth, membership, COLOR_FLOOR * len(said)) ** power
            constraints.append(constraint)
        # "Not the red one by the door" may deny more than the colour, so a denial sways a choice and is never false.
        for word in (each.removeprefix(NOT) for each in entity.attributes if each.startswith(NOT)):
            if word in COLOR_WORDS and word not in words:
                fit = np.nan_to_num(color_fit(COLOR_WORDS[word], self.room.colors[rows]))
                constraints.append(
                    ConstraintScore(NOT + word, weight=_normalized((1 - fit) ** 2, membership, SCORE_FLOOR))
                )
        return constraints

    def _candidates(
        self, weights: np.ndarray, rows: np.ndarray, count: int = NEAREST_ANCHORS
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each of `rows`, the `count` nearest rows [R, A] that may be its anchor, and their weights [R, A].

        Nothing is its own anchor.
        """
        anchors = rows_above(weights, 0.02)
        if len(anchors) > count:
            closeness = weights[anchors] / (1 + pairwise_gaps(self.room, rows, anchors)) * (rows[:, None] != anchors)
            anchors = anchors[np.sort(np.argpartition(-closeness, count, axis=1)[:, :count], axis=1)]
        anchors = np.broadcast_to(anchors, (len(rows), anchors.shape[-1]))
        return anchors, weights[anchors] * ~self.room.same_box(rows[:, None], anchors)

    def _judged(
        self, kind: str, name: str, pairs_of: Callable[..., Pairs], prior: np.ndarray, *rows: np.ndarray
    ) -> np.ndarray:
        """[R, A] how far a relation holds for `pairs_of(*rows)`, times `prior`. Each of `rows` is [R, A]."""
        if prior.size <= MANY_PAIRS:
            return self.relation_scorer(kind, name, pairs_of(*rows), rows[0], rows[1]) * prior
        likeliest = np.argsort(-degree(kind, pairs_of(*rows)) * prior, axis=1, kind="stable")[:, :JUDGED_PAIRS]
        rows = tuple(np.take_along_axis(each, likeliest, axis=1) for each in rows)
        table = np.zeros(prior.shape)
        np.put_along_axis(table, likeliest, self.relation_scorer(kind, name, pairs_of(*rows), rows[0], rows[1]), axis=1)
        return table * prior

    def _pair(self, relation: Relation, rows: np.ndarray, known: list[tuple[Entity, np.ndarray]]) -> ConstraintScore:
        kind = "proximity" if relation.type == "between" else relation.type
        pairs_of = partial(Pairs.of, self.room, view_direction=self.view_direction if kind in VIEW_DEPENDENT else None)
        truths, best = [], []
        for entity, weights in known:
            anchors, prior = self._candidates(weights, rows)
            targets = np.broadcast_to(rows[:, None], anchors.shape)
            if relation.converse and kind in VIEW_DEPENDENT:
                table = self._judged(INVERSE[kind], "object", pairs_of, prior, anchors, targets)
            else:
                table = self._judged(kind, entity.name, pairs_of, prior, targets, anchors)
            order = np.argsort(-table, axis=1, kind="stable")[:, : 3 if kind == "surrounded_by" else 1]
            truths.append(np.take_along_axis(table, order, axis=1).mean(axis=1))
            best.append(np.take_along_axis(anchors, order, axis=1))
        if not truths:
            return ConstraintScore(relation)
        return ConstraintScore(relation, np.prod(truths, axis=0) ** (1 / len(truths)), anchors=np.hstack(best).tolist())

    def _between(self, relation: Relation, rows: np.ndarray, known: list[tuple[Entity, np.ndarray]]) -> ConstraintScore:
        (first, first_prior), (second, second_prior) = (
            self._candidates(known[side][1], rows, SPAN_ANCHORS) for side in (0, -1)
        )
        spans = np.broadcast_arrays(rows[:, None, None], first[:, :, None], second[:, None])
        targets, starts, stops = (each.reshape(len(rows), -1) for each in spans)
        prior = (first_prior[:, :, None] * second_prior[:, None]).reshape(len(rows), -1) * (starts != stops)
        table = self._judged(
            "between", known[0][0].name, partial(Pairs.spanning, self.room), prior, targets, starts, stops
        )
        ends = np.stack([starts, stops], axis=-1)
        return ConstraintScore(
            relation, table.max(axis=1), anchors=ends[np.arange(len(rows)), table.argmax(axis=1)].tolist()
        )

    def _ordering(
        self,
        relation: Relation,
        rows: np.ndarray,
        membership: np.ndarray,
        known: list[tuple[Entity, np.ndarray]],
        view_direction: np.ndarray | None,
    ) -> ConstraintScore:
        if relation.type in ("closest", "farthest"):
            return self._by_distance(relation, rows, membership, known)
        constraint, near = ConstraintScore(relation), np.ones(len(rows))
        if known:
            # "At the end of the table" compares those that are at the table.
            constraint = self._pair(Relation("proximity"), rows, known[:1])
            constraint.claim = relation
            assert constraint.truth is not None
            near = _normalized(constraint.truth, membership, SCORE_FLOOR)
            membership = membership * near / (membership * near).max()
            hosts = np.array(constraint.anchors)[:, 0]
            if relation.type in ("middle", "end"):
                offset = np.abs(self.room.centers[rows] - self.room.centers[hosts])[:, :2]
                along = (offset / self.room.sizes[hosts, :2].clip(0.1))[
                    np.arange(len(rows)), self.room.sizes[hosts, :2].argmax(axis=1)
                ]
                constraint.truth = near * _ranked(along / (0.05 if relation.type == "end" else -0.05), membership)
                return constraint
            view_direction = (
                self.room.view_directions[hosts[membership.argmax()]] if view_direction is None else view_direction
            )
        if view_direction is None:
            members = np.zeros(len(self.room))
            members[rows] = membership**2
            view_direction = self.room.group_view_direction(members)
        values = measure(relation.type, self.room, rows, membership, view_direction)
        constraint.truth = near * _ranked(values, membership, relation.rank)
        return constraint

    def _by_distance(
        self, relation: Relation, rows: np.ndarray, membership: np.ndarray, known: list[tuple[Entity, np.ndarray]]
    ) -> ConstraintScore:
        if not known:
            return ConstraintScore(relation)
        distances, best, is_anchor = [], [], np.zeros(len(rows), bool)
        for _, weights in known:
            anchors, prior = self._candidates(weights, rows)
            # From the nearest of the anchors that fit; one that fits less counts as further off.
            table = Pairs.of(self.room, rows[:, None], anchors).distance + 0.3
            table = table / prior.clip(1e-3) ** (1 if relation.type == "closest" else 3)
            distances.append(table.min(axis=1) - 0.3)
            best.append(anchors[np.arange(len(rows)), table.argmin(axis=1)])
            is_anchor |= prior.max(axis=1) < OTHER_ANCHOR
        values = measure(relation.type, self.room, rows, membership, np.zeros(2), np.mean(distances, axis=0))
        truth = _ranked(values, membership * ~is_anchor, relation.rank) * ~is_anchor
        return ConstraintScore(relation, truth, anchors=np.column_stack(best).tolist())


def area_degree(area: str, room: CanonicalScene, rows: np.ndarray) -> np.ndarray | None:
    """[R] how far each stands among the things of a kind of room (`lexicon.area_of`); None where there are none."""
    marks = np.array([belonging(label, area) for label in room.labels]) ** 2
    if marks.max() < 0.3:
        return None
    near = fading(Pairs.of(room, rows[:, None], np.flatnonzero(marks)).distance, 0.8)
    return np.tanh(near @ marks[marks > 0] / 2)
