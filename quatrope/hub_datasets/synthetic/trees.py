"""Parses drawn at random, true of no room. They are quick to make and varied, which is all that a parser needs."""

from functools import cache
from random import Random

from ...language.tree import Entity, Parse, Relation
from ...relations import RELATIONS, VIEWS
from ...scenes.catalog import catalog
from ...scenes.colors import COLOR_WORDS, COLORS
from . import phrases

WEIGHTS = dict.fromkeys(phrases.PREDICATES, 1.0) | {
    "proximity": 12, "closest": 8, "farthest": 4, "on": 7, "supporting": 5, "leftmost": 5, "rightmost": 5, "left_of": 4,
    "right_of": 4, "above": 4, "under": 3, "below": 2, "between": 4, "front_of": 3, "behind": 3, "middle": 3,
    "corner": 3, "inside": 2, "against": 2, "largest": 2, "smallest": 2, "highest": 2, "lowest": 2, "end": 1.5,
    "least_tall": 0.4, "least_long": 0.2,
}  # fmt: skip


@cache
def _names() -> tuple[list[str], list[float]]:
    weights: dict[str, float] = {}
    for kind in catalog().values():
        weights[kind.label] = 1 + 3 * sum(map(str.isupper, kind.rooms))
        for synonym in kind.synonyms:
            weights.setdefault(synonym, 0.7)
    del weights["object"]
    return list(weights), list(weights.values())


def _invented(rng: Random) -> str:
    """A word that nobody knows, so that the parser learns to tell a word's role from its place."""
    first, second = (rng.choice(_names()[0]).split()[-1] for _ in range(2))
    return first[: rng.randint(2, 4)] + second[-rng.randint(2, 4) :]


def _name(rng: Random) -> str:
    name, draw = rng.choices(*_names())[0], rng.random()
    if draw < 0.04:
        return _invented(rng)
    if draw < 0.09:
        return f"{rng.choice((rng.choices(*_names())[0], *phrases.SETTINGS))} {name.split()[-1]}"
    return f"{name} {rng.choice(phrases.HEADS)}" if draw < 0.11 else name


def _entity(rng: Random, name: str, relations: int, depth: int) -> Entity:
    entity = Entity(name)
    while rng.random() < 0.22:
        words = rng.choices((list(COLORS), list(COLOR_WORDS), phrases.QUALITIES, [_invented(rng)]), (5, 2, 3, 1))[0]
        entity.attributes.append(rng.choice(words))
    entity.relations = [_relation(rng, name, depth) for _ in range(relations)]
    return entity


def _anchor(rng: Random, kind: str, owner: str, depth: int) -> Entity:
    draw = rng.random()
    if kind in ("on", "against", "proximity", "closest", "facing") and draw < (0.5 if kind == "against" else 0.13):
        name = rng.choice(("wall", "wall", "floor") if kind == "on" else ("wall",))
    else:
        name = owner if draw > 0.95 and owner != "object" else _name(rng)
        name = rng.choice(phrases.AREAS) if rng.random() < (0.3 if kind == "inside" else 0.02) else name
    anchor = _entity(rng, name, int(depth < 2 and rng.random() < (0.7 if name == owner else 0.17)), depth + 1)
    if name == owner and not anchor.relations:
        anchor.attributes = anchor.attributes or ["other"]
    anchor.plural = kind == "surrounded_by" or (name != "floor" and rng.random() < 0.15)
    return anchor


def _relation(rng: Random, owner: str, depth: int) -> Relation:
    kind = rng.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
    relation = Relation(kind, negated=rng.random() < 0.05)
    if kind in phrases.ORDINAL_PREDICATES and rng.random() < 0.08:
        relation.rank = rng.choice((2, 2, 2, 3, 3, 4, 5))
    on_a_part = (
        kind in phrases.PART_PREDICATES and relation.rank == 1 and rng.random() < (0.6 if kind == "end" else 0.12)
    )
    if RELATIONS[kind].needs_anchor or on_a_part:
        relation.anchors = [_anchor(rng, kind, owner, depth)]
    if kind == "between":
        relation.anchors[0].plural = rng.random() < 0.3
        relation.anchors += [] if relation.anchors[0].plural else [_anchor(rng, kind, owner, depth + 1)]
    elif kind in phrases.POSSESSIONS and kind not in ("supporting", "containing") and rng.random() < 0.2:
        relation.converse = True
        if kind == "proximity" and rng.random() < 0.25:
            relation.anchors = [Entity(rng.choice(phrases.PARTS))]
    if kind in ("proximity", "closest", "above", "under", "supporting", "farthest") and rng.random() < 0.07:
        relation.anchors.append(_anchor(rng, kind, owner, depth + 1))
    return relation


def random_parse(rng: Random) -> Parse:
    name = "object" if rng.random() < 0.07 else _name(rng)
    target = _entity(rng, name, rng.choices((0, 1, 2, 3), (5, 55, 33, 7))[0], 0)
    target.plural = rng.random() < 0.05
    if rng.random() < 0.025:
        target.relations = [
            Relation(rng.choice(list(phrases.COMPOUNDS))),
            Relation(rng.choice(("leftmost", "rightmost") * 2 + ("middle",))),
        ]
    view = None
    if rng.random() < 0.22:
        view = Relation(rng.choices(VIEWS, (12, 5, 2, 0.5, 0.5))[0], [_anchor(rng, "view", "object", 1)])
        view.anchors[0].plural |= rng.random() < 0.35
        if rng.random() < 0.6:
            target.relations.insert(0, Relation(rng.choice(("leftmost", "rightmost"))))
    return Parse(target, view)
