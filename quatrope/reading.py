"""Any supported file, or value, as scenes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .propose import scans
from .scenes.formats.json_files import json_scenes
from .scenes.formats.registry import format_names, format_of
from .scenes.formats.scans import reading
from .scenes.frames import FrameOptions
from .scenes.scene import Scene
from .scenes.validation import composed
from .utils.errors import InputError
from .utils.files import PathLike


def _numbered(objects: Iterable[Any]) -> list[tuple[str, Any]]:
    return [(f"object {number}", item) for number, item in enumerate(objects, 1)]


def _read(path: Path, options: scans.ScanOptions) -> Iterable[Scene]:
    if not path.exists():
        raise InputError(f"{path}: no such file")
    found = format_of(path)
    if found is None:
        raise InputError(
            f"{path}: a {path.suffix.lower()} file is not a scene; expected boxes ({format_names('boxes', 'scenes')})"
            f" or points ({format_names('points')})"
        )
    if found.kind == "points":
        return [scans.read_scan_scene(path, options)]
    if found.kind == "boxes":
        with reading(path, found):
            records = [(f"{path}, {place}", item) for place, item in _numbered(found.read(path))]
        return json_scenes(str(path), path.stem, records, options.frame)
    scenes = found.read(path, options.frame)
    return [scenes] if isinstance(scenes, Scene) else scenes


def read_scenes(
    paths: PathLike | Iterable[PathLike],
    *,
    up: str | None = None,
    scale: float | None = None,
    left_handed: bool = False,
    bottom_centers: bool | None = None,
    level: bool | None = None,
    mesh_frame: bool = False,
    names: bool = True,
    labels: Iterable[str] | None = None,
    detector: scans.Detector | None = None,
) -> dict[str, Scene]:
    """Read all the scenes in one or several files. What is left as None is worked out from each scene.

    Args:
        paths: files or folders of boxes, points or RGB-D frames, in any registered format.
        up: the file's axis that points up: `"z"`, `"y"`, `"-y"` and so on.
        scale: the metres in one of its units.
        left_handed: whether its axes are left-handed, as Unity's are.
        bottom_centers: whether a box's position is the centre of its bottom face, as in mmdet3d.
        level: whether to level boxes that stand on a slope.
        mesh_frame: whether a ScanNet scan's answers are in the frame of its mesh, not the aligned one.
        names: whether to name the objects of a raw scan, which downloads an image-text model.
        labels: the names to choose among; by default, the catalogue's.
        detector: finds the objects in a point cloud, in place of the built-in proposer.

    Returns:
        The scenes by id, in metres with z up. Their answers are in the files' own axes and units.

    Raises:
        InputError: if a file is bad, or its frame is in doubt. The message names the file, the row and the fix.

    Example:
        >>> import pathlib, quatrope
        >>> rows = ["scene_id,label,x,y,z,dx,dy,dz", "study,desk,200,300,40,150,70,80", "hall,bench,0,0,25,120,40,50"]
        >>> _ = pathlib.Path("rooms.csv").write_text("\\n".join(rows))
        >>> scenes = quatrope.read_scenes("rooms.csv", up="z", scale=0.01)
        >>> list(scenes), scenes["study"].objects[0].center
        (['study', 'hall'], (2.0, 3.0, 0.4))
    """
    frame = FrameOptions(up, scale, left_handed, bottom_centers, level, mesh_frame)
    options = scans.ScanOptions(frame, names, labels, detector)
    scenes: dict[str, Scene] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for number, scene in enumerate(_read(Path(path), options), 1):
            if scenes.setdefault(scene.scene_id, scene) != scene:
                raise InputError(f"{path}, scene {number}: the scene id {scene.scene_id!r} is repeated")
        if not scenes:
            raise InputError(f"{path}: the file has no scenes")
    return scenes


def read_scene(path: PathLike, scene_id: str | None = None, **options: Any) -> Scene:
    """Read one scene.

    Args:
        path: a file or a folder of boxes, points or RGB-D frames, in any registered format.
        scene_id: which scene, where the file has several.
        options: the keywords of `read_scenes`, such as `up="y"` or `scale=0.001`.

    Returns:
        The scene, in metres with z up. Its answers are in the file's own axes and units.

    Example:
        >>> import pathlib, quatrope
        >>> _ = pathlib.Path("study.csv").write_text("label,x,y,z,dx,dy,dz\\ndesk,2,3,0.4,1.5,0.7,0.8")
        >>> scene = quatrope.read_scene("study.csv")
        >>> scene.scene_id, scene.objects[0].label
        ('study', 'desk')
    """
    scene_id = None if scene_id is None else composed(str(scene_id))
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
        records = _numbered(value)
    else:
        records = [("scene", dict(value) if isinstance(value, Mapping) else value)]
    scene, *others = json_scenes(None, "scene", records, FrameOptions())
    if others:
        raise InputError(f"there are {len(others) + 1} scenes, such as {scene.scene_id!r}; pass one of them")
    return scene
