"""Any supported file, or value, as scenes."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from .propose import scans
from .scenes.formats.box_json import is_object, json_drafts, loose_drafts
from .scenes.formats.box_table import read_box_table
from .scenes.formats.fields.records import Draft, finish
from .scenes.formats.oriented import is_arkitscenes, is_roomplan, read_arkitscenes, read_roomplan
from .scenes.formats.ply import read_scannet
from .scenes.formats.scans import is_scan
from .scenes.formats.spatiallm import ENTITY, read_spatiallm
from .scenes.formats.tables import TABLES
from .scenes.formats.usdz import read_roomplan_usdz
from .scenes.frames import FrameOptions
from .scenes.scene import Scene
from .utils.errors import InputError, located
from .utils.files import PathLike, json_records, open_text

SUPPORTED = (
    "JSON, a CSV or a workbook of boxes, RoomPlan JSON or USDZ, ARKitScenes JSON, SpatialLM text, a ScanNet scan"
    " folder, a cloud or mesh (PLY, OBJ, GLB, PCD, LAS, XYZ, NPY), or a folder of RGB-D frames"
)
BUILT_SCENES = "scenes.jsonl"


def _lists_key(value: Any, key: str, depth: int = 2) -> bool:
    """Whether the first member of any list in `value`, or in such a member, has this key."""
    firsts = [item[0] for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    return any(key in first or (depth > 1 and _lists_key(first, key, depth - 1)) for first in firsts)


def _apple_scene(record: Any, name: str, given: FrameOptions) -> Scene | None:
    """Other files have `rooms`, `transform` or `data` too, so each format is told by its elements' keys as well."""
    if not isinstance(record, dict):
        return None
    if is_roomplan(record) and ("coreModel" in record or _lists_key(record, "identifier")):
        return read_roomplan(record, name, given)
    if is_arkitscenes(record) and _lists_key(record, "segments"):
        return read_arkitscenes(record, name, given)
    return None


def _json_scenes(
    source: str | None, name: str, records: Iterable[tuple[str, Any]], given: FrameOptions
) -> Iterator[Scene]:
    """The scenes of JSON values, each of which is a scene or else one object. A value in memory has no `source`."""
    drafts: list[Draft] = []
    objects: list[tuple[str, Any]] = []
    for place, record in records:
        with located(place) if source else nullcontext():
            if scene := _apple_scene(record, name, given):
                yield scene
            elif objects or (not drafts and is_object(record)):
                objects.append((place.removeprefix(f"{source}, "), record))
            else:
                drafts += json_drafts(place, name, record, given)
    if objects:
        with located(source) if source else nullcontext():
            drafts += loose_drafts(source or name, name, objects, given)
    yield from finish(source or name, drafts, given)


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
    elif suffix == ".usdz":
        yield read_roomplan_usdz(path, given)
    elif suffix in TABLES:
        yield from read_box_table(path, given)
    elif suffix == ".txt":
        with open_text(path) as file:
            is_layout = any(ENTITY.fullmatch(line) for line in itertools.islice(file, 200))
        yield from [read_spatiallm(path, given)] if is_layout else read_box_table(path, given)
    elif suffix in (".json", ".jsonl", ".ndjson", ""):
        yield from _json_scenes(str(path), path.stem, json_records(path), given)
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
    """A `Scene` as it is, a dict in any of the JSON formats, a list of objects, or a path."""
    if isinstance(value, Scene):
        return value
    if isinstance(value, str | os.PathLike):
        return read_scene(value)
    if isinstance(value, list | tuple) and value:
        records = [(f"object {number}", item) for number, item in enumerate(value, 1)]
    else:
        records = [("scene", dict(value) if isinstance(value, Mapping) else value)]
    scene, *others = _json_scenes(None, "scene", records, FrameOptions())
    if others:
        raise InputError(f"there are {len(others) + 1} scenes, such as {scene.scene_id!r}; pass one of them")
    return scene
