"""Rooms, zones and storeys: from the objects' `region`, else from the floors and from the things that stand near."""

import re

import numpy as np

from ..language.names import NARROWER, SYNONYM, match_all, name_of
from ..language.quantities import read_number
from ..language.tags import split_tag, tag_fit
from ..language.tree import NOT, Entity
from ..relations import fading
from ..scenes.canonical import CanonicalScene
from ..scenes.catalog import AREAS, area_of, belonging
from ..scenes.pairs import Pairs
from .evidence import ConstraintScore, Context
from .spatial import Check

PLACING = ("inside", "on", "from", "proximity", "closest")
ANY_PLACE = ("room", "area", "space", "zone", "section", "department", "place", "here", "house", "building")
_STOREY = r"\b(floor|storey|story|level|deck)\b"
_UPPER, _LOWER = r"\b(up ?stairs?|attic|loft)\b", r"\b(down ?stairs?|basement|cellar)\b"
# "The first floor" is the lowest one in America, and the next in Britain.
OTHER_NUMBERING = 0.4
# Things mark a kind of room if one belongs there this surely, and their mark halves at this many metres.
LEAST_MARK, MARK_REACH = 0.3, 0.8
ROOM_REACH = 2.0  # metres from a thing, at which another is as likely as not to be in its room
# By the catalogue's letters.
ROOM_NAMES = {"b": "bedroom", "l": "living room", "k": "kitchen", "t": "bathroom", "o": "office", "c": "classroom"}
ROOM_NAMES |= {"u": "utility room", "h": "hall"}
ROOM_LEAD = 0.3  # votes, of which a thing that belongs in one kind of room alone has 1


def storey_membership(room: CanonicalScene, phrase: str) -> np.ndarray | None:
    """[N] for a phrase that names a storey, in a scene that has several."""
    storeys, top = room.storeys, room.storeys.max()
    is_storey = re.search(_STOREY, phrase)
    if not top:
        return None
    if re.search(_UPPER, phrase) or (is_storey and re.search(r"\b(upper|higher)\b", phrase)):
        return 1.0 * (storeys > 0)
    if re.search(_LOWER, phrase) or (is_storey and re.search(r"\b(ground|lower|lowest|bottom|main)\b", phrase)):
        return 1.0 * (storeys == 0)
    if is_storey and re.search(r"\b(top|highest)\b", phrase):
        return 1.0 * (storeys == top)
    number = read_number(phrase) if is_storey else None
    return None if number is None else np.maximum(storeys == max(number - 1, 0), OTHER_NUMBERING * (storeys == number))


def _stated_membership(room: CanonicalScene, phrase: str) -> np.ndarray | None:
    """[N] by the objects' own `region`; None where no region has such a name."""
    regions = sorted({item.region for item in room.scene.objects if item.region})
    if not regions:
        return None
    name, tag, names = name_of(phrase), split_tag(phrase)[1], tuple(map(name_of, regions))
    words = set(name.split()) - set(ANY_PLACE) or set(name.split())  # "the dairy section" is the region "dairy"
    same_words = [words <= set(each.split()) or (area_of(name) or 0) == area_of(each) for each in names]
    fits = np.where(
        [name == each for each in names], 1, np.maximum(SYNONYM * np.array(same_words), match_all(name, names))
    )
    if tag:
        fits = fits * [tag_fit(tag, split_tag(each)[1]) for each in regions]
    if fits.max() < NARROWER:
        return None
    best = {region for region, fit in zip(regions, fits, strict=True) if fit == fits.max()}
    return np.array([float(item.region in best) for item in room.scene.objects])


def _area_membership(room: CanonicalScene, area: str, rows: np.ndarray) -> np.ndarray | None:
    """[R] how far each stands among the things of a kind of room, more than among those of another."""
    marks = {each: np.array([belonging(label, each) for label in room.labels]) ** 2 for each in set(AREAS.values())}
    if marks[area].max() < LEAST_MARK:
        return None
    markers = np.flatnonzero(np.sum(list(marks.values()), axis=0))
    near = fading(Pairs.of(room, rows[:, None], markers).distance, MARK_REACH)
    near *= (room.storeys[rows, None] == room.storeys[markers]) & (rows[:, None] != markers)
    totals = {each: near @ marked[markers] + marked[rows] for each, marked in marks.items()}
    share = totals[area] / (np.max(list(totals.values()), axis=0) + np.finfo(float).eps)
    return np.tanh(totals[area] / 2) ** (1 / 2) * share


