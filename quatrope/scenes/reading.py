"""Any supported file, or value, as scenes."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError, located
from .arrays import Detector, settle_boxes
from .files import PathLike, json_records, open_text
from .formats.box_table import read_box_table
from .formats.oriented import is_arkitscenes, is_roomplan, read_arkitscenes, read_roomplan
from .formats.ply import read_ply, read_scannet
from .formats.spatiallm import ENTITY, read_spatiallm
from .frames import Frame
from .scene import Scene

SUPPORTED = (
    "scene JSON or JSONL, a CSV of boxes, RoomPlan or ARKitScenes JSON, SpatialLM text, a PLY, or a ScanNet scan folder"
)
BUILT_SCENES = "scenes.jsonl"


def _from_record(record: Any, name: str, up: str | None, scale: float | None) -> Scene:
    if isinstance(record, dict) and is_roomplan(record):
        return read_roomplan(record, name, Frame(up or "y", scale or 1.0))
    if isinstance(record, dict) and is_arkitscenes(record):
        return read_arkitscenes(record, name, Frame(up or "z", scale or 1.0))
    scene = Scene.from_dict(record, name)
    return settle_boxes(scene.scene_id, scene.objects, up or "z", scale, stated_metres=True)


def _read(path: Path, up: str | None, scale: float | None, detector: Detector | None) -> Iterator[Scene]:
    suffix = path.suffix.lower()
    if path.is_dir():
        if (path / BUILT_SCENES).exists():
            yield from _read(path / BUILT_SCENES, up, scale, detector)
        else:
            yield from map(read_scannet, sorted({mesh.parent for mesh in path.glob("*/*_vh_clean_2.ply")}) or [path])
    elif not path.exists():
        raise InputError(f"{path}: no such file")
    elif suffix == ".ply":
        yield read_ply(path, up=up, scale=scale, detector=detector)
    elif suffix in (".csv", ".tsv"):
        yield from read_box_table(path, up, scale)
    elif suffix == ".txt":
        with open_text(path) as file:
            is_layout = any(ENTITY.fullmatch(line) for line in itertools.islice(file, 200))
        yield from [read_spatiallm(path, up, scale)] if is_layout else read_box_table(path, up, scale)
    elif suffix in (".json", ".jsonl", ".ndjson", ""):
        for place, record in json_records(path):
            with located(place):
                scene = _from_record(record, path.stem, up, scale)
            yield scene
    else:
        raise InputError(f"{path}: a {suffix} file is not a scene; expected {SUPPORTED}")


def read_scenes(
    paths: PathLike | Iterable[PathLike],
    *,
    up: str | None = None,
    scale: float | None = None,
    detector: Detector | None = None,
) -> dict[str, Scene]:
    """All the scenes in one or several files, by id.

    Args:
        up: the file's axis that points up, such as "y", for formats that state none.
        scale: the metres in one of the file's units.
        detector: finds the objects in a point cloud, in place of the built-in proposer.
    """
    Frame(up or "z", 1.0 if scale is None else scale)
    scenes: dict[str, Scene] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for number, scene in enumerate(_read(Path(path), up, scale, detector), 1):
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
    return _from_record(dict(value) if isinstance(value, Mapping) else value, "scene", None, None)
