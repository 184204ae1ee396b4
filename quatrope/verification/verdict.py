"""Join a selector's scores with the evidence (the paper's Eq. 4), and decide what, if anything, fits."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..answers import Answer, make_answer, softmax
from ..errors import InputError
from ..lexicon import BROADER, NARROWER, SYNONYM, UNNAMED, match, usual_size
from ..parsing.tree import Entity, Parse, Relation
from ..relations import ORDERINGS, VIEW_DEPENDENT
from ..scenes.layout import STRUCTURE, Layout
from .evidence import MAX_GROUP, Examiner, Finding, Judge, top_rows

# However sure a selector is, its last candidate keeps this share of its first one's weight.
SELECTOR_DOUBT = 0.003
NAME_DOUBT = 0.01
# The weight of an object that has the size of the target's kind, but another label.
MISLABELLED = 0.04
# Below these, a statement is false of a candidate. They were chosen on the tuning rooms.
FALSE_COLOR = 0.22
FALSE_RELATION = 0.05
# Metres. Scans leave smaller things unlabelled so often that their absence proves nothing.
LARGE = 1.2
# An object that only nearly has the name must earn it by fitting the rest.
NEAR_NAME_BARS = {NARROWER: 0.25, BROADER: 0.55}


def to_probabilities(scores: Any, count: int, name: str = "scores") -> np.ndarray:
    """One score an object: numbers that all lie in 0 to 1 are probabilities, and any others are logits."""
    try:
        values = np.array(scores.tolist() if hasattr(scores, "tolist") else scores, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, one for each object") from None
    if values.shape != (count,):
        raise InputError(
            f"{name} must hold one number for each of the {count} objects, but has the shape {values.shape}"
        )
    if np.isnan(values).any() or not np.isfinite(values.max()):
        raise InputError(f"{name} must not be NaN or infinite (-inf may mask some objects)")
    if values.min() >= 0 and values.max() <= 1 and values.any():
        return values / values.sum()
    return softmax(values)


@dataclass
class Evidence:
    """All that the geometry says of the candidates `rows` [R]. `likelihood` [R] is the paper's geometric score."""

    rows: np.ndarray
    named: np.ndarray
    name_fits: np.ndarray
    findings: list[Finding] = field(default_factory=list)

    @property
    def has_relation(self) -> bool:
        """Whether any relation could be checked."""
        return any(isinstance(finding.claim, Relation) and finding.truth is not None for finding in self.findings)

    @property
    def support(self) -> np.ndarray:
        return np.prod(
            [np.ones(len(self.rows)), *(finding.weight * np.ones(len(self.rows)) for finding in self.findings)], axis=0
        )

    @property
    def likelihood(self) -> np.ndarray:
        return (self.named + NAME_DOUBT) * self.support


def gather(examiner: Examiner, target: Entity, chances: np.ndarray) -> Evidence:
    """Check the selector's first candidates, and every object that bears the target's name."""
    name_fits = examiner.name_fits(target.name)
    named = examiner.named(target.name)
    sized = examiner.size_fits(target.name)
    favoured = chances / chances.max()
    if named is None:
        named = np.where(np.isnan(name_fits), 1.0, 0.3) * (0.05 + 0.95 * sized)
        group = named * favoured**0.3
    else:
        named = np.maximum(named, np.where(np.isnan(name_fits), 2, 1) * MISLABELLED * sized)
        group = named if target.name not in UNNAMED else named * favoured**0.3
    rows = np.union1d(
        top_rows(chances, examiner.num_candidates),
        top_rows(group * (group > 0.05 * group.max()) * (1 + favoured), MAX_GROUP),
    )
    group = (group + 1e-6) / (group.max() + 1e-6)
    examiner.look(group * (group > 0.3))
    return Evidence(rows, named[rows], name_fits, examiner.examine(target, rows, group[rows], top=True))


def fuse(chances: np.ndarray, evidence: Evidence, alpha: float) -> np.ndarray:
    """[N] Eq. 4, with both scores as logarithms relative to their best (as its Eq. 9 reads them)."""
    geometric = np.full(len(chances), np.log(evidence.likelihood.min()))
    geometric[evidence.rows] = np.log(evidence.likelihood)
    return (1 - alpha) * np.log(chances / chances.max() + SELECTOR_DOUBT) + alpha * (geometric - geometric.max())


def phrase(entity: Entity) -> str:
    return " ".join([*entity.attributes, entity.name])


