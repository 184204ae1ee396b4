"""JSON with one box an object: our own format, and the lists, maps and scene graphs that other programs write."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...utils.errors import InputError
from ..catalog import is_known, singular
from ..frames import UP_AXES, FrameOptions
from ..scene import OBJECT_FIELDS, Scene
from ..validation import to_label, to_vector
from .box_table import has_box
from .fields.box_fields import EXPECTED
from .fields.cells import METRES, UNITS
from .fields.columns import MAX_DEPTH, NEUTRAL_WORDS, column_name, flatten, list_names, name_parts
from .fields.records import Conventions, Draft, Entry, drafts_of

OWN_CONVENTIONS = Conventions(up="z", metres=True, one_scene=True)
OBJECT_LISTS = frozenset(
    "objects instances items furniture boxes bboxes annotations detections predictions nodes entities results data"
    " seg_groups markers features".split()
)
ROOM_LISTS = frozenset(("rooms", "regions", "zones", "spaces"))
SCENE_LISTS = frozenset(("scenes", "scans"))
# These have boxes of their own, and are no objects.
OTHER_LISTS = ROOM_LISTS | SCENE_LISTS | {"cameras", "frames", "levels", "storeys", "images"}
SCENE_KEYS = ("scene_id", "scan_id", "scene_name", "scene", "scan")
UNIT_KEYS = ("unit", "units", "length_unit", "length_units")
UP_KEYS = ("up", "up_axis")
FRAME_KEYS = frozenset((*UNIT_KEYS, *UP_KEYS, "gravity_dir", "handedness", "left_handed", "metadata", "meta"))
# How many members of a list are looked at, to tell whether it holds objects.
SAMPLE = 5

# A member's key, where its collection has keys, and the member.
Member = tuple[str | None, Mapping[Any, Any]]


def _named(value: Mapping[Any, Any]) -> dict[str, Any]:
    return {column_name(str(key)): item for key, item in value.items() if item is not None}


def _is_neutral(key: Any) -> bool:
    """Whether a key such as `bbox` holds a part of one object. `object_1` holds an object."""
    words = name_parts(column_name(str(key)))[0]
    return bool(words) and NEUTRAL_WORDS.issuperset(words)


def _members(value: Any) -> list[Member]:
    """The dicts in a list, or in a dict that holds little else."""
    if isinstance(value, list | tuple):
        return [(None, item) for item in value if isinstance(item, Mapping)]
    if isinstance(value, Mapping):
        members = [
            (str(key), item) for key, item in value.items() if isinstance(item, Mapping) and not _is_neutral(key)
        ]
        return list(members) if 2 * len(members) > len(value) else []
    return []


def _holds_objects(value: Any, depth: int = 0) -> bool:
    return depth < MAX_DEPTH and any(is_object(item, depth + 1) for _, item in _members(value)[:SAMPLE])


def is_object(value: Any, depth: int = 0) -> bool:
    """Whether a JSON value is one object with a box, rather than something that lists objects."""
    if not isinstance(value, Mapping):
        return False
    lists = (item for key, item in _named(value).items() if key in OBJECT_LISTS and not _is_neutral(key))
    if any(_holds_objects(item, depth) for item in lists) or not has_box(value):
        return False
    own = {key: item for key, item in value.items() if _is_neutral(key) or not isinstance(item, Mapping)}
    return has_box(own) or not _holds_objects(value, depth)


def _transposed(value: Mapping[Any, Any]) -> list[dict[str, Any]]:
    """The objects of a detector's lists side by side, such as `boxes`, `labels` and `scores`."""
    lists = {
        "_".join(map(singular, key.split("_"))) if key not in OBJECT_FIELDS else key: item
        for key, item in _named(value).items()
        if isinstance(item, list | tuple) or getattr(item, "shape", None)
    }
    for count in sorted({len(item) for item in lists.values()} - {0}, reverse=True):
        alike = {key: item for key, item in lists.items() if len(item) == count}
        if has_box({key: item[0] for key, item in alike.items()}):
            return [{key: item[row] for key, item in alike.items()} for row in range(count)]
    return []


