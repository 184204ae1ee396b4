"""The candidate "nothing fits": how far it leads the others, and why."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..language.names import BROADER, NARROWER, SAME_HEAD, SYNONYM, is_description, is_part
from ..language.tree import SPEAKER, Entity, Relation
from ..relations import RELATIONS
from ..scenes.catalog import STRUCTURE, UNNAMED, area_of, is_plural, is_plural_only, kind_of, usual_size
from ..scenes.colors import COLOR_WORDS, NEUTRAL
from ..scenes.pairs import Pairs
from .candidates import Evidence
from .explanation import stated
from .names import Names
from .regions import is_room

# A scene is labelled, and so shows what it lacks, if under this share of its objects have no label.
UNLABELLED_SHARE = 0.25
PLAUSIBLE = 0.1  # the least name score of a candidate that could bear a constraint out
TOUCHING = 0.05  # metres
# How much more a name's fit counts than a constraint's, as fits lie closer together than truths.
NAME_STEEPNESS = 4
MOST_LEAD = 3.0  # a logit, so that the candidates keep their order


class Refusal(NamedTuple):
    """Nothing fits where `logit` is above 0."""

    logit: float
    reason: str


def _is_loose(relation: Relation, names: Names) -> bool:
    """Whether a relation only compares, or rests on a guess at its anchors."""
    anchors, known = relation.anchors, RELATIONS[relation.type]
    half_read = relation.type == "between" and len(anchors) == 1 and not anchors[0].plural
    vague = any(anchor.name in (SPEAKER, *UNNAMED) or is_room(anchor) for anchor in anchors)
    vague |= not all(names.has(anchor.said) for anchor in anchors)
    # The frame that a picture is in is its own, and not the room's door frame.
    vague |= any(is_part(each.name) and names.best_fit(each.said) < SYNONYM for each in anchors)
    return half_read or vague or known.kind == "ordering" or relation.rank > 1


def _is_fitted(relation: Relation, rows: np.ndarray, names: Names) -> bool:
    """Whether it may be meant as a curtain is "on" a window: the two touch, and one of them is upright and flat."""
    if relation.negated or relation.type not in ("on", "supporting", "inside", "containing"):
        return False
    room, anchors = names.room, np.flatnonzero(names.fits(relation.anchors[0].said) >= BROADER)
    footprint = np.sort(room.own_sizes[:, :2])
    flat = (2 * footprint[:, 0] < footprint[:, 1]) & (3 * footprint[:, 0] < room.own_sizes[:, 2])
    touching = (Pairs.of(room, rows[:, None], anchors).gap < TOUCHING) & (rows[:, None] != anchors)
    return bool((touching & (flat[rows, None] | flat[anchors])).any())


def _bears_out(target: Entity, broader: np.ndarray, names: Names) -> bool:
    """Whether the objects [N] with a wider label may be what was said: one has its size, and "the left" has a rival."""
    compares = any(RELATIONS[each.type].kind == "ordering" for each in target.relations)
    return broader.sum() > compares and names.size_fits(target.name)[broader].max() >= names.weights.broader_size_bar


def _best_name(target: Entity, evidence: Evidence, names: Names) -> float:
    guesses, weights = names.guesses, evidence.weights
    best = np.nanmax(evidence.name_fits if target.name in UNNAMED else evidence.name_fits[~guesses.guessed], initial=0)
    if best == BROADER and not _bears_out(target, evidence.name_fits == BROADER, names):
        best = SAME_HEAD
    is_guessed = guesses.guessed.any() and guesses.presence(target.name, weights) >= weights.presence_bar
    is_expected = names.unreliable > 1 / 2 and names.mislabelled(target.name).sum() >= weights.denoised_bar
    return max(best, SYNONYM * (is_guessed or is_expected or target.said in names.vouched))


def _lacking(entity: Entity) -> str:
    return f'no object fits "{entity.said}"' if is_description(entity.name) else f"the room has no {entity.said}"


def _shortfalls(target: Entity, evidence: Evidence, names: Names) -> Iterator[tuple[float, float, str]]:
    """For each factor that can be false: its best value among the candidates, its bar, and what it then shows."""
    weights, best_name = evidence.weights, _best_name(target, evidence, names)
    named = [bool(label) or guessed for label, guessed in zip(names.room.labels, names.guesses.guessed, strict=True)]
    doubted = names.unreliable > 1 / 2 and kind_of(target.name) is not None
    is_labelled = np.mean(named) > 1 - UNLABELLED_SHARE
    if is_labelled or doubted:
        yield best_name**NAME_STEEPNESS, weights.name_bar**NAME_STEEPNESS, _lacking(target)
    if doubted:  # among wrong labels, a false relation only shows that its anchor was mislabelled
        return
    # The more a sentence says, the likelier it is that a false part was only misread.
    count = sum(len(entity.relations) for entity in target.walk())
    for anchor in target.relations[0].anchors if is_labelled and count == 1 and not target.relations[0].negated else ():
        is_large = max(usual_size(anchor.name) or [0]) >= weights.large_anchor and anchor.name not in STRUCTURE
        if is_large and not names.best_fit(anchor.said) and not area_of(anchor.name):
            yield 0, 1, f"the room has no {anchor.said}"

    plausible = (evidence.name_scores > PLAUSIBLE) | (evidence.name_fits[evidence.rows] >= BROADER)
    for constraint in evidence.constraints if plausible.any() else ():
        claim = constraint.claim
        if constraint.truth is None or constraint.assumed:
            continue
        if isinstance(claim, str):
            is_neutral = all(COLOR_WORDS.get(word) in NEUTRAL for word in claim.split(" and "))
            bar = weights.color_bar * (weights.neutral_share if is_neutral else 1) / max(count, 1) ** 2
        elif constraint.literal:
            bar = weights.literal_bar
        elif _is_loose(claim, names) or _is_fitted(claim, evidence.rows[plausible], names):
            continue
        else:
            bars = (weights.broader_name_bar, weights.narrower_name_bar, weights.relation_bar / count**2)
            bar = np.interp(best_name, (BROADER, NARROWER, SYNONYM), bars) * (best_name >= weights.name_bar)
            bar *= weights.view_share if RELATIONS[claim.type].view_dependent else 1
        subject = "nothing" if target.name in UNNAMED else f"no {target.said}"
        verb = "are" if is_plural(target.said) or is_plural_only(target.said) else "is"
        yield constraint.truth[plausible].max(), bar, f"{subject} {verb} {stated(claim)}"


def refusal(target: Entity, evidence: Evidence, names: Names) -> Refusal:
    """The strongest case that nothing fits; of those that hold, the first. What cannot be checked is never one."""
    cases = [Refusal(-np.inf, "")]
    for best, bar, reason in _shortfalls(target, evidence, names):
        if bar > 0:
            logit = evidence.weights.refusal_sharpness * np.log(bar / max(best, np.finfo(float).tiny))
            cases.append(Refusal(min(float(logit), MOST_LEAD), reason))
    return next((case for case in cases if case.logit > 0), max(cases))
