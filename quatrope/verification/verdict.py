"""Join a selector's scores with the evidence (the paper's Eq. 4), and give the answer."""

from typing import Any

import numpy as np

from ..answers import Answer, make_answer
from ..parsing.tree import NOT, Entity, Relation
from .candidates import Evidence
from .evidence import Examiner, Finding
from .refusal import refusal
from .scores import SelectorScores
from .wording import stated

# However sure a selector is, its last candidate keeps this share of its first one's weight.
SELECTOR_DOUBT = 0.003


def _overlooked(finding: Finding) -> bool:
    """Whether it turns on a "not" or a "second", which selectors tend to read past."""
    claim = finding.claim
    if isinstance(claim, str):
        return claim.startswith(NOT)
    return finding.truth is not None and (claim.negated or claim.rank > 1)


def fuse(chances: np.ndarray, evidence: Evidence, alpha: float, priors: np.ndarray | float = 1.0) -> np.ndarray:
    """[N] Eq. 4, with both scores as logarithms relative to their best (as its Eq. 9 reads them).

    `priors` [N] are a detector's trust in each box, which the evidence has taken in and a selector does not see.
    """
    if evidence.by_looks:
        alpha **= 0.15  # looks are measured better than a selector guesses them, so it only settles near ties
    elif any(_overlooked(finding) for finding in evidence.findings):
        alpha **= 0.5
    geometric = np.full(len(chances), np.log(evidence.likelihood.min()))
    geometric[evidence.rows] = np.log(evidence.likelihood)
    selected = np.log((chances / chances.max() + SELECTOR_DOUBT) * priors)
    return (1 - alpha) * selected + alpha * (geometric - geometric.max())


def _explained(examiner: Examiner, rows: np.ndarray, findings: list[Finding], row: int) -> list[dict[str, Any]]:
    """The relations of the object at `row`, each followed by those of its anchors."""
    place, objects = np.flatnonzero(rows == row), examiner.layout.scene.objects
    relations = []
    for finding in findings if len(place) else ():
        if isinstance(finding.claim, Relation):
            anchors = [
                each for each in dict.fromkeys(finding.anchors[place[0]] if finding.anchors else ()) if each != row
            ]
            relations.append(
                {
                    "type": finding.claim.type,
                    "text": stated(finding.claim),
                    "subject_id": objects[row].id,
                    "anchor_ids": [objects[anchor].id for anchor in anchors],
                    "score": None if finding.truth is None else float(finding.truth[place[0]]),
                }
            )
            examined = [examiner.examined[id(each)] for each in finding.claim.anchors if id(each) in examiner.examined]
            for inner, anchor in zip(examined, anchors, strict=False):
                relations += _explained(examiner, *inner, anchor)
    return relations


def decide(
    examiner: Examiner, target: Entity, evidence: Evidence, chances: np.ndarray, scores: SelectorScores
) -> Answer:
    """The answer, from the final `chances` [N]. The selector's own `scores` settle ties."""
    best = int(np.lexsort((-scores.probs, -chances))[0])
    order = np.where(np.arange(len(chances)) == best, np.inf, scores.order)
    chosen, reason = [best], refusal(target, evidence, examiner.names)
    if target.plural:
        fitting = (evidence.named > 0.35) & (
            evidence.support > 0.5 * evidence.support[evidence.named > 0.35].max(initial=0)
        )
        chosen += [row for row in sorted(evidence.rows[fitting], key=lambda row: -chances[row]) if row != best]
    return make_answer(
        examiner.layout.scene,
        chances,
        [] if reason else chosen,
        _explained(examiner, evidence.rows, evidence.findings, best),
        reason,
        order,
    )
