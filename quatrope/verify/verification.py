"""The one way through Verify: name scores, candidates, constraint scores, fusion, and the decision."""

from typing import Any, Protocol

import numpy as np
from scipy.special import softmax

from ..answers import Answer, make_answer
from ..language.tree import Entity, Parse
from ..scenes.canonical import CanonicalScene
from .candidates import Evidence, gather, is_plain
from .constraints import ConstraintScorer, RelationScorer
from .decision import decide, fuse
from .denoiser import LabelDenoiser, label_posterior
from .guesses import SETTINGS
from .reranker import ResidualReranker
from .scores import SelectorScores


class Verifier(Protocol):
    """The settings and the learned parts that verifying uses, as a `GVerifierModel` has them."""

    config: Any
    denoiser: LabelDenoiser | None
    reranker: ResidualReranker | None

    def relation_scorer(self, room: CanonicalScene) -> RelationScorer: ...


def constraint_scorer(
    verifier: Verifier, room: CanonicalScene, parse: Parse, anchor_scores: np.ndarray | None = None
) -> ConstraintScorer:
    posterior = label_posterior(verifier.denoiser, room) if verifier.denoiser else None
    return ConstraintScorer(
        room, verifier.relation_scorer(room), verifier.config.num_candidates, parse.view, anchor_scores, posterior
    )


def score_candidates(
    verifier: Verifier, scorer: ConstraintScorer, text: str, target: Entity, probs: np.ndarray
) -> Evidence:
    """What the room says of the candidates. `probs` [N] are a selector's."""
    if verifier.reranker is None or is_plain(target) or scorer.names.guesses.mostly:
        return gather(scorer, target, probs)
    return verifier.reranker.gather(scorer, text, target, probs)


def verify(
    verifier: Verifier,
    room: CanonicalScene,
    text: str,
    parse: Parse,
    scores: SelectorScores,
    anchor_scores: np.ndarray | None = None,
    always: bool = False,
    alpha: float | None = None,
) -> Answer:
    """Re-rank a selector's `scores`, and decide. With `always`, a name or a colour alone may re-rank."""
    probs = scores.probs
    if parse.target is None:
        return make_answer(room.scene, probs, tie_break=scores.order)
    scorer = constraint_scorer(verifier, room, parse, anchor_scores)
    if scores.sure is not None:
        scorer.names.vouch(parse.target.name, scores.sure)
    evidence = score_candidates(verifier, scorer, text, parse.target, probs)
    if (always or evidence.has_relation) and alpha != 0:
        guesses = scorer.names.guesses
        if alpha is None:
            alpha = 1 - SETTINGS.selector_share if guesses.mostly and always else verifier.config.alpha
        logits = fuse(probs, evidence, alpha, guesses.priors**SETTINGS.score_power)
        probs = guesses.calibrated(logits) if guesses.mostly else softmax(logits / verifier.config.score_temperature)
    return decide(scorer, parse.target, evidence, probs, scores)
