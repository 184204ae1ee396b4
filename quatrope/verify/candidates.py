"""Choose the candidates for a sentence's target, and gather the evidence on them."""

from dataclasses import dataclass

import numpy as np

from ..language.tree import Entity, Relation
from ..scenes.catalog import UNNAMED
from .constraints import ConstraintScorer
from .evidence import ConstraintScore, rows_above, top_rows
from .salience import score_salience
from .weights import ScoringWeights

# Below this weight, an object is no rival for a reranker.
FAINT = 0.002
TINY = 1e-6


@dataclass
class Evidence:
    """All that the room says of the candidates `rows` [R].

    Attributes:
        name_scores: [R] the name factor. `name_fits` [N] are the labels' plain fits.
        membership: [R] how far each is of the target's kind.
        reranked: [R] a residual reranker's likelihood, in place of the product of the factors.
    """

    rows: np.ndarray
    name_scores: np.ndarray
    membership: np.ndarray
    name_fits: np.ndarray
    constraints: list[ConstraintScore]
    weights: ScoringWeights
    reranked: np.ndarray | None = None

    @property
    def has_relation(self) -> bool:
        """Whether any relation could be checked."""
        return any(isinstance(each.claim, Relation) and each.truth is not None for each in self.constraints)

    def product(self, constraints: list[ConstraintScore]) -> np.ndarray:
        return np.prod(np.broadcast_arrays(np.ones(len(self.rows)), *(each.weight for each in constraints)), axis=0)

    @property
    def support(self) -> np.ndarray:
        """[R] the constraints' factor."""
        return self.product(self.constraints)

    @property
    def likelihood(self) -> np.ndarray:
        """[R] the paper's geometric score."""
        if self.reranked is not None:
            return self.reranked
        return (self.name_scores + self.weights.name_floor) * self.support**self.weights.constraint_power


def gather(
    scorer: ConstraintScorer, target: Entity, probs: np.ndarray, count: int, rivals: np.ndarray | None = None
) -> Evidence:
    """Check the selector's first `count` candidates, and every object that bears the target's name.

    Args:
        probs: [N] the selector's.
        rivals: [N] from 0 to 1. The likeliest by these, or by a loose fit to the name, are checked too.
    """
    names, weights = scorer.names, scorer.weights
    name_fits, name_scores = names.fits(target.said), names.name_scores(target.said, target.plural)
    sized, unlabelled = names.size_fits(target.name) * names.guesses.priors, np.isnan(name_fits)
    favoured = (probs / probs.max()) ** weights.selector_membership
    if name_scores is None:
        floor = weights.size_floor * names.guesses.priors
        name_scores = np.where(unlabelled, 1.0, weights.other_label) * (floor + (1 - weights.size_floor) * sized)
        membership = name_scores * favoured
    else:
        name_scores = np.maximum(name_scores, (1 + unlabelled) * weights.mislabelled * sized)
        is_related = target.name in UNNAMED and any(relation.anchors for relation in target.relations)
        membership = name_scores * (favoured if is_related else 1)
    # Scores that say nothing have no first candidates, and every object of a building would be too many.
    picked = top_rows(probs if np.ptp(probs) else name_scores + TINY, count)
    rows = np.union1d(picked, rows_above(membership, weights.least_membership * membership.max()))
    if rivals is not None:
        plausibility = np.maximum(name_scores, rivals)
        rows = np.union1d(rows, top_rows(plausibility * (plausibility > FAINT), 2 * count))
    membership = (membership + TINY) / (membership.max() + TINY)
    scorer.look(membership * (membership > weights.sure_membership))
    constraints = scorer.score_constraints(target, rows, membership[rows], top=True)
    if target.name in UNNAMED and not target.plural:
        constraints += score_salience(scorer, target, rows, constraints)
    return Evidence(rows, name_scores[rows], membership[rows], name_fits, constraints, weights)
