"""Join a selector's scores with the evidence (the paper's Eq. 4), and give the answer."""

import numpy as np

from ..answers import Answer, make_answer
from ..language.tree import NOT, Entity
from .candidates import Evidence
from .constraints import ConstraintScore, ConstraintScorer
from .explanation import explain_relations
from .refusal import refusal
from .scores import SelectorScores

# However sure a selector is, its last candidate keeps this share of its first one's weight.
SELECTOR_FLOOR = 0.003


def _overlooked(constraint: ConstraintScore) -> bool:
    """Whether it turns on a "not" or a "second", which selectors tend to read past."""
    claim = constraint.claim
    if isinstance(claim, str):
        return claim.startswith(NOT)
    return constraint.truth is not None and (claim.negated or claim.rank > 1)


def fuse(probs: np.ndarray, evidence: Evidence, alpha: float, priors: np.ndarray | float = 1.0) -> np.ndarray:
    """[N] Eq. 4, with both scores as logarithms relative to their best (as its Eq. 9 reads them).

    `priors` [N] are a detector's trust in each box, which the evidence has taken in and a selector does not see.
    """
    if evidence.by_looks:
        alpha **= 0.15  # looks are measured better than a selector guesses them, so it only settles near ties
    elif any(_overlooked(constraint) for constraint in evidence.constraints):
        alpha **= 0.5
    geometric = np.full(len(probs), np.log(evidence.likelihood.min()))
    geometric[evidence.rows] = np.log(evidence.likelihood)
    selected = np.log((probs / probs.max() + SELECTOR_FLOOR) * priors)
    return (1 - alpha) * selected + alpha * (geometric - geometric.max())


def decide(
    scorer: ConstraintScorer, target: Entity, evidence: Evidence, probs: np.ndarray, scores: SelectorScores
) -> Answer:
    """The answer, from the final `probs` [N]. The selector's own `scores` settle ties."""
    best = int(np.lexsort((-scores.probs, -probs))[0])
    order = np.where(np.arange(len(probs)) == best, np.inf, scores.order)
    chosen, reason = [best], refusal(target, evidence, scorer.names)
    if target.plural:
        fitting = (evidence.name_scores > 0.35) & (
            evidence.support > 0.5 * evidence.support[evidence.name_scores > 0.35].max(initial=0)
        )
        chosen += [row for row in sorted(evidence.rows[fitting], key=lambda row: -probs[row]) if row != best]
    return make_answer(
        scorer.room.scene,
        probs,
        [] if reason else chosen,
        explain_relations(scorer, evidence.rows, evidence.constraints, best),
        reason,
        order,
    )
