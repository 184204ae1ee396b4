"""Any supported file, or value, as scenes."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError, located
from ..propose import scans
from .arrays import settle_boxes
from .files import PathLike, json_records, open_text
from .formats.box_table import read_box_table
from .formats.oriented import is_arkitscenes, is_roomplan, read_arkitscenes, read_roomplan
from .formats.ply import read_scannet
from .formats.scans import is_scan
from .formats.spatiallm import ENTITY, read_spatiallm
from .frames import FrameOptions
from .scene import Scene

SUPPORTED = (
    "scene JSON or JSONL, a CSV of boxes, RoomPlan or ARKitScenes JSON, SpatialLM text, a ScanNet scan folder,"
    " a cloud or mesh (PLY, OBJ, GLB, PCD, LAS, XYZ, NPY), or a folder of RGB-D frames"
)
BUILT_SCENES = "scenes.jsonl"


def _from_record(record: Any, name: str, given: FrameOptions) -> Scene:
    if isinstance(record, dict) and is_roomplan(record):
        return read_roomplan(record, name, given)
    if isinstance(record, dict) and is_arkitscenes(record):
        return read_arkitscenes(record, name, given)
    scene = Scene.from_dict(record, name)
    if scene.keeps_frame:  # it is in metres with z up already
        return scene
    settled = settle_boxes(scene.scene_id, scene.objects, given, stated_up="z", stated_metres=True)
    return replace(settled, appearance_encoder=scene.appearance_encoder)


def _read(path: Path, options: scans.ScanOptions) -> Iterator[Scene]:
    suffix, given = path.suffix.lower(), options.frame
    if is_scan(path):
        yield scans.read_scan_scene(path, options)
    elif path.is_dir():
        if (path / BUILT_SCENES).exists():
            yield from _read(path / BUILT_SCENES, options)
        else:
            folders = sorted({mesh.parent for mesh in path.glob("*/*_vh_clean_2.ply")}) or [path]
            yield from (read_scannet(folder, given) for folder in folders)
    elif not path.exists():
        raise InputError(f"{path}: no such file")
    elif suffix in (".csv", ".tsv"):
        yield from read_box_table(path, given)
    elif suffix == ".txt":
        with open_text(path) as file:
            is_layout = any(ENTITY.fullmatch(line) for line in itertools.islice(file, 200))
        yield from [read_spatiallm(path, given)] if is_layout else read_box_table(path, given)
    elif suffix in (".json", ".jsonl", ".ndjson", ""):
        for place, record in json_records(path):
            with located(place):
                scene = _from_record(record, path.stem, given)
            yield scene
    else:
        raise InputError(f"{path}: a {suffix} file is not a scene; expected {SUPPORTED}")


def read_scenes(
    paths: PathLike | Iterable[PathLike],
    *,
    names: bool = True,
    labels: Iterable[str] | None = None,
    detector: scans.Detector | None = None,
    **frame: Any,
) -> dict[str, Scene]:
    """All the scenes in one or several files, by id.

    Args:
        names: whether to name the objects of a raw scan, which downloads an image-text model.
        labels: the names to choose among; by default, the catalogue's.
        detector: finds the objects in a point cloud, in place of the built-in proposer.
        frame: the fields of `FrameOptions`, such as `up="y"` or `scale=0.001`.
    """
    options = scans.ScanOptions(FrameOptions(**frame), names, labels, detector)
    scenes: dict[str, Scene] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for number, scene in enumerate(_read(Path(path), options), 1):
            if scenes.setdefault(scene.scene_id, scene) != scene:
                raise InputError(f"{path}, scene {number}: the scene id {scene.scene_id!r} is repeated")
        if not scenes:
            raise InputError(f"{path}: the file has no scenes")
    return scenes


def read_scene(path: PathLike, scene_id: str | None = None, **options: Any) -> Scene:
    """The one scene of a file, or the one with this id. `options` are those of `read_scenes`."""
    scenes = read_scenes(path, **options)
    if scene_id is None and len(scenes) > 1:
        raise InputError(f"{path}: the file has {len(scenes)} scenes; pass --scene-id, such as {next(iter(scenes))}")
    if scene_id is not None and scene_id not in scenes:
        raise InputError(f"{path}: no scene has the id {scene_id!r}")
    return scenes[scene_id or next(iter(scenes))]


def to_scene(value: Any) -> Scene:
    """A `Scene` as it is, a dict in any of the JSON formats, or a path."""
    if isinstance(value, Scene):
        return value
    if isinstance(value, str | os.PathLike):
        return read_scene(value)
    return _from_record(dict(value) if isinstance(value, Mapping) else value, "scene", FrameOptions())
