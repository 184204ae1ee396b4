"""An answer in plain words: what was checked, and what to ask where several things fit."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..language.tree import PREVIOUS, SPEAKER, Entity, Relation
from ..relations import RELATIONS, degree, describe, measure
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import STRUCTURE, plural
from ..scenes.colors import color_name
from ..scenes.pairs import Pairs
from .constraints import ConstraintScorer
from .evidence import ConstraintScore

MOST_OFFERED = 4
CLEARLY = 0.5  # the least degree of a colour or a support that a question may name
_ORDINALS = {1: "", 2: "second ", 3: "third "}


def phrase(entity: Entity) -> str:
    return " ".join([*entity.attributes, entity.said])


def _length(relation: Relation) -> str:
    if relation.at_least == relation.at_most:
        return f"about {relation.at_least:.3g} m " if relation.is_measured else ""
    bounds = (("at least", relation.at_least), ("at most", relation.at_most))
    return " and ".join(f"{words} {metres:.3g} m" for words, metres in bounds if metres is not None) + " "


def stated(claim: Relation | str) -> str:
    """A constraint as it follows "is"."""
    if isinstance(claim, str):
        return claim
    own = {SPEAKER: "you", PREVIOUS: "it"}
    anchors = " and ".join(own.get(anchor.name) or f"the {phrase(anchor)}" for anchor in claim.anchors)
    is_distance = claim.is_measured and claim.type in ("proximity", "closest", "farthest", "from")
    words = "from" if is_distance else describe(claim.type, bool(anchors))
    rank = _ORDINALS.get(claim.rank, f"number {claim.rank} ")
    return f"{'not ' * claim.negated}{rank}{_length(claim)}{words} {anchors}".strip()


def explain_relations(
    scorer: ConstraintScorer, rows: np.ndarray, constraints: list[ConstraintScore], row: int
) -> list[dict[str, Any]]:
    """The relations of the object at `row`, each followed by those of its anchors."""
    place, objects, relations = np.flatnonzero(rows == row), scorer.room.scene.objects, []
    for constraint in constraints if len(place) else ():
        claim = constraint.claim
        if isinstance(claim, Relation) and (constraint.truth is not None or RELATIONS[claim.type].needs_anchor):
            anchors = [
                each
                for each in dict.fromkeys(constraint.anchors[place[0]] if constraint.anchors else ())
                if each != row
            ]
            relations.append(
                {
                    "type": claim.type,
                    "text": stated(claim),
                    "subject_id": objects[row].id,
                    "anchor_ids": [objects[anchor].id for anchor in anchors],
                    "score": None if constraint.truth is None else float(constraint.truth[place[0]]),
                }
            )
            scored = [scorer.scored[id(each)] for each in claim.anchors if id(each) in scorer.scored]
            for inner, anchor in zip(scored, anchors, strict=False):
                relations += explain_relations(scorer, *inner, anchor)
    return relations


def _by_label(room: CanonicalScene, rows: np.ndarray) -> list[str | None]:
    return [(label := room.scene.objects[row].label) and f"the {label.replace('_', ' ')}" for row in rows]


def _by_region(room: CanonicalScene, rows: np.ndarray) -> list[str | None]:
    return [(region := room.scene.objects[row].region) and f"the one in the {region.replace('_', ' ')}" for row in rows]


def _by_storey(room: CanonicalScene, rows: np.ndarray) -> list[str | None]:
    return [f"the one {'upstairs' if room.storeys[row] else 'downstairs'}" for row in rows]


def _by_color(room: CanonicalScene, rows: np.ndarray) -> list[str | None]:
    return [(name := color_name(room.colors[row], CLEARLY)) and f"the {name} one" for row in rows]


def landmarks(room: CanonicalScene, rows: np.ndarray, supports: bool = True) -> list[tuple[str, int]]:
    """A relation and an anchor for each of `rows`: what it stands on, or else the nearest thing that has no twin."""
    own = {room.labels[row] for row in rows}
    others = np.array([row for row, label in enumerate(room.labels) if label and label not in (*own, *STRUCTURE)], int)
    if not len(others):
        return []
    pairs = Pairs.of(room, rows[:, None], others)
    twins = np.array([len(room.groups[room.labels[row]]) > 1 for row in others])
    distances = pairs.distance + room.reach.max() * (twins + (room.storeys[rows, None] != room.storeys[others]))
    return [
        ("on", int(others[on.argmax()]))
        if supports and on.max() > CLEARLY
        else ("proximity", int(others[far.argmin()]))
        for on, far in zip(degree("on", pairs), distances, strict=True)
    ]


def _by_landmark(room: CanonicalScene, rows: np.ndarray, supports: bool = True) -> list[str | None]:
    found = landmarks(room, rows, supports)
    return [f"the one {'on' if kind == 'on' else 'by'} the {room.labels[anchor]}" for kind, anchor in found]


def _by_side(room: CanonicalScene, rows: np.ndarray) -> list[str | None]:
    members = np.isin(np.arange(len(room)), rows).astype(float)
    order = measure("rightmost", room, rows, members[rows], room.group_view_direction(members)).argsort().argsort()
    places = ["on the left", *["second from the left", "second from the right"][: len(rows) - 2], "on the right"]
    return [f"the one {'in the middle' if len(rows) == 3 and at == 1 else places[at]}" for at in order]


_DESCRIPTIONS: list[Callable[[CanonicalScene, np.ndarray], list[str | None]]] = [
    _by_label,
    _by_region,
    _by_storey,
    _by_color,
    _by_landmark,
    partial(_by_landmark, supports=False),
    _by_side,
]


def question(room: CanonicalScene, rows: Sequence[int]) -> str:
    """What to ask back, so that the speaker picks one of `rows`: "The one on the desk, or the one by the door?"."""
    kinds = Counter(room.labels[row] for row in rows)
    if all(kinds) and 1 < len(kinds) < len(rows) and len(kinds) <= MOST_OFFERED:
        offered = [f"the {kind}" if count == 1 else f"one of the {plural(kind)}" for kind, count in kinds.items()]
    elif len(rows) > MOST_OFFERED:
        return f"Which of the {len(rows)} {plural(next(iter(kinds)) or 'object') if len(kinds) == 1 else 'objects'}?"
    else:
        described = (describe_each(room, np.array(rows)) for describe_each in _DESCRIPTIONS)
        offered = list(map(str, next(each for each in described if all(each) and len(set(each)) == len(rows))))
    asked = f"{', '.join(offered[:-1])}, or {offered[-1]}?"
    return asked[0].upper() + asked[1:]