def _name_of(value: Mapping[Any, Any], keys: Sequence[str]) -> str | None:
    named = _named(value)
    return next((str(named[key]).strip() for key in keys if isinstance(named.get(key), str | int)), None)


def _checked(place: str, item: Any) -> Mapping[Any, Any]:
    if not isinstance(item, Mapping):
        raise InputError(f"{place}: an object must have named fields, not {item!r:.40}")
    return item


def _listed(value: Any, key: str, within: Entry) -> Iterator[Entry]:
    """Every member of a collection of objects. One without a box is an error later, and is never passed over."""
    kind = singular(key) if is_known(key) and key not in OBJECT_LISTS else None
    items = _members(value) if isinstance(value, Mapping) else [(None, item) for item in value]
    for number, (name, item) in enumerate(items, 1):
        place = f"{within.place}object {number if name is None else repr(name[:60])}"
        if name not in ("meta", "metadata", "info"):
            yield replace(within, place=place, fields=_checked(place, item), key=name, kind=kind)


def _entries(value: Any, key: str, within: Entry, depth: int = 0) -> Iterator[Entry]:
    """The objects anywhere inside `value`, which stands under `key`. `within` has the room and the scene so far."""
    if depth > MAX_DEPTH or not isinstance(value, Mapping | list | tuple):
        return
    if _holds_objects(value):
        yield from () if key in OTHER_LISTS else _listed(value, key, within)
    elif key in ROOM_LISTS | SCENE_LISTS or not isinstance(value, Mapping):
        for number, (name, item) in enumerate(_members(value), 1):
            name = _name_of(item, ("name", "room", "label", "id", "type")) or name or str(number)
            inner = replace(within, scene_id=name) if key in SCENE_LISTS else replace(within, room=name)
            yield from _entries(item, "", replace(inner, place=f"{within.place}{name[:60]}, "), depth + 1)
    else:
        named = _named(value)
        within = replace(within, scene_id=_name_of(value, SCENE_KEYS) or within.scene_id)
        children = {"objects": named["objects"]} if _holds_objects(named.get("objects")) else named
        # Beside `objects`, only lists of one kind of thing, such as `walls`, are objects too.
        children |= {name: item for name, item in named.items() if name not in OBJECT_LISTS and is_known(name)}
        spelled = {column_name(str(name)): str(name) for name in value}
        places = {name: within.place + ("" if name == "objects" else f"{spelled[name][:60]}, ") for name in children}
        found = {
            name: list(_entries(item, name, replace(within, place=places[name]), depth + 1))
            for name, item in children.items()
        }
        found = {name: entries for name, entries in found.items() if entries}
        for name, entries in found.items():
            is_room = len(found) > 1 and name not in OBJECT_LISTS | OTHER_LISTS and not entries[0].kind
            yield from (replace(entry, room=entry.room or spelled[name]) if is_room else entry for entry in entries)
        if not found:
            yield from _listed(_transposed(value), "", within)


def _up_axis(named: Mapping[str, Any]) -> str | None:
    """The axis that a document names, as in `Y-up`, or gives as a vector."""
    for key, sign in (*((key, 1) for key in UP_KEYS), ("gravity_dir", -1)):
        value = named.get(key)
        if isinstance(value, str) and (axis := value.lower().strip("+").removesuffix("up").rstrip("-_ ")) in UP_AXES:
            return axis
        if isinstance(value, list) and len(value) == 3:
            vertical = np.multiply(sign, to_vector(value, key))
            return list(UP_AXES)[np.argmax([np.dot(axes[2], vertical) for axes in UP_AXES.values()])]
    return None


