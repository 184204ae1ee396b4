"""When nothing fits, and why."""

import numpy as np

from ..language.names import BROADER, NARROWER, SYNONYM, match
from ..language.tree import Entity, Relation
from ..relations import ORDERINGS, VIEW_DEPENDENT
from ..scenes.catalog import STRUCTURE, UNNAMED, is_plural, kind_of, usual_size
from ..scenes.pairs import Pairs
from .candidates import Evidence
from .constraints import placed_in
from .explanation import stated
from .guesses import SETTINGS
from .names import Names

# Below these, a statement is false of a candidate. They were chosen on the tuning rooms.
FALSE_COLOR = 0.22
FALSE_RELATION = 0.05
# Metres. Scans leave smaller things unlabelled so often that their absence proves nothing.
LARGE = 1.2
# An object that only nearly has the name must earn it by fitting the rest.
NEAR_NAME_BARS = {NARROWER: 0.25, BROADER: 0.55}
# Where the labels are guesses, a kind is absent if fewer than this many are expected under other labels.
UNLIKELY = 0.02


def _loose(relation: Relation, target: Entity) -> bool:
    """Whether a relation only compares, or rests on a guess at what it is said of or at its anchors."""
    anchors = relation.anchors
    half_read = relation.type == "between" and len(anchors) == 1 and not anchors[0].plural
    guessed = half_read or relation not in target.relations or any(anchor.name in UNNAMED for anchor in anchors)
    return guessed or relation.type in ORDERINGS or bool(placed_in(relation))


def _fitted(relation: Relation, rows: np.ndarray, names: Names) -> bool:
    """Whether it may be meant as a curtain is "on" a window: the two touch, and one of them is upright and flat."""
    if relation.negated or relation.type not in ("on", "supporting", "inside", "containing"):
        return False
    room, anchors = names.room, np.flatnonzero(names.fits(relation.anchors[0].name) >= BROADER)
    footprint = np.sort(room.own_sizes[:, :2])
    flat = 3 * footprint[:, 0] < np.minimum(1.5 * footprint[:, 1], room.own_sizes[:, 2])
    touching = (Pairs.of(room, rows[:, None], anchors).gap < 0.05) & (rows[:, None] != anchors)
    return bool((touching & (flat[rows, None] | flat[anchors])).any())


def refusal(target: Entity, evidence: Evidence, names: Names) -> str | None:
    """Why nothing fits, or None. What cannot be checked is never a reason."""
    room, best_name = names.room, np.nanmax(evidence.name_fits, initial=0)
    guesses = names.guesses
    if guesses.guessed.any() and target.name not in UNNAMED:
        best_name = np.nanmax(evidence.name_fits[~guesses.guessed], initial=0)
        best_name = max(best_name, SYNONYM * (guesses.presence(target.name) >= SETTINGS.absent))
    best_name = max(best_name, SYNONYM * (target.name in names.vouched))
    if guesses.mostly:
        # A false relation or colour may only show that an anchor was misnamed, or that a box is loose.
        return f"the room has no {target.said}" if best_name < BROADER else None
    if names.unreliable > 0.5 and kind_of(target.name):
        # Among guessed labels, a false relation only shows that its anchor was mislabelled.
        absent = best_name < BROADER and names.mislabelled(target.name).sum() < UNLIKELY
        return f"the room has no {target.said}" if absent else None
    labelled = np.mean([not label for label in room.labels]) < 0.25
    if labelled and best_name < BROADER:
        return f"the room has no {target.said}"
    plausible = (evidence.name_scores > 0.1) | (evidence.name_fits[evidence.rows] >= BROADER)
    # The more a sentence says, the likelier it is that a false part was only misread.
    relations = sum(len(entity.relations) for entity in target.walk())
    if labelled and relations == 1 and not target.relations[0].negated:
        for anchor in target.relations[0].anchors:
            large = max(usual_size(anchor.name) or [0]) >= LARGE and anchor.name not in STRUCTURE
            if large and not any(match(anchor.name, label) for label in room.groups):
                return f"the room has no {anchor.said}"
    for constraint in evidence.constraints if plausible.any() else ():
        claim = constraint.claim
        if isinstance(claim, str):
            bar = FALSE_COLOR
        elif _loose(claim, target) or _fitted(claim, evidence.rows[plausible], names):
            continue
        else:
            bar = FALSE_RELATION / relations**2 if best_name >= SYNONYM else NEAR_NAME_BARS.get(best_name, 0)
            bar /= 3 if claim.type in VIEW_DEPENDENT else 1
        if constraint.truth is not None and constraint.truth[plausible].max() < bar:
            return f"no {target.said} {'are' if is_plural(target.said) else 'is'} {stated(claim)}"
    return None
