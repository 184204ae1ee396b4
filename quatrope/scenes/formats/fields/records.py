"""Scenes from the rows of a table or the objects of a JSON file."""

import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ....utils.errors import InputError, located
from ...arrays import settle_boxes
from ...frames import FrameOptions
from ...scene import Scene, SceneObject
from . import object_fields
from .box_fields import Boxes, read_boxes
from .cells import are_degrees, full_range_colors
from .columns import Columns
from .turns import turning_axis, upright_of_corners, upright_of_rotations

logger = logging.getLogger(__name__)

HEADINGS = ("yaw", "facing")
# Two rooms overlap where they share this much of the smaller one. Neighbours share a wall, or the crook of an L.
ROOM_OVERLAP = 0.35
# They lie in the same place where they share this much of the larger one.
SAME_PLACE = 0.7
# In degrees these would be a small turn, and in radians more than two whole ones.
DOUBTFUL_ANGLE = 4 * math.pi
MAX_NOTES = 8


@dataclass(frozen=True)
class Entry:
    """One row or JSON object, and what the file says of it by where it stands.

    Attributes:
        place: where it is, for errors.
        fields: its own values.
        key: the key that it is filed under.
        kind: the label of its whole list, such as `wall` for those under `walls`.
        room: the room that lists it.
        scene_id: the scene that lists it.
    """

    place: str
    fields: Mapping[Any, Any]
    key: str | None = None
    kind: str | None = None
    room: str | None = None
    scene_id: str | None = None


@dataclass(frozen=True)
class Conventions:
    """What a file, or its format, states of all its objects.

    Attributes:
        up: the axis that points up.
        metres: whether the format prescribes metres.
        unit: the unit that the file names.
        left_handed: whether its axes are left-handed.
        classes: its names for its class numbers.
        one_scene: whether it says that its objects are one scene.
        from_table: whether its values are cells of text.
        appearance_encoder: the model that made the objects' `appearance`.
    """

    up: str | None = None
    metres: bool = False
    unit: str | None = None
    left_handed: bool = False
    classes: Mapping[str, str] = field(default_factory=dict)
    one_scene: bool = False
    from_table: bool = False
    appearance_encoder: str | None = None


@dataclass
class Draft:
    """A scene in its file's own frame, before the choices that are made for a whole file.

    Attributes:
        place: where it is, for errors.
        scene: the objects, with their numbers as they are written.
        stated: what the file states.
        unitless: which of `HEADINGS` may be in degrees.
        boxes: the file's boxes, where they were found among columns, and `rows` this scene's among them.
        notes: what was assumed, or left.
    """

    place: str
    scene: Scene
    stated: Conventions
    unitless: Sequence[str] = HEADINGS
    boxes: Boxes | None = None
    rows: Sequence[int] = ()
    notes: Sequence[str] = ()


def _rooms_overlap(boxes: Boxes, ids: list[Any], rooms: Mapping[str | None, list[int]]) -> bool:
    """Whether rooms lie on top of one another, or count their ids afresh, and so each has a frame of its own."""
    members = [rows for room, rows in rooms.items() if room is not None]
    if len({str(ids[row]) for rows in members for row in rows}) < sum(
        len({ids[row] for row in rows}) for rows in members
    ):
        return True
    members = [rows for rows in members if len(rows) > 1]
    if len(members) < 2:
        return False
    # A quarter of the shortest side, as a wall or a floor is often far longer than the room that it is counted in.
    margins = boxes.sizes.min(axis=1, keepdims=True) / 4 + 1e-9
    lows = np.array([(boxes.centers - margins)[rows].min(axis=0) for rows in members])
    highs = np.array([(boxes.centers + margins)[rows].max(axis=0) for rows in members])
    shared = (np.minimum(highs[:, None], highs) - np.maximum(lows[:, None], lows)).clip(0)
    sides = highs - lows
    shares = (shared / np.minimum(sides[:, None], sides)).prod(axis=-1)
    likeness = (shared / np.maximum(sides[:, None], sides)).prod(axis=-1)
    pairs = np.triu_indices(len(members), 1)
    # In a house a hall may reach around many rooms, but few pairs of all overlap, and no two rooms coincide.
    return bool((shares[pairs] > ROOM_OVERLAP).mean() >= 1 / 3 or (likeness[pairs] > SAME_PLACE).any())


def _grouped(names: Sequence[str | None], rows: Sequence[int]) -> dict[str | None, list[int]]:
    groups = defaultdict(list)
    for row in rows:
        groups[names[row]].append(row)
    return groups


