"""Apple's two JSON formats, whose boxes carry their own axes: RoomPlan and ARKitScenes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...utils.errors import InputError, located
from ..catalog import normalize
from ..frames import Frame, FrameOptions
from ..scene import Scene, SceneObject, check_object_count
from ..validation import ObjectId, to_number, to_record, to_vector
from .fields.turns import upright_of_rotations
from .sections import Element, Section, assign_regions, merge_sections

ROOMPLAN_SURFACES = ("door", "window", "opening", "wall", "floor")
ROOMPLAN_LISTS = ("objects", *(f"{surface}s" for surface in ROOMPLAN_SURFACES))
# RoomPlan's classes are coarse, and these attributes sharpen them.
_SHARPER = {
    ("TableType", "coffee"): "coffee table",
    ("TableType", "dining"): "dining table",
    ("ChairType", "swivel"): "swivel chair",
    ("ChairType", "dining"): "dining chair",
    ("ChairType", "stool"): "stool",
    ("StorageType", "cabinet"): "storage cabinet",
    ("StorageType", "shelf"): "storage shelf",
}


def _size_and_yaw(size: np.ndarray, axes: np.ndarray) -> dict[str, Any]:
    """The fields of the upright box around one whose axes, with z up, are the rows of `axes` [3, 3]."""
    lengths = np.linalg.norm(axes, axis=1, keepdims=True)
    if lengths.min() < 1e-6 or size.min() < 0:
        raise InputError("its size is negative" if size.min() < 0 else "one of its axes has no length")
    sizes, yaws = upright_of_rotations(size[None], (axes / lengths).T[None], "z", height_last=True)
    return {"size": sizes[0].round(6), "yaw": yaws[0]}  # Apple's numbers are float32


def oriented_frame(given: FrameOptions, stated_up: str, stated_scale: float = 1.0) -> Frame:
    """The frame of a file in one of Apple's formats.

    Args:
        given: what the user says of it, which overrides what is stated.
        stated_up: the up axis, according to the format or the file.
        stated_scale: likewise, the metres in one unit.

    Returns:
        The frame.

    Raises:
        InputError: if the user says that positions are bottom centres, which these formats never hold.
    """
    if given.bottom_centers:
        raise InputError("RoomPlan and ARKitScenes give each box's true centre; leave out --bottom-centers")
    return replace(given.to_frame(stated_up), scale=given.scale or stated_scale)


def is_roomplan(record: dict[str, Any]) -> bool:
    elements = [item for name in ROOMPLAN_LISTS if isinstance(record.get(name), list) for item in record[name][:1]]
    has_transforms = any(isinstance(item, dict) and "transform" in item for item in elements)
    return has_transforms or "coreModel" in record or ("rooms" in record and "scene_id" not in record)


def roomplan_box(
    identifier: ObjectId, category: str, pose: np.ndarray, dimensions: np.ndarray, frame: Frame
) -> SceneObject:
    """One element of a RoomPlan scan, from either of its exports.

    Args:
        identifier: the id that it gets.
        category: RoomPlan's class, such as `chair` or `washerDryer`.
        pose: [4, 3] its own x, y and z axes and then its centre, in the file's frame.
        dimensions: [3] its full size along those axes, in the file's units.
        frame: the file's frame.

    Returns:
        Its upright box, in metres with z up.
    """
    axes = pose[:3] @ frame.rotation.T
    label = category if category.islower() else normalize(category)
    # A wall's or a door's normal may point out of the room, so only furniture has a front.
    has_front = label not in ROOMPLAN_SURFACES and abs(axes[2, 2]) < math.hypot(*axes[2, :2])
    return SceneObject(
        id=identifier,
        label=label,
        center=tuple(frame.points_from_file(pose[3])),
        facing=math.atan2(axes[2, 1], axes[2, 0]) if has_front else None,
        **_size_and_yaw(dimensions * frame.scale, axes),
    )


def roomplan_scene(scene_id: str, elements: Sequence[Element], sections: Sequence[Section], frame: Frame) -> Scene:
    """The scene of a RoomPlan scan, from either of its exports.

    Args:
        scene_id: the id that it gets.
        elements: the furniture and the surfaces, each once.
        sections: the sections, each once.
        frame: the file's frame.

    Returns:
        The scene, with each object's section as its `region`.

    Raises:
        InputError: if the scan has no furniture.
    """
    if all(element.box.label in ROOMPLAN_SURFACES for element in elements):
        raise InputError(
            "this RoomPlan scan has no objects: it was stopped before any furniture was captured; scan the room again"
        )
    check_object_count(len(elements))
    return Scene(scene_id, assign_regions(elements, sections), frame, keeps_frame=frame.left_handed)


def _listed(part: dict[str, Any], name: str) -> list[Any]:
    entries = part.get(name, [])
    if not isinstance(entries, list):
        raise InputError(f"{name} must be a list")
    return entries


def _storey(record: dict[str, Any]) -> float | None:
    return to_number(record["story"], "story") if "story" in record else None


def _enum_case(value: Any) -> str:
    """Swift writes a case as text, or as an object of one key such as `{"chair": {}}`."""
    return str(next(iter(value), "") if isinstance(value, dict) else value)


def _roomplan_element(entry: Any, kind: str, frame: Frame) -> Element:
    record = to_record(entry, "an element", ("identifier", "dimensions", "transform"))
    columns = record["transform"]
    if isinstance(columns, list) and all(isinstance(column, list) for column in columns):
        columns = [number for column in columns for number in column]
    pose = np.array(to_vector(columns, "transform", 16)).reshape(4, 4)[:, :3]
    category = _enum_case(record.get("category") or kind.removesuffix("s"))
    attributes = record.get("attributes")
    for pair in attributes.items() if isinstance(attributes, dict) else ():
        category = _SHARPER.get((pair[0], str(pair[1])), category)
    dimensions = np.array(to_vector(record["dimensions"], "dimensions"))
    return Element(roomplan_box(record["identifier"], category, pose, dimensions, frame), _storey(record))


def _roomplan_elements(top: dict[str, Any], rooms: list[dict[str, Any]], frame: Frame) -> list[Element]:
    """A structure repeats its rooms' elements at the top, in one frame; its rooms are read only where it does not."""
    parts = [top] if top.get("objects") else [top, *rooms]
    elements: dict[ObjectId, Element] = {}
    members: dict[str, set[int]] = defaultdict(set)
    for kind in ROOMPLAN_LISTS:
        for part in parts:
            for number, entry in enumerate(_listed(part, kind), 1):
                with located(f"{kind} {number}"):
                    element = _roomplan_element(entry, kind, frame)
                    if elements.setdefault(element.box.id, element) != element and len(parts) == 1:
                        raise InputError(f"the identifier {element.box.id} is repeated")
        for number, room in enumerate(rooms, 1):
            for entry in _listed(room, kind):
                with located(f"room {number}, {kind}"):
                    members[str(to_record(entry, "an element", ("identifier",))["identifier"])].add(number)
    return [replace(element, rooms=frozenset(members[str(key)])) for key, element in elements.items()]