def _classes(named: Mapping[str, Any]) -> dict[str, str]:
    """A file's names for its class numbers: a list, a dict, or a list of `id` and `name`."""
    table = next((named[key] for key in ("classes", "categories", "class_names", "id2label") if key in named), ())
    pairs = table.items() if isinstance(table, Mapping) else enumerate(table if isinstance(table, list) else ())
    names = [(item.get("id"), item.get("name")) if isinstance(item, Mapping) else (key, item) for key, item in pairs]
    return {str(key): name for key, name in names if isinstance(name, str)}


def _conventions(document: Any, entries: Sequence[Entry]) -> Conventions:
    named = _named(document) if isinstance(document, Mapping) else {}
    for key in ("metadata", "meta"):
        named = (_named(named[key]) if isinstance(named.get(key), Mapping) else {}) | named
    first = _named(entries[0].fields)
    is_own = isinstance(named.get("objects"), list | tuple) and {"center", "size"} <= set(first)
    # AI2-THOR's objects name their receptacles, and its frame is Unity's.
    is_unity = any("parent_receptacles" in map(column_name, map(str, entry.fields)) for entry in entries[:SAMPLE])
    unit = UNITS.get((_name_of(named, UNIT_KEYS) or "").lower())
    return Conventions(
        up=_up_axis(named) or ("y" if is_unity else "z" if is_own else None),
        metres=is_own,
        unit=unit if unit in METRES else "m" if is_unity else None,
        left_handed=is_unity or named.get("left_handed") is True or "left" in str(named.get("handedness")).lower(),
        classes=_classes(named),
        one_scene=is_own and "scene_id" in named,
        appearance_encoder=to_label(named.get("appearance_encoder", ""), "appearance_encoder") or None,
    )


def _is_own(document: Any) -> bool:
    """Whether a value has our own format's keys and nothing else that bears on its objects."""
    if not isinstance(document, Mapping) or not isinstance(objects := document.get("objects"), list | tuple):
        return False
    if "scan_frame" in document:
        return True
    return FRAME_KEYS.isdisjoint(_named(document)) and all(
        isinstance(item, dict) and OBJECT_FIELDS.issuperset(item) for item in objects
    )


def _fields_in(document: Any) -> str:
    """A value's own keys, and those of the first member of each list in it."""
    named = _named(document) if isinstance(document, Mapping) else {}
    firsts = [item for value in (document, *named.values()) for _, item in _members(value)[:1]]
    return list_names([*list(named)[:10], *(name for item in firsts for name in flatten(item))])


def loose_drafts(place: str, name: str, objects: Sequence[tuple[str, Any]], given: FrameOptions) -> list[Draft]:
    """The scenes among objects that stand by themselves, each with its place: a file's top-level list, or its lines."""
    entries = [Entry(where, _checked(where, item)) for where, item in objects]
    return drafts_of(place, name, entries, _conventions(None, entries), given)


def json_drafts(place: str, name: str, document: Any, given: FrameOptions) -> list[Draft]:
    """The scenes in one JSON value.

    Args:
        place: the file and the line, for later errors.
        name: the id of a scene that has none.
        document: a scene in our own format, or anything that lists objects with boxes.
        given: what the user says of the frame.
    """
    fault = None
    if _is_own(document):
        try:
            scene = Scene.from_dict(document, _name_of(document, SCENE_KEYS) or name)
            return [Draft(place, scene, replace(OWN_CONVENTIONS, appearance_encoder=scene.appearance_encoder))]
        except InputError as error:  # it may yet have a value in another form, such as a colour's name
            if "scan_frame" in document or not document["objects"]:
                raise
            fault = error
    try:
        entries = list(_entries(document, "", Entry("", {})))
        if not entries:
            raise InputError(f"found no objects with {EXPECTED}; found the fields {_fields_in(document)}")
        return drafts_of(place, name, entries, _conventions(document, entries), given)
    except InputError as error:
        raise fault or error from None
