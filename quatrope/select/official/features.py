"""Chat-Scene's and 3DGraphLLM's `.pt` files of boxes and features, as scenes."""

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


def load_tensors(path: PathLike) -> dict[str, Any]:
    """A torch file's dict of tensors and plain values. No code in it is run."""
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
    """`*_attributes.pt`. An object's id is its row, so the all-zero box of an empty mask keeps its place."""
    scenes = {}
    for scan, entry in load_tensors(path).items():
        with located(f"{path}, {scan}"):
            record = to_record(entry, "a scan", ("locs",))
            scenes[scan] = scene_from_boxes(
                record["locs"], record.get("objects"), scene_id=scan, up="z", bottom_centers=False, scale=1
            )
    return scenes


def _by_object(table: dict[str, Any], scene: Scene) -> list[Any]:
    keys = [f"{scene.scene_id}_{str(item.id).zfill(2)}" for item in scene.objects]
    if missing := [key for key in keys if key not in table]:
        raise InputError(f"there is no feature for {missing[0]}")
    return [table[key].flatten() for key in keys]


def _by_scan(table: dict[str, Any], scene: Scene) -> list[Any]:
    """Row k * i + j is the edge to object i's j-th neighbour."""
    edges = table.get(scene.scene_id)
    if edges is None or not len(edges) or len(edges) % len(scene.objects):
        raise InputError(f"there are no edge features for each of the {len(scene.objects)} objects of {scene.scene_id}")
    return list(edges.reshape(len(scene.objects), -1))


def read_feature_scenes(
    paths: Sequence[PathLike] | PathLike,
    features: PathLike | None = None,
    image_features: PathLike | None = None,
    edge_features: PathLike | None = None,
) -> dict[str, Scene]:
    """Scenes from `*_attributes.pt` or any other scene file, with their vectors. A missing vector is an error.

    Args:
        features: `*_uni3d_feats.pt`.
        image_features: `*_videofeats.pt`.
        edge_features: `*_gnn_feats_<k>.pt`.
    """
    files = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    others = [path for path in files if path.suffix != ".pt"]
    scenes = read_scenes(others) if others else {}
    for path in files:
        scenes |= read_attributes(path) if path.suffix == ".pt" else {}
    for name, source in {
        "features": features,
        "image_features": image_features,
        "edge_features": edge_features,
    }.items():
        if source is None:
            continue
        table = load_tensors(source)
        with located(source):
            for scan, scene in scenes.items():
                vectors = (_by_scan if name == "edge_features" else _by_object)(table, scene)
                objects = [
                    replace(item, **{name: vector.float().numpy()})
                    for item, vector in zip(scene.objects, vectors, strict=True)
                ]
                scenes[scan] = replace(scene, objects=objects)
    return scenes