def _stated(claim: Relation | str) -> str:
    if isinstance(claim, str):
        return claim
    rank = {1: "", 2: "second ", 3: "third "}.get(claim.rank, f"{claim.rank}th ")
    anchors = " and ".join(f"the {phrase(anchor)}" for anchor in claim.anchors)
    return f"{'not ' * claim.negated}{rank}{describe(claim.type, bool(anchors))} {anchors}".strip()


def describe(relation: str, anchored: bool) -> str:
    """A relation type in plain words."""
    words = {
        "front_of": "in front of", "proximity": "near", "closest": "closest to", "farthest": "farthest from",
        "across": "across from", "corner": "in a corner", "center": "in the middle of the room",
        "middle": "in the middle", "end": "at the end", "alone": "by itself",
    }.get(relation, relation.replace("_", " "))  # fmt: skip
    return f"{words} of" if anchored and relation in ORDERINGS and relation not in ("closest", "farthest") else words


def refusal(target: Entity, evidence: Evidence, layout: Layout) -> str | None:
    """Why nothing fits, or None. What cannot be checked is never a reason."""
    best_name = np.nanmax(evidence.name_fits, initial=0)
    labelled = np.mean([not label for label in layout.labels]) < 0.25
    if labelled and best_name < BROADER:
        return f"the room has no {target.name}"
    plausible = (evidence.named > 0.1) | (evidence.name_fits[evidence.rows] >= BROADER)
    # The more a sentence says, the likelier it is that a false part was only misread.
    relations = sum(len(entity.relations) for entity in target.walk())
    if labelled and relations == 1 and not target.relations[0].negated:
        for anchor in target.relations[0].anchors:
            large = max(usual_size(anchor.name) or [0]) >= LARGE and anchor.name not in STRUCTURE
            if large and not any(match(anchor.name, label) for label in layout.groups):
                return f"the room has no {anchor.name}"
    # In a very large scene, only some of the objects with that name were checked.
    complete = (evidence.name_fits == best_name).sum() == (evidence.name_fits[evidence.rows] == best_name).sum()
    for finding in evidence.findings if plausible.any() and complete else ():
        claim = finding.claim
        if isinstance(claim, str):
            bar = FALSE_COLOR
        elif claim.type in ORDERINGS or any(anchor.name in UNNAMED for anchor in claim.anchors):
            continue
        else:
            bar = FALSE_RELATION / relations**2 if best_name >= SYNONYM else NEAR_NAME_BARS.get(best_name, 0)
            bar /= 3 if claim.type in VIEW_DEPENDENT else 1
        if finding.truth is not None and finding.truth[plausible].max() < bar:
            return f"no {target.name} is {_stated(claim)}"
    return None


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
                    "text": _stated(finding.claim),
                    "subject_id": objects[row].id,
                    "anchor_ids": [objects[anchor].id for anchor in anchors],
                    "score": None if finding.truth is None else float(finding.truth[place[0]]),
                }
            )
            examined = [examiner.examined[id(each)] for each in finding.claim.anchors if id(each) in examiner.examined]
            for inner, anchor in zip(examined, anchors, strict=False):
                relations += _explained(examiner, *inner, anchor)
    return relations


def verify(
    layout: Layout,
    parse: Parse,
    scores: Any,
    anchor_scores: Any,
    judge: Judge,
    *,
    alpha: float,
    num_candidates: int,
    score_temperature: float,
    by_color: bool = False,
) -> Answer:
    """The answer, from one selector score an object.

    A sentence with no relation to check keeps their order, unless it names a colour and `by_color` is set.
    """
    chances = to_probabilities(scores, len(layout))
    given = np.array(scores.tolist() if hasattr(scores, "tolist") else scores, dtype=float)
    if anchor_scores is not None:
        anchor_scores = to_probabilities(anchor_scores, len(layout), "anchor_scores")
    if parse.target is None:
        return make_answer(layout.scene, chances, tie_break=given)

    examiner = Examiner(layout, judge, num_candidates, parse.view, anchor_scores)
    evidence = gather(examiner, parse.target, chances)
    if evidence.has_relation or (by_color and any(finding.truth is not None for finding in evidence.findings)):
        chances = softmax(fuse(chances, evidence, alpha) / score_temperature)
    best = int(np.lexsort((-given, -chances))[0])
    chosen, reason = [best], refusal(parse.target, evidence, layout)
    if parse.target.plural:
        fitting = (evidence.named > 0.35) & (
            evidence.support > 0.5 * evidence.support[evidence.named > 0.35].max(initial=0)
        )
        chosen += [row for row in sorted(evidence.rows[fitting], key=lambda row: -chances[row]) if row != best]
    return make_answer(
        layout.scene,
        chances,
        [] if reason else chosen,
        _explained(examiner, evidence.rows, evidence.findings, best),
        reason,
        given,
    )
