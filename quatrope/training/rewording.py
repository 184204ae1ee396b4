"""What a parse adds to a user's training row: its anchor, and the same row without its target's twins or name."""

import re
from dataclasses import replace

import numpy as np

from ..hub_datasets.span import find_anchors
from ..lexicon import BROADER, match, mentions
from ..parsing.tree import Parse
from ..relations import NEEDS_ANCHOR, PAIR_RELATIONS
from ..scenes import Query, Scene
from ..scenes.layout import Layout
from ..verification.evidence import Examiner, by_geometry
from .examples import needed_ids

SURE = 0.5
# The share of rows that are shown without the target's twins, and the share of those that lose its name as well.
LONE_SHARE, UNNAMED_SHARE = 0.2, 0.6


def with_anchors(layout: Layout, query: Query, parse: Parse) -> Query:
    """The query with the anchors of its first relation, where inverse querying is sure of them."""
    if query.anchor_ids or len(query.target_ids or ()) != 1 or parse.target is None:
        return query
    target = layout.scene.row((query.target_ids or ())[0])
    examiner = Examiner(layout, by_geometry, 10, parse.view)
    examiner.look(np.eye(1, len(layout), target)[0])
    for relation in parse.target.relations:
        found = find_anchors(examiner, target, relation) if relation.anchors and relation.type in NEEDS_ANCHOR else None
        if found and found.confidence >= SURE:
            return replace(query, anchor_ids=tuple(layout.scene.objects[row].id for row in found.rows))
    return query


def twins_of(layout: Layout, query: Query, parse: Parse) -> set[int]:
    """The rows of the target's twins, if the sentence is true without them.

    In Nr3D and Sr3D every target has a twin. A model that never sees one alone learns to pass such objects over.
    """
    if len(query.target_ids or ()) != 1 or parse.target is None:
        return set()
    label = layout.labels[layout.scene.row((query.target_ids or ())[0])]
    if any(match(anchor.name, label) >= BROADER for anchor in list(parse.target.walk())[1:]):
        return set()
    return set(layout.groups[label].tolist()) - set(map(layout.scene.row, needed_ids(query)))


def without_rows(scene: Scene, rows: set[int]) -> Scene:
    return replace(scene, objects=[item for row, item in enumerate(scene.objects) if row not in rows])


def without_name(layout: Layout, query: Query, parse: Parse) -> Query:
    """The query with "object" for its target's name, unless it would then say something else.

    "The chair under the window" stays true. "The chair nearest the door" does not, as it compares chairs.
    """
    relations = parse.target.relations if parse.target else []
    if len(query.target_ids or ()) != 1 or not relations or any(each.type not in PAIR_RELATIONS for each in relations):
        return query
    label, text = layout.labels[layout.scene.row((query.target_ids or ())[0])], query.text
    if any(match(anchor.name, label) >= BROADER for each in relations for anchor in each.anchors):
        return query
    for name, last in reversed(mentions(query.text, layout.labels)):
        if match(name, label) >= BROADER:
            words = list(re.finditer(r"[^\W_]+", text[: last + 1]))[-len(name.split()) :]
            text = f"{text[: words[0].start()]}object{text[last + 1 :]}"
    return replace(query, text=text)
