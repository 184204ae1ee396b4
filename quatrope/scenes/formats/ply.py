"""PLY clouds and meshes, and ScanNet's scan folders."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from plyfile import PlyData, PlyElementParseError, PlyParseError

from ...errors import InputError, located
from ..arrays import MAX_POINTS, scene_from_points
from ..files import PathLike, json_records, open_text
from ..scene import Cloud, Scene, to_record, to_vector

INSTANCE_FIELDS = ("instance", "instanceid", "instancelabel", "objectid", "inst", "instid")
COLOR_FIELDS = (("red", "green", "blue"), ("r", "g", "b"), ("diffusered", "diffusegreen", "diffuseblue"))
_TRIANGLES = {"face": {"vertex_indices": 3, "vertex_index": 3}}


def _vertices(path: PathLike) -> np.ndarray:
    with open(path, "rb") as file:
        header = file.read(1 << 16).split(b"end_header")[0]
    if not header.startswith(b"ply"):
        raise InputError("not a PLY file: it does not begin with 'ply'")
    for name, count in re.findall(rb"element\s+(\w+)\s+(\d{1,30})", header):
        if int(count) > MAX_POINTS * (1 if name == b"vertex" else 3):
            raise InputError(
                f"the header lists {int(count):,} of {name.decode()};"
                f" the limit is {MAX_POINTS:,} points, so thin the cloud"
            )
    try:
        with warnings.catch_warnings(action="ignore"):  # numpy's, on the empty line at which a file is cut off
            try:
                data = PlyData.read(str(path), known_list_len=_TRIANGLES)  # many times faster, where it holds
            except PlyElementParseError:
                data = PlyData.read(str(path))
    except (PlyParseError, ValueError, OverflowError) as error:
        raise InputError(f"the PLY is cut off or damaged ({error})") from None
    if "vertex" not in data:
        raise InputError("the PLY has no vertex element")
    return data["vertex"].data


def read_cloud(path: PathLike) -> tuple[Cloud, np.ndarray | None]:
    """The points as the file has them, and their instance ids where it has those."""
    with located(path):
        vertices = _vertices(path)
        fields = {name.lower().removeprefix("scalar_").replace("_", ""): name for name in vertices.dtype.names or ()}
        if not {"x", "y", "z"} <= set(fields):
            raise InputError("the PLY's vertices lack x, y or z")
    points = np.column_stack([vertices[fields[axis]] for axis in "xyz"])
    colors = None
    if names := next((names for names in COLOR_FIELDS if set(names) <= set(fields)), None):
        colors = np.column_stack([vertices[fields[name]] for name in names])
    instances = next((np.array(vertices[fields[name]]) for name in INSTANCE_FIELDS if name in fields), None)
    return Cloud(points, colors), instances


def read_ply(path: PathLike, **options: Any) -> Scene:
    cloud, instances = read_cloud(path)
    with located(path):
        return scene_from_points(cloud.points, instances, colors=cloud.colors, scene_id=Path(path).stem, **options)


def _scan_file(folder: Path, pattern: str) -> Path:
    found = sorted(folder.glob(pattern), key=lambda path: len(path.name))
    if not found:
        raise InputError(f"{folder}: not a whole ScanNet scan folder: it has no {pattern}")
    return found[0]


def _field(path: Path, name: str) -> Any:
    with located(path):
        return to_record(next(json_records(path))[1], "the file", (name,))[name]


def read_scannet(folder: Path) -> Scene:
    """Boxes are in the aligned frame where the scan has an `axisAlignment`, as the benchmarks' are."""
    mesh = _scan_file(folder, "*_vh_clean_2.ply")
    scan = mesh.name.removesuffix("_vh_clean_2.ply")
    groups = _field(_scan_file(folder, "*.aggregation.json"), "seggroups")
    segments = np.array(_field(_scan_file(folder, "*_vh_clean_2*.segs.json"), "segindices"))
    cloud = read_cloud(mesh)[0]
    points = cloud.points.astype(float)
    with located(folder):
        if segments.shape != (len(points),):
            raise InputError(f"the segments are for {segments.size:,} vertices, and the mesh has {len(points):,}")
        if (folder / f"{scan}.txt").exists():
            with open_text(folder / f"{scan}.txt") as file:
                if found := re.search(r"axisAlignment\s*=(.*)", file.read()):
                    matrix = np.array(to_vector(found[1].split(), "axisAlignment", 16)).reshape(4, 4)
                    points = points @ matrix[:3, :3].T + matrix[:3, 3]
        # Some scans list every object twice.
        unique: dict[frozenset[int], dict[str, Any]] = {}
        for group in groups:
            group = to_record(group, "a segment group", ("objectid", "segments", "label"))
            unique.setdefault(frozenset(group["segments"]), group)
        masks = np.array([np.isin(segments, list(members)) for members in unique]).reshape(len(unique), len(points))
        kept = [group for group, mask in zip(unique.values(), masks, strict=True) if mask.any()]
        ids, labels = ([group[name] for group in kept] for name in ("objectid", "label"))
        return scene_from_points(
            points, masks[masks.any(axis=1)], labels, colors=cloud.colors, ids=ids, scene_id=scan, up="z", scale=1
        )
