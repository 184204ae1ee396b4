"""Find and name the objects of an upright cloud.

cloud -> rooms -> patches -> candidate groups -> views -> appearances -> names -> the groups that are whole objects
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from ..language.image_text import image_tower
from ..scenes.boxes import bounding_box, turn
from ..scenes.scan import Photo
from ..scenes.scene import Cloud, SceneObject
from ..utils.errors import InputError
from .appearance import room_size
from .candidates import choose
from .examination import Examined, Weights, examine, fitted_weights, look_at, names_of, weighted
from .rooms import Room, find_rooms
from .structure import find_structure

LEAST_POINTS = 150
MOST_OBJECTS = 100  # in a room of the usual size
# The score of an object that is kept, that one object at least must have, and of one that is no part of a wall.
LEAST_SCORE, CREDIBLE, SURE = 0.03, 0.15, 0.4


def _object(
    room: Room, patches: np.ndarray, center: np.ndarray, size: np.ndarray, yaw: float, **fields: Any
) -> SceneObject:
    """`center` and `yaw` are in the room's frame."""
    color = None
    if room.surfels.colors is not None:
        color = room.surfels.colors[np.isin(room.numbers, patches)].mean(axis=0).round()
    place = tuple(room.to_scan(center).round(3))
    return SceneObject(0, place, tuple(size.round(3)), color=color, yaw=round(room.yaw + yaw, 4) or None, **fields)


def choose_objects(found: Examined, labels: Sequence[str], weights: Weights, most: int) -> list[SceneObject]:
    """At most `most` objects, best first and then the room's shell. They are named if they were looked at."""
    room, named = found.room, found.embeddings is not None and len(found.groups) > 0
    scores = expit(weighted(found.named_signs(weights), weights["whole"])) if named else found.shape_scores(weights)
    rows, scores = choose(found.groups, room.patches.areas, scores, LEAST_SCORE, most)
    groups, shell = found.groups[rows], []
    for label, patches, yaw in find_structure(room, groups.members.T @ (scores > SURE) > 0):
        center, size = bounding_box(turn(room.surfels.points[np.isin(room.numbers, patches)], -yaw))
        shell.append(_object(room, patches, turn(center, yaw), size, yaw, label=label))
    names = list(names_of(found, labels, weights, structure=False)) if named else [{}] * len(found.groups)
    objects = []
    for number, (box, voted) in enumerate(zip(groups.boxes, groups.voted, strict=True)):
        low, high = np.split(box + weights["box"]["voted"] * (voted - box), 2)
        fields = names[rows[number]] | {"score": round(scores[number], 3)}
        objects.append(_object(room, groups.members[[number]].indices, (low + high) / 2, high - low, 0.0, **fields))
    return objects[: max(most - len(shell), 1)] + shell


def propose(
    cloud: Cloud, photos: Sequence[Photo] = (), labels: Sequence[str] = (), names: bool = True
) -> list[SceneObject]:
    """The objects of a cloud in metres with z up, and then its floor, ceiling and walls.

    Args:
        photos: posed in the cloud's frame. Without them, objects are looked at in renders.
        labels: the names to choose among; by default, the catalogue's.
        names: without it, only the floor, the ceiling and the walls get labels, and nothing is downloaded.

    Returns:
        Objects whose `score` is about the chance that the box is a whole object's. A few of low score overlap others.
    """
    if len(cloud.points) < LEAST_POINTS:
        raise InputError(f"the scan has only {len(cloud.points)} points, too few to find objects in")
    if names:
        image_tower()  # a model that cannot be fetched fails before the work, not after it
    weights, objects = fitted_weights(), []
    for room in find_rooms(cloud.points, cloud.colors):
        found = look_at(examine(room), photos, weights) if names else examine(room)
        objects += choose_objects(found, labels, weights, int(MOST_OBJECTS * room_size(room)))
    if all((item.score or 0) < CREDIBLE for item in objects):
        raise InputError("the scan has no objects: nothing stands out from its floor and walls")
    objects.sort(key=lambda item: -(item.score or 0))
    return [replace(item, id=number) for number, item in enumerate(objects)]
