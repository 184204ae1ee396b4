"""The object tokens of the Chat-Scene and 3DGraphLLM layouts, which take a scene's centres as they are given."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from ..scenes.boxes import iou
from ..scenes.scene import Scene, object_vectors
from ..utils.errors import InputError, located
from .roles import Role

logger = logging.getLogger(__name__)

MIN_NEIGHBOR_DISTANCE = 0.01  # metres
DUPLICATE_IOU = 0.99


def nearest_neighbors(scene: Scene, count: int, skip_duplicates: bool = True) -> np.ndarray:
    """Each object's nearest neighbours by centre, leaving out those within a centimetre.

    Args:
        scene: the room.
        count: how many neighbours an object has.
        skip_duplicates: a box that a later one repeats, as a detector's often do, is nobody's neighbour.

    Returns:
        [N, count] rows of the scene, the nearest first.

    Example:
        >>> scene = quatrope.scene_from_boxes([[x, 0, 0.5, 1, 1, 1] for x in (0, 2, 5)], up="z", scale=1)
        >>> nearest_neighbors(scene, 1).tolist()
        [[1], [0], [1]]
    """
    boxes = np.array([(*item.center, *item.size) for item in scene.objects], np.float32)
    distances = np.linalg.norm(boxes[:, None, :3] - boxes[:, :3], axis=-1)
    distances[distances < MIN_NEIGHBOR_DISTANCE] = np.inf
    if skip_duplicates:
        # The all-zero boxes of empty masks overlap nothing.
        repeated = np.triu(iou(boxes, boxes) > DUPLICATE_IOU, 1).any(axis=1) & boxes[:, 3:].all(axis=1)
        distances[:, repeated] = np.inf
    if (np.isfinite(distances).sum(axis=1) < count).any():
        raise InputError(f"the 3DGraphLLM layout needs {count} neighbours for each object")
    return distances.argsort(axis=1, kind="stable")[:, :count]


@cache
def _warn_once_of_absent(name: str) -> None:
    logger.warning("the model reads %s, and no object of a scene has any; see read_feature_scenes", name)


def _vectors(scene: Scene, name: str, size: int, settings: Mapping[str, Any]) -> np.ndarray:
    """[N, size], zero for an absent vector where the model was trained to expect that."""
    vectors, present = object_vectors(scene, name, size, required=False)
    if present.all():
        return vectors
    if not (settings["converted"] or settings["absent_embeddings"]):
        raise InputError(
            f"scene {scene.scene_id!r}, object {scene.objects[int(present.argmin())].id!r}: the model needs {size}"
            f" {name}, and it has none; only a model trained with absent_embeddings can do without"
        )
    if not present.any():
        if name == "features":
            raise InputError(
                f"scene {scene.scene_id!r}: the model knows objects by their {size} features, and no object has any;"
                " read the scene with read_feature_scenes"
            )
        _warn_once_of_absent(name)
    return vectors


def feature_tokens(
    scene: Scene, order: np.ndarray, settings: Mapping[str, Any]
) -> tuple[dict[str, np.ndarray], list[tuple[int, Role]]]:
    """The objects' arrays, and the tokens that stand for them in the prompt.

    Args:
        scene: the room.
        order: [N] all of the scene's rows, in the order in which the prompt shows them.
        settings: those of a `QuatRoPEProcessor`.

    Returns:
        The arrays under the names that the model takes, and for each token its role and its row in them.

    Example:
        >>> item = {"id": 0, "center": [0, 0, 1], "size": [1, 1, 1], "features": [1], "image_features": [1]}
        >>> settings = {"layout": "chat_scene", "feature_size": 1, "image_feature_size": 1}
        >>> _, tokens = feature_tokens(quatrope.Scene.from_dict({"objects": [item]}), np.arange(1), settings)
        >>> [role.name for _, role in tokens]
        ['ID', 'FEATURES', 'IMAGE']
    """
    arrays = {
        "object_centers": np.array([item.center for item in scene.objects], np.float32)[order],
        "object_features": _vectors(scene, "features", settings["feature_size"], settings)[order],
        "object_image_features": _vectors(scene, "image_features", settings["image_feature_size"], settings)[order],
    }
    if settings["layout"] == "chat_scene":
        return arrays, [(place, role) for place in range(len(order)) for role in (Role.ID, Role.FEATURES, Role.IMAGE)]

    count, size = settings["num_neighbors"], settings["edge_feature_size"]
    arrays["object_edge_features"] = _vectors(scene, "edge_features", count * size, settings)[order].reshape(-1, size)
    # Neighbours are found in the scene's own order, in which the edge vectors were computed.
    with located(f"scene {scene.scene_id!r}"):
        neighbors = order.argsort()[nearest_neighbors(scene, count, not settings["legacy_layout"])[order]]
    tokens = []
    for place, own in enumerate(neighbors.tolist()):
        tokens += [(place, Role.ID), (place, Role.IMAGE)]
        for edge, neighbor in enumerate(own, place * count):
            tokens += [(place, Role.FEATURES), (edge, Role.EDGE), (neighbor, Role.FEATURES)]
    return arrays, tokens
