"""Parts of a parse in plain words."""

from ..parsing.tree import Entity, Relation
from ..relations import ORDERINGS


def phrase(entity: Entity) -> str:
    return " ".join([*entity.attributes, entity.said])


def stated(claim: Relation | str) -> str:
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