def _scene_rows(
    name: str, scene_ids: list[str | None], rooms: list[str | None], ids: list[Any], boxes: Boxes, may_split: bool
) -> Iterator[tuple[str, list[int]]]:
    """Each scene's id and rows. Rooms that overlap are scenes of their own."""
    scenes = _grouped(scene_ids, range(len(scene_ids)))
    for scene_id, rows in scenes.items():
        by_room = _grouped(rooms, rows)
        if may_split and _rooms_overlap(boxes, ids, by_room):
            for room, members in by_room.items():
                parts = (scene_id if len(scenes) > 1 else None, room)
                yield "/".join(filter(None, parts)) or scene_id or name, members
        else:
            yield scene_id or name, rows


def _misplaced(columns: Columns, boxes: Boxes) -> np.ndarray:
    """[N] the few boxes whose corners lie away from their own stated centre, and so are some other object's."""
    centers = columns.filled("center[] centre[]")
    if boxes.corners is None or not centers:
        return np.zeros(len(columns), bool)
    away = (np.abs(columns.numbers(centers[0].names)[0] - boxes.centers) > boxes.sizes.max(axis=1)[:, None]).any(axis=1)
    return away & (away.mean() < 0.25)


def drafts_of(place: str, name: str, entries: Sequence[Entry], stated: Conventions, given: FrameOptions) -> list[Draft]:
    """The scenes among the rows of a table or the objects of a JSON value.

    Args:
        place: the file, or its line, for later errors.
        name: the id of a scene that has none.
        entries: at least one.
        stated: what the file states.
        given: what the user says of the frame.

    Raises:
        InputError: with the place of the entry, or none; the caller adds `place`.
    """
    columns = Columns((entry.place, entry.fields) for entry in entries)
    boxes = read_boxes(columns, stated.unit, given.scale)
    notes = boxes.notes
    scene_ids, rooms, zones = (
        object_fields.read_groups(columns, aliases, stated.from_table)
        if aliases != object_fields.SCENES or not stated.one_scene
        else [None] * len(entries)
        for aliases in (object_fields.SCENES, object_fields.ROOMS, object_fields.ZONES)
    )
    scene_ids = [own or entry.scene_id for own, entry in zip(scene_ids, entries, strict=True)]
    rooms = [own or entry.room for own, entry in zip(rooms, entries, strict=True)]
    ids = object_fields.read_ids(columns, [entry.key for entry in entries], stated.from_table)
    values: dict[str, list[Any]] = {
        "id": ids,
        "center": boxes.centers.tolist(),
        "size": boxes.sizes.tolist(),
        "label_scores": object_fields.read_label_scores(columns),
        "color": object_fields.read_colors(columns, notes),
        "score": object_fields.read_scores(columns),
        "region": [room or zone for room, zone in zip(rooms, zones, strict=True)],
        **object_fields.read_vectors(columns),
        **{key: [None if math.isnan(each) else each for each in row.tolist()] for key, row in boxes.headings.items()},
    }
    # Ids name the objects only where nothing else does. In our own format, an object without a label has none.
    naming_ids = [] if stated.metres or any(values["label_scores"]) else ids
    labels = object_fields.read_labels(columns, naming_ids, stated.classes, notes)
    values["label"] = [label or entry.kind for label, entry in zip(labels, entries, strict=True)]
    misplaced = _misplaced(columns, boxes)
    notes += [f"left out {ids[row]!r}, whose corners are not around its centre" for row in np.flatnonzero(misplaced)]
    objects = []
    for row, entry in enumerate(entries):
        with located(entry.place):
            objects.append(SceneObject(**{key: column[row] for key, column in values.items()}))
    has_turn = "yaw" in boxes.headings or boxes.rotations is not None or boxes.corners is not None
    if doubt := object_fields.doubts(columns, any(item.label for item in objects), any(values["color"]), has_turn):
        notes.append(doubt)

    drafts = []
    for scene_id, rows in _scene_rows(name, scene_ids, rooms, ids, boxes, may_split=not stated.one_scene):
        rows = [row for row in rows if not misplaced[row]]
        scene = Scene(scene_id, [objects[row] for row in rows])
        drafts.append(Draft(place, scene, stated, sorted(boxes.unitless), boxes, rows, notes))
    return drafts


def _rewrite(drafts: Sequence[Draft], name: str, values: Sequence[Any]) -> None:
    """Give the objects of `drafts`, in their order, these values of one field."""
    remaining = iter(values)
    for draft in drafts:
        objects = [replace(item, **{name: next(remaining)}) for item in draft.scene.objects]
        draft.scene = replace(draft.scene, objects=objects)


