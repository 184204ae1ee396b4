"""Scenes from arrays, as detectors give them: boxes, or points with their instances."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..utils.errors import InputError, located
from .boxes import bounding_box
from .frame_inference import infer_frame
from .frame_tilt import own_sizes
from .frames import Frame, FrameOptions, report_inferred
from .scan import to_array
from .scene import Cloud, Scene, SceneObject, check_object_count
from .validation import ObjectId

PICTURE_POINTS = 60_000


def _each(count: int, **columns: Any) -> list[dict[str, Any]]:
    """The given columns, one dict an object."""
    given = {
        name: column.tolist() if hasattr(column, "tolist") else column
        for name, column in columns.items()
        if column is not None
    }
    for name, column in given.items():
        if len(column) != count:
            raise InputError(f"there are {count} objects, and {len(column)} values for their {name}")
    return [{name: column[row] for name, column in given.items()} for row in range(count)]


def settle_boxes(
    scene_id: str,
    objects: Sequence[SceneObject],
    given: FrameOptions,
    *,
    stated_up: str | None = None,
    stated_metres: bool = False,
    height_last: bool = False,
) -> Scene:
    """Bring boxes from a file's frame into ours, working out what `given` leaves unsaid, and logging that.

    Args:
        objects: with the file's own numbers.
        stated_up, stated_metres: what the file's format prescribes. Plain evidence overrules it.
        height_last: whether sizes end with the height, whichever axis is up.

    Returns:
        The scene in metres with z up, with true centres. Its `frame` leads back to the file's.

    Raises:
        InputError: if the frame is in doubt. The message names the flags that settle it.
    """
    check_object_count(len(objects))
    frame, bottom_centers, enclosing, slope = infer_frame(objects, given, stated_up, stated_metres, height_last)
    report_inferred(scene_id, frame, given, bottom_centers, slope)
    if frame == Frame() and not bottom_centers:
        return Scene(scene_id, objects)
    centers = frame.points_from_file([item.center for item in objects])
    sizes = np.array([item.size for item in objects])
    sizes = sizes * frame.scale if height_last else frame.sizes_from_file(sizes)
    yaws = [None if item.yaw is None else frame.yaw_from_file(item.yaw) for item in objects]
    facings = [None if item.facing is None else frame.heading_from_file(item.facing) for item in objects]
    if enclosing:
        sizes = own_sizes(sizes, np.array([yaw or 0.0 for yaw in yaws]), frame.rotation @ frame.permutation.T)
    if bottom_centers:
        centers[:, 2] += sizes[:, 2] / 2
    objects = [
        replace(item, center=center, size=size, yaw=yaw, facing=facing)
        for item, center, size, yaw, facing in zip(objects, centers, sizes, yaws, facings, strict=True)
    ]
    # Printed without its frame, a mirrored room would bear no sign that it is one.
    return Scene(scene_id, objects, frame, keeps_frame=frame.left_handed)


def scene_from_boxes(
    boxes: Any,
    labels: Sequence[str] | None = None,
    *,
    ids: Sequence[ObjectId] | None = None,
    colors: Any = None,
    facings: Any = None,
    scores: Any = None,
    features: Any = None,
    scene_id: str = "scene",
    up: str | None = None,
    scale: float | None = None,
    left_handed: bool = False,
    bottom_centers: bool | None = None,
    level: bool | None = None,
) -> Scene:
    """A scene from a detector's boxes.

    Args:
        boxes: [N, 6] a centre and a full size, or [N, 7] with a yaw in radians as well.
        labels, ids, colors, facings, scores, features: one for each box. Ids are by default the rows.
        scene_id: the id that the scene gets.
        up, scale, left_handed, bottom_centers, level: as for `read_scenes`. What is None is worked out.

    Returns:
        The scene. Its answers are in the boxes' axes and units, and give true centres.

    Example:
        >>> import quatrope
        >>> boxes = [[2, 3, 0.4, 1.5, 0.7, 0.8], [2, 2.3, 0.45, 0.5, 0.5, 0.9]]
        >>> [item.label for item in quatrope.scene_from_boxes(boxes, ["desk", "chair"]).objects]
        ['desk', 'chair']
    """
    boxes = to_array(boxes, "boxes")
    check_object_count(len(boxes) if boxes.ndim else 0)
    if boxes.ndim != 2 or boxes.shape[1] not in (6, 7):
        raise InputError(f"boxes must have the shape [N, 6] or [N, 7], not {list(boxes.shape)}")
    yaws = boxes[:, 6] if boxes.shape[1] == 7 else None
    columns = _each(
        len(boxes), id=ids, label=labels, color=colors, yaw=yaws, facing=facings, score=scores, features=features
    )
    objects = []
    for row, (box, fields) in enumerate(zip(boxes, columns, strict=True)):
        with located(f"box {row}"):
            objects.append(SceneObject.from_dict({"id": row, "center": box[:3], "size": box[3:6]} | fields))
    return settle_boxes(scene_id, objects, FrameOptions(up, scale, left_handed, bottom_centers, level))


def instance_members(instances: np.ndarray, finite: np.ndarray) -> dict[int, np.ndarray]:
    """By the id of each instance, its rows among the `finite` [P] points. `instances` are ids [P] or masks [N, P]."""
    count = len(finite)
    if instances.ndim == 2 and instances.shape[1] == count:
        check_object_count(len(instances))
        ids, members = list(range(len(instances))), [np.flatnonzero(mask > 0.5) for mask in instances]
    elif instances.shape == (count,):
        order = np.argsort(instances, kind="stable")
        order = order[instances[order] >= 0]
        numbers, starts = np.unique(instances[order], return_index=True)
        check_object_count(len(numbers))
        ids, members = [int(each) for each in numbers], np.split(order, starts[1:])
    else:
        raise InputError(f"instances must be ids [{count}] or masks [N, {count}], not {list(instances.shape)}")
    places = np.cumsum(finite) - 1
    found = {number: places[rows[finite[rows]]] for number, rows in zip(ids, members, strict=True)}
    if empty := [number for number, rows in found.items() if not len(rows)]:
        raise InputError(f"instance {empty[0]} has no points; leave it out")
    return found


def objects_from_members(
    cloud: Cloud,
    members: Mapping[int, np.ndarray],
    labels: Sequence[str] | Mapping[int, str] | None = None,
    ids: Sequence[ObjectId] | None = None,
    scores: Any = None,
    features: Any = None,
) -> list[SceneObject]:
    """The box and the mean colour of each of `instance_members`, with what else is given of it."""
    names = [labels.get(number) for number in members] if isinstance(labels, Mapping) else labels
    columns, objects = _each(len(members), id=ids, label=names, score=scores, features=features), []
    for (number, rows), fields in zip(members.items(), columns, strict=True):
        center, size = bounding_box(cloud.points[rows])
        color = None if cloud.colors is None else cloud.colors[rows].mean(axis=0).round()
        box = {"id": number, "center": center.round(6), "size": size.round(6), "color": color}
        objects.append(SceneObject.from_dict(box | fields))
    return objects


def picture_cloud(cloud: Cloud) -> Cloud:
    """As many of the points as a picture shows."""
    if len(cloud.points) <= PICTURE_POINTS:
        return cloud
    rows = np.random.default_rng(0).choice(len(cloud.points), PICTURE_POINTS, replace=False)
    return Cloud(cloud.points[rows], None if cloud.colors is None else cloud.colors[rows])
