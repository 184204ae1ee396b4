"""What a parse adds to a user's training row: its anchor, and the same row mirrored, or without twins or a name."""

import math
import re
from dataclasses import replace
from random import Random

from ..hub_datasets.span import find_anchors, scorer_for_target
from ..hub_datasets.synthetic.phrases import UNNAMED_NOUNS
from ..hub_datasets.synthetic.wording import choose
from ..language.names import BROADER, catalog_match
from ..language.tree import Entity, Parse, Relation
from ..relations import INVERSE, PAIR_RELATIONS, RELATIONS, describe
from ..scenes import Query, Scene
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import STRUCTURE, UNNAMED, plural
from ..verify.explanation import phrase
from .examples import needed_ids

SURE = 0.5
# The share of rows that are shown without the target's twins, and the share of those that lose its name as well.
LONE_SHARE, UNNAMED_SHARE = 0.2, 0.6
# Front and back are the anchor's own: a sofa with a radiator in front of it need not be behind the radiator.
TURNABLE, TURNED_SHARE = set(INVERSE) - {"front_of", "behind"}, 0.6
_SIDE = re.compile(r"(?<![a-z])(?:left|right)", re.IGNORECASE)
OPENINGS = f"(the {UNNAMED_NOUNS}|the {UNNAMED_NOUNS} is|the {UNNAMED_NOUNS} that is|find the {UNNAMED_NOUNS}|it is)"


def with_mentions(scene: Scene, query: Query) -> Query:
    """The query with the other objects of its `mentions` as anchors. Those are pairs of a phrase and its ids."""
    mentioned = (each for _, ids in query.extra.get("mentions") or () for each in ids if each in scene)
    anchors = tuple(each for each in dict.fromkeys(mentioned) if each not in (query.target_ids or ()))
    return query if query.anchor_ids else replace(query, anchor_ids=anchors)


def with_anchors(room: CanonicalScene, query: Query, parse: Parse) -> Query:
    """The query with the anchors of its relations, where it has none and inverse querying is sure of them."""
    if query.anchor_ids or len(query.target_ids or ()) != 1 or parse.target is None:
        return query
    target = room.scene.row((query.target_ids or ())[0])
    scorer = scorer_for_target(room, parse, target)
    anchored = [each for each in parse.target.relations if each.anchors and RELATIONS[each.type].needs_anchor]
    found = (find_anchors(scorer, target, relation) for relation in anchored)
    rows = (row for each in found if each and each.confidence >= SURE for row in each.rows)
    return replace(query, anchor_ids=tuple(room.scene.objects[row].id for row in dict.fromkeys(rows)))


def twins_of(room: CanonicalScene, query: Query, parse: Parse) -> set[int]:
    """The rows of the target's twins, if the sentence is true without them.

    In Nr3D and Sr3D every target has a twin. A model that never sees one alone learns to pass such objects over.
    """
    if len(query.target_ids or ()) != 1 or parse.target is None:
        return set()
    label = room.labels[room.scene.row((query.target_ids or ())[0])]
    if any(catalog_match(anchor.name, label) >= BROADER for anchor in list(parse.target.walk())[1:]):
        return set()
    return set(room.groups[label].tolist()) - set(map(room.scene.row, needed_ids(query)))


def without_rows(scene: Scene, rows: set[int]) -> Scene:
    return replace(scene, objects=[item for row, item in enumerate(scene.objects) if row not in rows])


def mirrored(scene: Scene, query: Query, parse: Parse) -> tuple[Scene, Query] | None:
    """The room's mirror image, with left and right swapped in the sentence; None if a "right" may be no side."""
    entities = [
        each
        for root in (parse.target, *(a for view in parse.views for a in view.anchors))
        if root
        for each in root.walk()
    ]
    relations = [*parse.views, *(relation for each in entities for relation in each.relations)]
    sided = " ".join(each.text for each in relations if _SIDE.search(each.type))
    if query.viewpoint or "clock" in query.text.lower() or len(_SIDE.findall(query.text)) != len(_SIDE.findall(sided)):
        return None
    objects = [
        replace(
            item,
            center=(-item.center[0], *item.center[1:]),
            **{name: math.pi - angle for name in ("yaw", "facing") if (angle := getattr(item, name)) is not None},
        )
        for item in scene.objects
    ]
    text = _SIDE.sub(lambda side: "right" if side[0].lower() == "left" else "left", query.text)
    return replace(scene, objects=objects, cloud=None), replace(query, text=text)


def _spoken(relation: Relation, nested: bool = True) -> str:
    """A relation in the speaker's own words, with what tells its last anchor apart."""
    names = (replace(each, name=plural(each.name)) if each.plural else each for each in relation.anchors)
    words = describe(relation.type, True) if relation.converse or not relation.text else relation.text
    words = words.removesuffix(" the")
    inner = [each for each in relation.anchors[-1].relations if nested and each.anchors and not each.negated]
    anchors = " and ".join(f"the {phrase(each)}" for each in names)
    return f"{words} {anchors}" + (f" that is {_spoken(inner[0], False)}" if inner else "")


def by_place_alone(room: CanonicalScene, query: Query, parse: Parse, rng: Random) -> Query | None:
    """One relation of the sentence, said of an "object"; None if it has none that stays true so.

    "Under the window" stays true, and "nearest the door" does not, as it compares the target with its like. Many are
    turned round to ask for the anchor, or else a model would learn that an "object" is one of the data's few targets.
    """
    if len(query.target_ids or ()) != 1 or parse.target is None:
        return None
    label, labels = room.labels[room.scene.row((query.target_ids or ())[0])], set(room.labels)

    def is_landmark(name: str) -> bool:
        return name not in UNNAMED and catalog_match(name, label) < BROADER <= max(
            catalog_match(name, each) for each in labels
        )

    relations = [
        each
        for each in parse.target.relations
        if each.type in PAIR_RELATIONS and each.anchors and not each.negated
        if all(is_landmark(anchor.name) for anchor in each.anchors)
    ]
    if not relations:
        return None
    relation = rng.choice(relations)
    if len(parse.target.relations) > 1:
        query = replace(query, anchor_ids=())  # they may be another relation's
    query = with_anchors(room, query, Parse(Entity(label, relations=[relation]), parse.view))
    anchors = [room.labels[room.scene.row(each)] for each in query.anchor_ids]
    if label in anchors:
        return None
    turnable = label and relation.type in TURNABLE and len(anchors) == 1 and anchors[0] not in STRUCTURE
    if turnable and rng.random() < TURNED_SHARE:
        relation = Relation(INVERSE[relation.type], [Entity(label)])
        query = replace(query, target_ids=query.anchor_ids, anchor_ids=query.target_ids or ())
    return replace(query, text=f"{choose(OPENINGS, rng)} {_spoken(relation)}")