def _convert_degrees(drafts: Sequence[Draft]) -> list[str]:
    """Turn the headings that can only be degrees into radians, and return their names."""
    holders = {name: [draft for draft in drafts if name in draft.unitless] for name in HEADINGS}
    angles = {
        name: [getattr(item, name) for draft in holders[name] for item in draft.scene.objects] for name in HEADINGS
    }
    known = {name: [angle for angle in angles[name] if angle is not None] for name in HEADINGS}
    likely = any(map(are_degrees, known.values()))
    converted = [name for name in HEADINGS if are_degrees(known[name], likely)]
    for name in HEADINGS:
        largest = max(known[name], key=abs, default=0)
        if name in converted:
            _rewrite(holders[name], name, [None if angle is None else math.radians(angle) for angle in angles[name]])
        elif abs(largest) > DOUBTFUL_ANGLE and not holders[name][0].stated.metres:  # our own format has radians
            raise InputError(
                f"{holders[name][0].place}: the {name} reaches {largest:g}, which may be degrees or radians;"
                f" name it {name}_deg or {name}_rad"
            )
    return converted


def _upright_objects(draft: Draft, up: str) -> list[SceneObject]:
    """The objects of a draft whose boxes have corners or whole rotations, with a yaw about `up` in their place."""
    boxes, rows = draft.boxes, list(draft.rows)
    assert boxes is not None
    if boxes.corners is not None:
        sizes, yaws = upright_of_corners(boxes.corners[rows], up)
    else:
        assert boxes.rotations is not None
        sizes, yaws = upright_of_rotations(boxes.sizes[rows], boxes.rotations[rows], up, boxes.height_last)
    return [
        replace(item, size=size, yaw=yaw)
        for item, size, yaw in zip(draft.scene.objects, sizes.tolist(), yaws.tolist(), strict=True)
    ]


def _settled(draft: Draft, given: FrameOptions) -> Scene:
    boxes, stated = draft.boxes, draft.stated
    if boxes and boxes.scale and not given.scale:
        given = replace(given, scale=boxes.scale)
    if stated.left_handed:
        given = replace(given, left_handed=True)

    def settle(objects: Sequence[SceneObject], given: FrameOptions) -> Scene:
        scene = settle_boxes(
            draft.scene.scene_id,
            objects,
            given,
            stated_up=stated.up,
            stated_metres=stated.metres,
            height_last=bool(boxes and boxes.height_last),
        )
        return replace(scene, appearance_encoder=stated.appearance_encoder) if stated.appearance_encoder else scene

    if boxes is None or (boxes.corners is None and boxes.rotations is None):
        return settle(draft.scene.objects, given)
    # A yaw needs the up axis, which is told from upright boxes. The axis that they turn about is the first guess.
    if boxes.rotations is not None:
        guess = turning_axis(boxes.rotations[list(draft.rows)])
    else:
        guess = min("zyx", key=lambda up: round(sum(math.prod(item.size) for item in _upright_objects(draft, up)), 6))
    guess = given.up or guess
    objects = _upright_objects(draft, guess)
    scene = settle(objects, given)
    if scene.frame.up == guess or (refitted := _upright_objects(draft, scene.frame.up)) == objects:
        return scene
    return settle(refitted, replace(given, up=scene.frame.up))


def finish(source: str, drafts: Sequence[Draft], given: FrameOptions) -> Iterator[Scene]:
    """The scenes of one file, in metres and radians with z up. One warning says what was assumed or left.

    Args:
        source: the file's name, for the warning.
        drafts: all its scenes, since the range of its colours and the unit of its angles hold for them all.
        given: what the user says of the frame.
    """
    # A scene that keeps its scan's frame was printed by us, and is in metres with z up already.
    unsettled = [draft for draft in drafts if not draft.scene.keeps_frame]
    colors = [item.color for draft in unsettled for item in draft.scene.objects]
    if (scaled := full_range_colors(colors)) is not colors:
        _rewrite(unsettled, "color", scaled)
    notes = [f"the {name} can only be in degrees, and is read so" for name in _convert_degrees(unsettled)]
    notes += dict.fromkeys(itertools.chain.from_iterable(draft.notes for draft in drafts))
    if notes:
        logger.warning("%s: %s", source, "; ".join(notes[:MAX_NOTES]))
    for draft in drafts:
        with located(draft.place):
            scene = draft.scene if draft.scene.keeps_frame else _settled(draft, given)
        yield scene