def _roomplan_sections(top: dict[str, Any], rooms: list[dict[str, Any]], frame: Frame) -> list[Section]:
    sections = []
    for room, part in enumerate([top, *rooms]):
        for number, entry in enumerate(_listed(part, "sections"), 1):
            with located(f"room {room}, sections {number}" if room else f"sections {number}"):
                record = to_record(entry, "a section", ("label", "center"))
                center = tuple(frame.points_from_file(to_vector(record["center"], "center")))
                listed_by = frozenset([room] if room else [])
                sections.append(Section(_enum_case(record["label"]), center, _storey(record), listed_by))
    return merge_sections(sections)


def read_roomplan(record: dict[str, Any], scene_id: str, given: FrameOptions) -> Scene:
    """Read RoomPlan's JSON.

    Args:
        record: an encoded `CapturedRoom`, or a `CapturedStructure` of several rooms.
        scene_id: the id that the scene gets.
        given: what the user says of the frame; by default, metres with y up.

    Returns:
        The furniture and then the surfaces, with RoomPlan's identifiers as ids and its sections as regions.
    """
    frame = oriented_frame(given, "y")
    top = to_record(record, "a scan", ())
    rooms = [to_record(room, "a room", ()) for room in _listed(top, "rooms")]
    return roomplan_scene(scene_id, _roomplan_elements(top, rooms, frame), _roomplan_sections(top, rooms, frame), frame)


def is_arkitscenes(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), list) and "objects" not in record


def read_arkitscenes(record: dict[str, Any], scene_id: str, given: FrameOptions) -> Scene:
    frame, objects = oriented_frame(given, "z"), []
    for number, entry in enumerate(record["data"], 1):
        with located(f"ARKitScenes box {number}"):
            entry = to_record(entry, "an entry", ("uid", "segments"))
            box = to_record(entry["segments"], "segments", ("obbaligned",))["obbaligned"]
            box = to_record(box, "obbAligned", ("centroid", "axeslengths", "normalizedaxes"))
            axes = np.array(to_vector(box["normalizedaxes"], "normalizedAxes", 9)).reshape(3, 3) @ frame.rotation.T
            center = tuple(frame.points_from_file(to_vector(box["centroid"], "centroid")))
            size = np.array(to_vector(box["axeslengths"], "axesLengths")) * frame.scale
            objects.append(
                SceneObject(id=entry["uid"], label=entry.get("label"), center=center, **_size_and_yaw(size, axes))
            )
    return Scene(scene_id.removesuffix("_3dod_annotation"), objects, frame, keeps_frame=frame.left_handed)
