"""Name the objects that a file's instance ids, or a detector's masks, mark out."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from ..language.image_text import image_tower
from ..scenes.scan import Photo
from ..scenes.scene import Cloud
from .appearance import embed_groups, take_views
from .candidates import Groups
from .examination import Examined, fitted_weights, names_of
from .rooms import Room, find_rooms


def _name_masks(
    room: Room, masks: Sequence[np.ndarray], photos: Sequence[Photo], labels: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """The `label`, `label_scores` and `appearance` of each of `masks`, which are rows of the room's points."""
    patches, weights = room.numbers[room.owners], fitted_weights()
    numbers, columns = np.repeat(np.arange(len(masks)), list(map(len, masks))), patches[np.concatenate(masks)]
    shares = (1 / np.bincount(patches)[columns]).astype(np.float32)
    members = coo_array((shares, (numbers, columns)), (len(masks), len(room.patches))).tocsr()
    boxes = np.array([[*room.points[rows].min(axis=0), *room.points[rows].max(axis=0)] for rows in masks])
    groups = Groups.of(room, members, boxes)
    embeddings = embed_groups(take_views(room, photos, members, boxes), members)
    signs = dict.fromkeys(weights["shape"], np.zeros(len(masks)))  # a given mask is as whole as any other
    return names_of(Examined(room, groups, signs, embeddings), labels, weights, structure=True)


def name_instances(
    cloud: Cloud, masks: Sequence[np.ndarray], photos: Sequence[Photo] = (), labels: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """The `label`, `label_scores` and `appearance` of each of `masks`, which are rows of the cloud's points."""
    image_tower()  # a model that cannot be fetched fails before the work, not after it
    names: list[dict[str, Any]] = [{}] * len(masks)
    most = np.zeros(len(masks))
    for room in find_rooms(cloud.points, cloud.colors):
        places = np.full(len(cloud.points), -1)
        places[room.rows] = np.arange(len(room.rows))
        parts = [places[rows][places[rows] >= 0] for rows in masks]
        # A mask that spans several rooms is named in the one that has most of it.
        own = [number for number, rows in enumerate(parts) if len(rows) > most[number]]
        if own:
            found = _name_masks(room, [parts[number] for number in own], photos, labels)
            for number, fields in zip(own, found, strict=True):
                names[number], most[number] = fields, len(parts[number])
    return names
