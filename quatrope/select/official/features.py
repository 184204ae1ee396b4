"""Chat-Scene's and 3DGraphLLM's `.pt` files of boxes and features, as scenes."""

import logging
import os
import pickle
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ...reading import read_scenes
from ...scenes import Scene, scene_from_boxes
from ...scenes.scene import to_record
from ...utils.errors import InputError, located
from ...utils.files import PathLike

logger = logging.getLogger(__name__)

# ScanNet lists this scan's 31 objects twice, and features computed from its true segments have the second ids.
DOUBLED_SCAN, DOUBLED_OBJECTS = "scene0217_00", 31


def load_tensors(path: PathLike) -> dict[str, Any]:
    """Read a torch file without running any code in it.

    Args:
        path: a `.pt` or `.pth` file.

    Returns:
        Its dict of tensors and plain values.
    """
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError):
        raise InputError(
            f"{path}: not a whole torch file of tensors and plain values; any other kind could run code"
        ) from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a dict")
    return content


def read_attributes(path: PathLike) -> dict[str, Scene]:
    """Read a file of boxes and labels.

    Args:
        path: `*_attributes.pt`.

    Returns:
        The scenes by id. An object's id is its row, so the all-zero box of an empty mask keeps its place.
    """
    scenes = {}
    for scan, entry in load_tensors(path).items():
        with located(f"{path}, {scan}"):
            record = to_record(entry, "a scan", ("locs",))
            scenes[scan] = scene_from_boxes(
                record["locs"], record.get("objects"), scene_id=scan, up="z", bottom_centers=False, scale=1
            )
    return scenes


def _entry(table: dict[str, Any], key: str) -> torch.Tensor | None:
    if (value := table.get(key)) is not None and not isinstance(value, torch.Tensor):
        raise InputError(f"{key} holds a {type(value).__name__}, not a tensor; is this a file of features?")
    return value


def _object_vectors(table: dict[str, Any], scene: Scene) -> list[torch.Tensor | None]:
    """Each object's vector, from a table keyed `<scan>_<id>`."""
    ids = [item.id for item in scene.objects]
    if scene.scene_id == DOUBLED_SCAN and not any(f"{DOUBLED_SCAN}_{n:02d}" in table for n in range(DOUBLED_OBJECTS)):
        ids = [each + DOUBLED_OBJECTS if isinstance(each, int) else each for each in ids]
    return [_entry(table, f"{scene.scene_id}_{str(each).zfill(2)}") for each in ids]


def _edge_vectors(table: dict[str, Any], scene: Scene) -> list[torch.Tensor | None]:
    """Each object's edges end to end, from a table whose row k * i + j is the edge to object i's j-th neighbour."""
    edges, count = _entry(table, scene.scene_id), len(scene.objects)
    if edges is None or not len(edges):
        return [None] * count
    if len(edges) % count:
        raise InputError(
            f"{scene.scene_id} has {len(edges)} edges, which its {count} objects cannot share equally;"
            " use the files of one segmentation"
        )
    return list(edges.reshape(count, -1))


def read_feature_scenes(
    attributes: Sequence[PathLike] | PathLike,
    features: PathLike | None = None,
    image_features: PathLike | None = None,
    edge_features: PathLike | None = None,
) -> dict[str, Scene]:
    """Read Chat-Scene's or 3DGraphLLM's published files as scenes whose objects carry their vectors.

    A vector that a file lacks is None in its object, and one warning counts them all.

    Args:
        attributes: `*_attributes.pt`, or any other scene file, or a list of them.
        features: `*_uni3d_feats.pt`.
        image_features: `*_videofeats.pt`.
        edge_features: `*_gnn_feats_<k>.pt`, which only the 3DGraphLLM layout needs.

    Returns:
        The scenes, by id.

    Example:
        >>> import tempfile, torch
        >>> folder = tempfile.mkdtemp()
        >>> torch.save({"scan": {"objects": ["chair"], "locs": torch.ones(1, 6)}}, f"{folder}/attributes.pt")
        >>> torch.save({"scan_00": torch.ones(1024)}, f"{folder}/feats.pt")
        >>> scenes = quatrope.read_feature_scenes(f"{folder}/attributes.pt", f"{folder}/feats.pt", f"{folder}/feats.pt")
        >>> len(scenes["scan"].objects[0].features)
        1024
    """
    files = [Path(path) for path in ([attributes] if isinstance(attributes, str | os.PathLike) else attributes)]
    others = [path for path in files if path.suffix != ".pt"]
    scenes = read_scenes(others) if others else {}
    for path in files:
        scenes |= read_attributes(path) if path.suffix == ".pt" else {}

    counts, total = [], sum(len(scene.objects) for scene in scenes.values())
    for name, source in {
        "features": features,
        "image_features": image_features,
        "edge_features": edge_features,
    }.items():
        if source is None:
            continue
        table, absent = load_tensors(source), []
        for scan, scene in scenes.items():
            with located(source):
                vectors = (_edge_vectors if name == "edge_features" else _object_vectors)(table, scene)
            objects = []
            for item, vector in zip(scene.objects, vectors, strict=True):
                place = f"{scan}, object {item.id}"
                absent += [place] * (vector is None)
                with located(f"{source}, {place}"):
                    numbers = None if vector is None else vector.detach().flatten().float().numpy()
                    objects.append(replace(item, **{name: numbers}))  # type: ignore[arg-type]
            scenes[scan] = replace(scene, objects=objects)
        if absent:
            counts.append(f"{source} lacks {len(absent):,} of {total:,} objects (first: {absent[0]})")
    if counts:
        logger.warning("some vectors are marked absent: %s", "; ".join(counts))
    return scenes
