"""Parts of a parse in plain words."""

from typing import Any

import numpy as np

from ..language.tree import Entity, Relation
from ..relations import describe
from .constraints import ConstraintScore, ConstraintScorer


def phrase(entity: Entity) -> str:
    return " ".join([*entity.attributes, entity.said])


def stated(claim: Relation | str) -> str:
    if isinstance(claim, str):
        return claim
    rank = {1: "", 2: "second ", 3: "third "}.get(claim.rank, f"{claim.rank}th ")
    anchors = " and ".join(f"the {phrase(anchor)}" for anchor in claim.anchors)
    return f"{'not ' * claim.negated}{rank}{describe(claim.type, bool(anchors))} {anchors}".strip()


def explain_relations(
    scorer: ConstraintScorer, rows: np.ndarray, constraints: list[ConstraintScore], row: int
) -> list[dict[str, Any]]:
    """The relations of the object at `row`, each followed by those of its anchors."""
    place, objects = np.flatnonzero(rows == row), scorer.room.scene.objects
    relations = []
    for constraint in constraints if len(place) else ():
        if isinstance(constraint.claim, Relation):
            anchors = [
                each
                for each in dict.fromkeys(constraint.anchors[place[0]] if constraint.anchors else ())
                if each != row
            ]
            relations.append(
                {
                    "type": constraint.claim.type,
                    "text": stated(constraint.claim),
                    "subject_id": objects[row].id,
                    "anchor_ids": [objects[anchor].id for anchor in anchors],
                    "score": None if constraint.truth is None else float(constraint.truth[place[0]]),
                }
            )
            scored = [scorer.scored[id(each)] for each in constraint.claim.anchors if id(each) in scorer.scored]
            for inner, anchor in zip(scored, anchors, strict=False):
                relations += explain_relations(scorer, *inner, anchor)
    return relations
