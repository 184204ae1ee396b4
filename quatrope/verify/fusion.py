"""Join a selector's scores with the evidence, as in the paper's Eq. 4."""

import numpy as np
from scipy.special import softmax

from ..language.names import NARROWER, is_description
from ..language.tree import NOT, PREVIOUS, SPEAKER, Entity, Parse, Relation
from ..relations import RELATIONS, ROSE_RELATIONS
from ..scenes.catalog import STRUCTURE, UNNAMED, is_known
from ..scenes.colors import COLOR_WORDS
from .candidates import Evidence
from .names import Names

MOST_MISS = 0.9  # so that the candidates keep their order

# The orderings that a box settles by itself.
OWN_ORDERINGS = (
    "largest",
    "smallest",
    "tallest",
    "shortest",
    "longest",
    "least_tall",
    "least_long",
    "highest",
    "lowest",
)


def is_plain(target: Entity) -> bool:
    """Whether all that is said can be measured, with no name to match: "the red thing", "the tallest object"."""
    colors = all(word.removeprefix(NOT) in COLOR_WORDS for word in target.attributes)
    sizes = all(relation.type in OWN_ORDERINGS and not relation.anchors for relation in target.relations)
    return target.name in UNNAMED and colors and sizes and bool(target.attributes or target.relations)


def is_familiar(parse: Parse, target: Entity, has_viewpoint: bool) -> bool:
    """Whether a sentence is of the kind that the selector and the reranker learn from: one thing, described."""

    def is_learned(relation: Relation) -> bool:
        if any(anchor.name == SPEAKER for anchor in relation.anchors):
            return not has_viewpoint and relation.type in ("left_of", "right_of", "closest", "farthest")
        is_known_type = relation.type in ROSE_RELATIONS or RELATIONS[relation.type].kind in ("ordering", "place")
        return (is_known_type or relation.type == "other") and not relation.is_measured

    entities = list(target.walk())
    is_one = target is parse.target and not (
        parse.destination or parse.other_targets or parse.other_views or target.count
    )
    is_named = not any(each.name == PREVIOUS or is_description(each.name) for each in entities)
    return is_one and is_named and all(is_learned(relation) for each in entities for relation in each.relations)


def fuse(probs: np.ndarray, evidence: Evidence, selector_share: float, floor: float, priors: np.ndarray) -> np.ndarray:
    """[N] Eq. 4, with both scores as logarithms relative to their best (as its Eq. 9 reads them).

    `floor` is the selector's. `priors` [N] are a detector's trust in each box, which only the evidence has taken in.
    """
    weights, likelihood = evidence.weights, np.log(evidence.likelihood)
    # What was not checked is not of the kind, and so stays behind even where all that were checked fit alike.
    geometric = np.full(len(probs), min(likelihood.min(), likelihood.max() + np.log(weights.least_membership)))
    geometric[evidence.rows] = likelihood
    selected = np.log((probs / probs.max() + floor) * priors**weights.score_power)
    return selector_share * selected + (1 - selector_share) * (geometric - geometric.max())


def swing(selector_share: float, floor: float) -> float:
    """The greatest lead in `fuse` that a selector can overturn."""
    return selector_share * float(np.log1p(1 / floor))


def presence(target: Entity, evidence: Evidence, names: Names, best: int) -> float:
    """The probability that what is meant is among the candidates, and not under a wrong label.

    A wrong label seldom shows in its box. It shows in a sentence that fits even the `best` row badly, that compares
    where there are no rivals, or that names an anchor which is not there.
    """
    weights, place = evidence.weights, np.flatnonzero(evidence.rows == best)
    relations = [each for each in evidence.constraints if isinstance(each.claim, Relation)]
    pairs = [each for each in relations if each.truth is not None and RELATIONS[each.claim.type].kind == "pair"]  # type: ignore[union-attr]
    truth = min((float(each.truth[place].max(initial=0)) for each in pairs), default=1)  # type: ignore[index]
    compares = any(RELATIONS[each.type].kind == "ordering" for each in target.relations)
    anchors = [each for each in list(target.walk())[1:] if is_known(each.name) and each.name not in STRUCTURE]
    has_rivals = (evidence.membership > weights.sure_membership).sum() > 1
    misses = (
        weights.unreliable_miss * names.unreliable,
        weights.false_miss * (1 - truth) ** 2,
        weights.lone_miss * (compares and not has_rivals),
        weights.anchor_miss * any(not names.has(each.said) for each in anchors),
        weights.name_miss
        * (target.name not in UNNAMED and not names.guesses.mostly and evidence.name_fits[best] < NARROWER),
        weights.twin_miss * (has_rivals and bool(target.relations)),
    )
    return float(np.prod(1 - np.minimum(misses, MOST_MISS)))


def probabilities(logits: np.ndarray, nothing_fits: float, good_boxes: np.ndarray) -> np.ndarray:
    """[N] summing to 1. The probability that no candidate is meant is spread over them all.

    Args:
        nothing_fits: that probability, by the refusal.
        good_boxes: [N] the probability that each is a good box of an object.
    """
    probs = softmax(logits)
    found = (1 - nothing_fits) * (probs @ good_boxes)
    return found * probs + (1 - found) / len(probs)
