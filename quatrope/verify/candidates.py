"""Choose the candidates for a sentence's target, and gather the evidence on them."""

from dataclasses import dataclass

import numpy as np

from ..language.tree import NOT, Entity, Relation
from ..scenes.catalog import UNNAMED
from ..scenes.colors import COLOR_WORDS
from .constraints import ConstraintScore, ConstraintScorer, rows_above, top_rows
from .guesses import SETTINGS

NAME_FLOOR = 0.01
# The weight of an object that has the size of the target's kind, but another label.
MISLABELLED = 0.04
# Below this weight, an object is no candidate unless a selector makes it one.
FAINT = 0.002
# The orderings that a box settles by itself.
OWN_ORDERINGS = ("largest", "smallest", "tallest", "shortest", "longest", "highest", "lowest")


@dataclass
class Evidence:
    """All that the geometry says of the candidates `rows` [R]. `likelihood` [R] is the paper's geometric score.

    `membership` [R] says how far each is of the target's kind, and `reranked` [R] is a reranker's likelihood.
    `by_looks` marks a target that has no name, and is told by its colour or by its size alone.
    `guessed` marks a room whose names are a model's.
    """

    rows: np.ndarray
    name_scores: np.ndarray
    membership: np.ndarray
    name_fits: np.ndarray
    constraints: list[ConstraintScore]
    by_looks: bool = False
    guessed: bool = False
    reranked: np.ndarray | None = None

    @property
    def has_relation(self) -> bool:
        """Whether any relation could be checked."""
        return any(
            isinstance(constraint.claim, Relation) and constraint.truth is not None for constraint in self.constraints
        )

    @property
    def support(self) -> np.ndarray:
        return np.prod(
            [
                np.ones(len(self.rows)),
                *(constraint.weight * np.ones(len(self.rows)) for constraint in self.constraints),
            ],
            axis=0,
        )

    @property
    def likelihood(self) -> np.ndarray:
        if self.guessed:
            return (self.name_scores + SETTINGS.doubt) * self.support**SETTINGS.support_power
        return (self.name_scores + NAME_FLOOR) * self.support if self.reranked is None else self.reranked


def is_plain(target: Entity) -> bool:
    """Whether all that is said can be measured, with no name to match: "the red thing", "the tallest object"."""
    colors = all(word.removeprefix(NOT) in COLOR_WORDS for word in target.attributes)
    sizes = all(relation.type in OWN_ORDERINGS and not relation.anchors for relation in target.relations)
    return target.name in UNNAMED and colors and sizes and bool(target.attributes or target.relations)


def gather(scorer: ConstraintScorer, target: Entity, probs: np.ndarray, rivals: np.ndarray | None = None) -> Evidence:
    """Check the selector's first candidates, and every object that bears the target's name.

    With `rivals` [N], from 0 to 1, the likeliest by those weights or by a loose fit to the name are checked too.
    """
    name_fits = scorer.names.fits(target.name)
    name_scores = scorer.names.name_scores(target.name, target.plural)
    sized = scorer.names.size_fits(target.name)
    selected, guesses = probs / probs.max(), scorer.names.guesses
    colored = any(word in COLOR_WORDS for word in target.attributes) and not np.isnan(scorer.room.colors).all()
    plain = is_plain(target)
    by_looks = plain or (target.name in UNNAMED and colored)
    if name_scores is None:
        name_scores = np.where(np.isnan(name_fits), 1.0, 0.3) * (0.05 + 0.95 * sized)
        name_scores = name_scores * guesses.priors
        membership = name_scores * selected**0.3
    elif guesses.mostly:
        membership = name_scores**SETTINGS.group_power
    else:
        name_scores = np.maximum(
            name_scores, np.where(np.isnan(name_fits), 2, 1) * MISLABELLED * sized * guesses.priors
        )
        membership = name_scores if target.name not in UNNAMED or plain else name_scores * selected**0.3
    rows = np.union1d(top_rows(probs, scorer.num_candidates), rows_above(membership, 0.05 * membership.max()))
    if rivals is not None:
        plausibility = np.maximum(name_scores, rivals)
        rows = np.union1d(rows, top_rows(plausibility * (plausibility > FAINT), 2 * scorer.num_candidates))
    membership = (membership + 1e-6) / (membership.max() + 1e-6)
    scorer.look(membership * (membership > 0.3))
    constraints = scorer.score_constraints(target, rows, membership[rows], top=True)
    return Evidence(rows, name_scores[rows], membership[rows], name_fits, constraints, by_looks, guesses.mostly)
