"""Apple's two JSON formats, whose boxes carry their own axes: RoomPlan and ARKitScenes."""

import math
from typing import Any

import numpy as np

from ...errors import InputError, located
from ...lexicon import normalize
from ..frames import Frame, FrameOptions
from ..scene import Scene, SceneObject, to_record, to_vector

ROOMPLAN_LISTS = ("objects", "doors", "windows", "openings", "walls", "floors")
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


def _upright(size: np.ndarray, axes: np.ndarray) -> dict[str, Any]:
    """The size and yaw of the upright box around one whose axes are the rows of `axes` [3, 3]."""
    lengths = np.linalg.norm(axes, axis=1, keepdims=True)
    if lengths.min() < 1e-6 or size.min() < 0:
        raise InputError("its size is negative" if size.min() < 0 else "one of its axes has no length")
    axes = axes / lengths
    level = axes[0] if abs(axes[0, 2]) < 0.7 else axes[1]
    yaw = math.atan2(level[1], level[0])
    own = np.array([[math.cos(yaw), math.sin(yaw), 0], [-math.sin(yaw), math.cos(yaw), 0], [0, 0, 1]])
    return {"size": (np.abs(own @ axes.T) @ size).round(6), "yaw": yaw}


def is_roomplan(record: dict[str, Any]) -> bool:
    elements = [item for name in ROOMPLAN_LISTS if isinstance(record.get(name), list) for item in record[name][:1]]
    has_transforms = any(isinstance(item, dict) and "transform" in item for item in elements)
    return has_transforms or "coreModel" in record or ("rooms" in record and "scene_id" not in record)


def _roomplan_object(element: Any, kind: str, frame: Frame) -> SceneObject:
    record = to_record(element, "an element", ("identifier", "dimensions", "transform"))
    columns = record["transform"]
    if isinstance(columns, list) and all(isinstance(column, list) for column in columns):
        columns = [number for column in columns for number in column]
    matrix = np.array(to_vector(columns, "transform", 16)).reshape(4, 4)[:, :3]
    axes = matrix[:3] @ frame.rotation.T
    category = record.get("category") or kind.removesuffix("s")
    label = next(iter(category)) if isinstance(category, dict) else str(category)
    attributes = record.get("attributes")
    for pair in attributes.items() if isinstance(attributes, dict) else ():
        label = _SHARPER.get((pair[0], str(pair[1])), label)
    return SceneObject(
        id=record["identifier"],
        label=label if label.islower() else normalize(label),
        center=tuple(frame.points_from_file(matrix[3])),
        # A wall's or a door's normal may point out of the room, so only furniture has a front.
        facing=math.atan2(axes[2, 1], axes[2, 0]) if kind == "objects" else None,
        **_upright(np.array(to_vector(record["dimensions"], "dimensions")) * frame.scale, axes),
    )


def read_roomplan(record: dict[str, Any], scene_id: str, given: FrameOptions) -> Scene:
    """A structure repeats its rooms' elements at the top, in one frame; its rooms are read only where it does not."""
    frame = Frame(given.up or "y", given.scale or 1.0)
    parts = (
        [record] if record.get("objects") or not isinstance(record.get("rooms"), list) else [record, *record["rooms"]]
    )
    objects: dict[Any, SceneObject] = {}
    for kind in ROOMPLAN_LISTS:
        for part in parts:
            elements = to_record(part, "a room", ()).get(kind, [])
            if not isinstance(elements, list):
                raise InputError(f"{kind} must be a list")
            for number, element in enumerate(elements, 1):
                with located(f"{kind} {number}"):
                    item = _roomplan_object(element, kind, frame)
                    if objects.setdefault(item.id, item) != item and len(parts) == 1:
                        raise InputError(f"the identifier {item.id} is repeated")
        if not objects:
            raise InputError("this RoomPlan scan has no objects: it was stopped before any furniture was captured")
    return Scene(scene_id, list(objects.values()), frame)


def is_arkitscenes(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), list) and "objects" not in record


def read_arkitscenes(record: dict[str, Any], scene_id: str, given: FrameOptions) -> Scene:
    frame, objects = Frame(given.up or "z", given.scale or 1.0), []
    for number, entry in enumerate(record["data"], 1):
        with located(f"ARKitScenes box {number}"):
            entry = to_record(entry, "an entry", ("uid", "segments"))
            box = to_record(entry["segments"], "segments", ("obbaligned",))["obbaligned"]
            box = to_record(box, "obbAligned", ("centroid", "axeslengths", "normalizedaxes"))
            axes = np.array(to_vector(box["normalizedaxes"], "normalizedAxes", 9)).reshape(3, 3) @ frame.rotation.T
            center = tuple(frame.points_from_file(to_vector(box["centroid"], "centroid")))
            size = np.array(to_vector(box["axeslengths"], "axesLengths")) * frame.scale
            objects.append(
                SceneObject(id=entry["uid"], label=entry.get("label"), center=center, **_upright(size, axes))
            )
    return Scene(scene_id.removesuffix("_3dod_annotation"), objects, frame)
