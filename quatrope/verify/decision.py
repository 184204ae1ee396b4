"""From the scores to what is meant: one object, several, or one of some that fit as well."""

from dataclasses import dataclass, field

import numpy as np

from ..language.names import EXACT, NARROWER
from ..language.tree import Entity
from ..scenes.canonical import CanonicalScene
from .candidates import Evidence


@dataclass
class Decision:
    """`chosen` and `alternatives` are rows, the best first. Where nothing fits, `reason` says why.

    `contenders` are the rows that the pipeline's selector could put first, where it has not been asked yet.
    """

    probs: np.ndarray
    best: int
    evidence: Evidence
    chosen: list[int] = field(default_factory=list)
    alternatives: list[int] = field(default_factory=list)
    reason: str | None = None
    contenders: np.ndarray | None = None


def members(evidence: Evidence, room: CanonicalScene, target: Entity) -> np.ndarray:
    """[R] which candidates a plural takes in.

    "The chairs" are the office chairs too. "The tables" are the desks only where nothing is called a table.
    """
    weights, fits = evidence.weights, np.nan_to_num(evidence.name_fits[evidence.rows])
    is_kind = (fits >= NARROWER) & (evidence.name_scores > weights.plural_name * NARROWER**weights.name_sharpness / 2)
    if (fits == EXACT).any():
        is_kind &= np.char.endswith(np.array(room.labels)[evidence.rows], target.name)
    named = (evidence.name_scores > weights.plural_name) | is_kind
    return named & (evidence.support > weights.plural_support * evidence.support[named].max(initial=0))


def _as_fitting(evidence: Evidence, room: CanonicalScene, best: int) -> np.ndarray:
    """[R] which candidates the sentence fits as well as the one at the row `best`, whatever a selector thinks."""
    certain = evidence.product([each for each in evidence.constraints if not each.assumed])
    fit = (evidence.name_scores + evidence.weights.name_floor) * certain
    own = fit[evidence.rows == best].max(initial=0) or np.inf
    return (fit >= evidence.weights.ambiguity * own) & ~room.same_box(np.array(best), evidence.rows)


def decide(
    room: CanonicalScene, target: Entity, evidence: Evidence, probs: np.ndarray, tie_break: np.ndarray
) -> Decision:
    """What the final `probs` [N] choose. The selector's own, `tie_break`, settle ties."""
    best = int(np.lexsort((-tie_break, -probs))[0])
    fitting = members(evidence, room, target) if target.plural else _as_fitting(evidence, room, best)
    others = [int(row) for row in sorted(evidence.rows[fitting], key=lambda row: -probs[row]) if row != best]
    if not target.plural:
        return Decision(probs, best, evidence, [best], others)
    if target.count is None or len(others) < target.count:
        return Decision(probs, best, evidence, [best, *others])
    chosen = [best, *others[: target.count - 1]]
    tied = set(evidence.rows[_as_fitting(evidence, room, chosen[-1])].tolist())
    return Decision(probs, best, evidence, chosen, [row for row in others if row in tied and row not in chosen])
