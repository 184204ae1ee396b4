"""How well each candidate fits each thing that is said of it. The kinds of constraint have a module each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..language.tree import PREVIOUS, SPEAKER, Entity, Relation
from ..relations import RELATIONS, place_degree
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import PRONOUNS, STRUCTURE
from . import attributes, regions, spatial, speaker
from .evidence import ConstraintScore, Context, RelationScorer, rows_above
from .names import LabelPosterior, Names
from .pose import stated_pose
from .weights import ScoringWeights

# A thing on or in another is seen as that one is: "the left pillow on the bed".
HOSTED = ("on", "above", "under", "inside")
GROUPS = ("pile", "stack", "row", "line", "group", "set", "pair", "cluster", "bunch", "rest")


def _order(relation: Relation) -> tuple[bool, bool]:
    """Orderings compare what the other constraints leave, and the sides come last."""
    known = RELATIONS[relation.type]
    is_ordering = known.kind == "ordering" or relation.rank > 1
    return is_ordering, is_ordering and known.view_dependent


class ConstraintScorer(Context):
    """Checks the entities of one sentence against one room.

    Args:
        views: what the sentence says of where the speaker stands.
        anchor_scores: [N] from 0 to 1, a selector's belief in each object as an anchor.
        anchor_priors: the same from our own selector, which only weighs the objects that an anchor's name fits.
        previous: the rows of the last answer.
    """

    def __init__(
        self,
        room: CanonicalScene,
        relation_scorer: RelationScorer,
        weights: ScoringWeights,
        views: Sequence[Relation] = (),
        anchor_scores: np.ndarray | None = None,
        posterior: LabelPosterior | None = None,
        previous: Sequence[int] = (),
        anchor_priors: np.ndarray | None = None,
    ) -> None:
        super().__init__(room, relation_scorer, weights, Names(room, weights, posterior))
        self.views, self.anchor_scores, self.anchor_priors = views, anchor_scores, anchor_priors
        self.previous = np.isin(np.arange(len(room)), previous).astype(float)
        # By an anchor's `id`: the rows that were checked for it, and what was found.
        self.scored: dict[int, tuple[np.ndarray, list[ConstraintScore]]] = {}
        self._resolved: dict[int, np.ndarray | None] = {}

    def look(self, subject: np.ndarray) -> None:
        """Place the speaker by the stated views, for the objects `subject` [N]. A given viewpoint comes before them."""
        stated = [(view, self.resolve(view.anchors[0])) for view in self.views if view.anchors]
        known = [(view, anchor) for view, anchor in stated if anchor is not None]
        if known and self.room.viewer_position is None:
            self.view_direction, self.pose = stated_pose(self.room, known, subject, self.weights)

    def resolve(self, entity: Entity, top: bool = False) -> np.ndarray | None:
        """[N] how well each object fits an anchor's whole phrase, the best being 1; None if there is none.

        A selector's scores count for an anchor at the `top`, which is the target's own.
        """
        if entity.name == SPEAKER or (entity.name in (PREVIOUS, *PRONOUNS) and not entity.relations):
            return self.previous if entity.name != SPEAKER and self.previous.any() else None
        if id(entity) not in self._resolved:
            weights = self.names.name_scores(entity.said, entity.plural)
            if top and (scores := self.anchor_scores) is not None:
                weights = scores if weights is None else scores * (weights + self.weights.anchor_name_floor)
            elif top and self.anchor_priors is not None and weights is not None and not entity.plural:
                weights = weights * (self.anchor_priors + self.weights.anchor_floor) ** self.weights.anchor_power
            if weights is not None:
                rows = rows_above(weights, self.weights.least_anchor / 2 * weights.max())
                constraints = self.score_constraints(entity, rows, weights[rows] / weights.max())
                fit = np.prod(np.broadcast_arrays(weights[rows], *(each.weight for each in constraints)), axis=0)
                self.scored[id(entity)], weights = (rows, constraints), np.zeros(len(weights))
                weights[rows] = fit / fit.max()
            self._resolved[id(entity)] = weights
        return self._resolved[id(entity)]

    def score_constraints(
        self, entity: Entity, rows: np.ndarray, membership: np.ndarray, top: bool = False
    ) -> list[ConstraintScore]:
        """Check all that is said of `entity` for `rows`; `membership` [R] says how far each is of its kind.

        Attributes and pair relations narrow the group first. Orderings then compare what is left of it.
        """
        constraints = attributes.score_attributes(self, entity, rows, membership)
        for constraint in constraints:
            membership = membership * constraint.weight
        view_direction = self.view_direction
        for relation in sorted(self._with_surroundings(entity.relations), key=_order):
            membership = membership / membership.max()
            anchors = [self.resolve(anchor, top) for anchor in relation.anchors]
            check = spatial.Check(self, entity, relation, rows, membership, anchors, view_direction)
            constraint = self._weighted(check, self._truth(check))
            if view_direction is None and relation.type in HOSTED and constraint.anchors and not relation.negated:
                host = constraint.anchors[int((membership * constraint.weight).argmax())][0]
                view_direction = None if self.room.labels[host] == "floor" else self.room.view_directions[host]
            membership = membership * constraint.weight
            constraints.append(constraint)
        return constraints

    def _with_surroundings(self, relations: list[Relation]) -> list[Relation]:
        """The relations, and what they say of a thing through an anchor that is only its surroundings.

        "The floor by the door" and "the row under the window" have no box, so what is in them is by the door, or under
        the window. The top of a pile is its highest.
        """
        found = []
        for relation in relations:
            anchor = relation.anchors[0] if len(relation.anchors) == 1 and not relation.negated else None
            if anchor is None or anchor.name in (SPEAKER, PREVIOUS, *PRONOUNS) or regions.is_room(anchor):
                found.append(relation)
                continue
            is_missing = self.names.name_scores(anchor.said, anchor.plural) is None
            among = "highest" if relation.type == "on" else RELATIONS[relation.type].without_anchor
            is_group = anchor.name in GROUPS and among and not self.names.has(anchor.said)
            found.append(replace(relation, type=among, anchors=[]) if among and is_group else relation)
            if anchor.name in STRUCTURE or ((is_missing or anchor.name in GROUPS) and not relation.converse):
                held = ("containing", "supporting")
                own = [replace(each, type="proximity") if each.type in held else each for each in anchor.relations]
                found += [each for each in own if each.anchors or RELATIONS[each.type].kind == "place" or is_missing]
        return found

    def _truth(self, check: spatial.Check) -> ConstraintScore:
        relation, kind = check.relation, RELATIONS[check.relation.type].kind
        if any(anchor.name == SPEAKER for anchor in relation.anchors):
            return speaker.score_relation(check)
        if kind == "place":
            return ConstraintScore(relation, place_degree(relation.type, self.room)[check.rows])
        if kind == "choice":
            left_out = self.previous if relation.type == "other" else check.anchors[0]
            if relation.type == "looking_at" or left_out is None or not left_out.any():
                return ConstraintScore(relation)
            several = any(anchor.plural for anchor in relation.anchors)
            bar = self.weights.plural_name if several else self.weights.ambiguity
            return ConstraintScore(relation, 1.0 * (left_out[check.rows] < bar), literal=True)
        return regions.score_relation(check) or spatial.score_relation(check)

    def _weighted(self, check: spatial.Check, constraint: ConstraintScore) -> ConstraintScore:
        """Normalise the truth by the best in the class, apply a floor, and then any negation."""
        relation, weights = check.relation, self.weights
        if relation.anchors and not check.known and relation.converse:
            # "With a green lid": a part is not an object of its own, but it tints the whole.
            power = weights.denied_part_color_power if relation.negated else weights.part_color_power
            for part in attributes.score_colors(self, relation.anchors[0], check.rows, check.membership):
                constraint.weight = np.power(part.weight, power)
        if constraint.truth is not None:
            known = RELATIONS[relation.type]
            floor = weights.view_floor if known.view_dependent else weights.relation_floor
            floor = weights.literal_floor if constraint.literal else floor
            floor /= check.strictness if known.kind == "ordering" else 1
            constraint.weight = self.normalized(constraint.truth, check.membership, floor)
            if relation.negated:
                constraint.truth, constraint.weight = 1 - constraint.truth, 1 + 2 * floor - constraint.weight
        return constraint