def region_membership(context: Context, phrase: str, rows: np.ndarray) -> np.ndarray | None:
    """[R] how far each is in the place that `phrase` names; None where it names none that the scene shows."""
    room = context.room
    storey, stated = storey_membership(room, phrase), _stated_membership(room, phrase)
    if stated is not None and (storey is None or (stated * storey).any()):
        return (stated if storey is None else stated * storey)[rows]
    rest = re.sub(f"{_UPPER}|{_LOWER}", "", phrase).strip()
    if storey is not None:
        within = region_membership(context, rest, rows) if rest and not re.search(_STOREY, rest) else None
        return storey[rows] * (1 if within is None else within)
    area = area_of(name_of(rest))
    return _area_membership(room, area, rows) if area else None


def _shared_membership(context: Context, place: Entity, rows: np.ndarray) -> np.ndarray | None:
    """For "the room with the bed": the region of such a thing or, where it has none, its surroundings."""
    room, marks = context.room, [context.resolve(each.anchors[0]) for each in place.relations if each.anchors]
    if not marks or marks[0] is None:
        return None
    found, objects = np.flatnonzero(marks[0] > context.weights.sure_membership), room.scene.objects
    if regions := {objects[row].region for row in found.tolist()} - {None}:
        return np.array([float(objects[row].region in regions) for row in rows])
    near = fading(Pairs.of(room, rows[:, None], found).distance, ROOM_REACH)
    return (near * (room.storeys[rows, None] == room.storeys[found])).max(axis=1)


def _entity_membership(context: Context, place: Entity, rows: np.ndarray) -> np.ndarray | None:
    """The same for a place with all that is said of it: "the upstairs bathroom", "the bathroom on the top floor"."""
    if place.name in ANY_PLACE and not split_tag(place.said)[1] and not place.attributes:
        return _shared_membership(context, place, rows)
    words = [word for word in place.attributes if not word.startswith(NOT)] + [
        each.text for each in place.relations if not each.anchors
    ]
    whole = " ".join([*words, place.said])
    by_name = _stated_membership(context.room, whole) if words else None
    found = region_membership(context, whole if by_name is not None or re.search(_STOREY, whole) else place.said, rows)
    if found is None:
        return None
    further = [region_membership(context, word, rows) for word in words]
    further += [_entity_membership(context, each.anchors[0], rows) for each in place.relations if each.anchors]
    return np.prod([found, *(each for each in further if each is not None)], axis=0)


def _votes(room: CanonicalScene) -> dict[str, float]:
    return {name: sum(belonging(label, letter) ** 2 for label in room.groups) for letter, name in ROOM_NAMES.items()}


def room_kind(room: CanonicalScene) -> str | None:
    """What the room is, if its things leave no doubt."""
    votes = _votes(room)
    second, first = sorted(votes.values())[-2:]
    return max(votes, key=votes.__getitem__) if first > second + ROOM_LEAD else None


def is_room_of_kind(room: CanonicalScene, text: str) -> bool | None:
    """Whether it is the kind of room that `text` names. One that its things plainly mark is no other place."""
    kind, areas = room_kind(room), {letter for word, letter in AREAS.items() if re.search(rf"\b{word}\b", text)}
    areas |= {letter for letter, name in ROOM_NAMES.items() if name in text}
    if not areas:
        return False if kind and kind != "hall" else None
    votes = _votes(room)
    return (
        max(votes[ROOM_NAMES[each]] for each in areas) > max(votes.values()) - ROOM_LEAD
        if any(votes.values())
        else None
    )


def is_room(anchor: Entity) -> bool:
    return bool(area_of(anchor.name)) or anchor.name in ANY_PLACE


def score_relation(check: Check) -> ConstraintScore | None:
    """A relation such as "in the kitchen", or None where its anchor is no place."""
    relation, context = check.relation, check.context
    if relation.type not in PLACING or not relation.anchors:
        return None
    place = relation.anchors[0]
    is_object = context.names.best_fit(place.said) >= SYNONYM and not re.search(_STOREY, place.said)
    truth = None if is_object else _entity_membership(context, place, check.rows)
    if truth is None:
        return ConstraintScore(relation) if is_room(place) and not is_object else None
    is_stated = any(item.region for item in context.room.scene.objects) or re.search(_STOREY, place.said) is not None
    return ConstraintScore(relation, truth, literal=is_stated)
