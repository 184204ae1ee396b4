"""Scenes from arrays, as detectors give them: boxes, or points with or without instances."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError, located
from .boxes import bounding_box
from .frames import Frame
from .inference import scale_of_boxes, scale_of_cloud, up_of_boxes, up_of_cloud
from .scene import Cloud, ObjectId, Scene, SceneObject, check_object_count

MAX_POINTS = 20_000_000
PICTURE_POINTS = 60_000

# Takes a cloud in metres with z up, and finds its objects in the same frame.
Detector = Callable[[Cloud], Sequence[SceneObject]]


def _array(values: Any, name: str) -> np.ndarray:
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array of numbers")
    return array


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
    up: str | None,
    scale: float | None,
    *,
    stated_metres: bool = False,
    height_last: bool = False,
) -> Scene:
    """Bring boxes from a file's frame into ours, working out what `up` and `scale` leave unsaid.

    With `height_last`, sizes end with the height whichever axis is up.
    """
    check_object_count(len(objects))
    centers, sizes = np.array([item.center for item in objects]), np.array([item.size for item in objects])
    labels = [item.label for item in objects]
    frame = Frame(up or up_of_boxes(centers, sizes, labels, height_last), 1.0 if scale is None else scale)
    if scale is None:
        heights = sizes[:, 2] if height_last else frame.sizes_from_file(sizes)[:, 2]
        levels = frame.points_from_file(centers)[:, 2]
        height = float((levels + heights / 2).max() - (levels - heights / 2).min())
        frame = Frame(frame.up, scale_of_boxes(sizes, labels, height, stated_metres))
    if frame != Frame():
        sizes = sizes * frame.scale if height_last else frame.sizes_from_file(sizes)
        boxes = zip(objects, frame.points_from_file(centers), sizes, strict=True)
        objects = [replace(item, center=center, size=size) for item, center, size in boxes]
    return Scene(scene_id, objects, frame)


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
) -> Scene:
    """`boxes` [N, 6 or 7] hold a centre, a full size and optionally a yaw. Ids are by default the rows."""
    boxes = _array(boxes, "boxes")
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
    return settle_boxes(scene_id, objects, up, scale)


def _colors(colors: Any, count: int) -> np.ndarray:
    """[P, 3] from 0 to 255. Floats up to 1, and 16-bit values, are scaled."""
    colors = _array(colors, "colors")
    if colors.shape != (count, 3):
        raise InputError(f"colors must have the shape [{count}, 3], not {list(colors.shape)}")
    if colors.dtype == np.uint8:
        return colors
    most = np.nanmax(colors)
    factor = 255 if colors.dtype.kind == "f" and most <= 1 else 255 / 65535 if most > 255 else 1
    return np.nan_to_num(colors * np.float32(factor)).clip(0, 255).round().astype(np.uint8)


def _members(instances: np.ndarray, count: int) -> tuple[list[int], list[np.ndarray]]:
    """The id of each instance, and the indices of its points."""
    if instances.ndim == 2 and instances.shape[1] == count:
        check_object_count(len(instances))
        return list(range(len(instances))), [np.flatnonzero(mask > 0.5) for mask in instances]
    if instances.shape != (count,):
        raise InputError(f"instances must be ids [{count}] or masks [N, {count}], not {list(instances.shape)}")
    order = np.argsort(instances, kind="stable")
    order = order[instances[order] >= 0]
    ids, starts = np.unique(instances[order], return_index=True)
    check_object_count(len(ids))
    return [int(each) for each in ids], np.split(order, starts[1:])


def scene_from_points(
    points: Any,
    instances: Any = None,
    labels: Sequence[str] | Mapping[int, str] | None = None,
    *,
    colors: Any = None,
    ids: Sequence[ObjectId] | None = None,
    scores: Any = None,
    features: Any = None,
    detector: Detector | None = None,
    scene_id: str = "scene",
    up: str | None = None,
    scale: float | None = None,
) -> Scene:
    """A scene from `points` [P, 3]. Points that are not finite, which scanners write for a miss, are left out.

    Args:
        instances: an id for each point [P], negative for none; or masks [N, P]. Without them, `detector` finds the
            objects, and by default that is `propose`.
        labels, ids, scores, features: one for each instance, in the order of the masks or of rising ids. `labels` may
            instead map an id to its label.
    """
    points = _array(points, "points")
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"points must have the shape [P, 3], not {list(points.shape)}")
    if len(points) > MAX_POINTS:
        raise InputError(f"there are {len(points):,} points, and the limit is {MAX_POINTS:,}; thin the cloud")
    finite = np.isfinite(points).all(axis=1)
    if not finite.any():
        raise InputError("the scan has no points, and so no objects")
    colors = None if colors is None else _colors(colors, len(points))
    shown = np.flatnonzero(finite)
    shown = (
        shown if len(shown) <= PICTURE_POINTS else np.random.default_rng(0).choice(shown, PICTURE_POINTS, replace=False)
    )
    sample = points[shown].astype(float)
    frame = Frame(up or up_of_cloud(sample), 1.0 if scale is None else scale)
    if scale is None:
        frame = Frame(frame.up, scale_of_cloud(frame.points_from_file(sample)))
    picture = Cloud(frame.points_from_file(sample), None if colors is None else colors[shown])

    if instances is None or detector is not None:
        from .proposer import propose  # scipy is slow to import

        cloud = Cloud(frame.points_from_file(points[finite]), None if colors is None else colors[finite])
        return Scene(scene_id, (detector or propose)(cloud), frame, picture)

    numbers, members = _members(_array(instances, "instances"), len(points))
    names = [labels.get(number) for number in numbers] if isinstance(labels, Mapping) else labels
    objects = []
    for number, rows, fields in zip(
        numbers, members, _each(len(numbers), id=ids, label=names, score=scores, features=features), strict=True
    ):
        rows = rows[finite[rows]]
        if not len(rows):
            raise InputError(f"instance {number} has no points; leave it out")
        center, size = bounding_box(frame.points_from_file(points[rows]))
        color = None if colors is None else colors[rows].mean(axis=0).round()
        objects.append(
            SceneObject.from_dict(
                {"id": number, "center": center.round(6), "size": size.round(6), "color": color} | fields
            )
        )
    return Scene(scene_id, objects, frame, picture)
