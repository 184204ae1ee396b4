"""PLY clouds and meshes, and ScanNet's scan folders."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from plyfile import PlyData, PlyElementParseError, PlyParseError

from ...utils.errors import InputError, located
from ...utils.files import PathLike, json_records, open_text
from ..arrays import instance_members, objects_from_members, picture_cloud
from ..frames import FrameOptions
from ..scan import MAX_POINTS, Scan
from ..scene import Cloud, Scene
from ..validation import to_record, to_vector
from .mesh import Mesh, sample_meshes, split_by_face_ids
from .mesh_files import linked_file, open_texture
from .point_fields import Fields, by_name, colors_of, ids_of, object_ids, points_of, scan_from_fields
from .registry import FOLDER, register_format
from .splats import read_compressed_splat, read_splat

UV_FIELDS = (("s", "t"), ("u", "v"), ("textureu", "texturev"))
RIGID_WITHIN = 1e-3  # an `axisAlignment` is written to six decimals
_TRIANGLES = {"face": {"vertex_indices": 3, "vertex_index": 3}}


def _elements(path: PathLike) -> PlyData:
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
    return data


def _triangles(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each polygon as a fan: the triangles' vertices [T, 3], and the polygon that each is from [T]."""
    if polygons.ndim == 2:
        return polygons.astype(np.int64), np.arange(len(polygons))
    sides = np.fromiter(map(len, polygons), np.int64, len(polygons))
    corners, starts = np.concatenate(list(polygons)).astype(np.int64), np.cumsum(sides) - sides
    counts = (sides - 2).clip(0)
    source = np.repeat(np.arange(len(polygons)), counts)
    second = starts[source] + 1 + np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
    return corners[np.column_stack([starts[source], second, second + 1])], source


def ply_files(path: Path) -> list[Path]:
    """The textures that the header names, as MeshLab and Metashape write them."""
    with open(path, "rb") as file:
        header = file.read(1 << 16).split(b"end_header")[0].decode(errors="replace")
    return [linked_file(path.parent, name) for name in re.findall(r"(?im)^comment\s+TextureFile\s+(.+)", header)]


def _textured(mesh: Mesh, vertex: Fields, face: Fields, textures: list[Path]) -> list[Mesh]:
    """One mesh for each texture. `face` has a row for each triangle."""
    if names := next((names for names in UV_FIELDS if set(names) <= set(vertex)), None):
        uv = np.column_stack([vertex[name] for name in names])[mesh.faces]
    elif "texcoord" in face and all(len(row) == 6 for row in face["texcoord"]):
        uv = np.stack(list(face["texcoord"])).reshape(-1, 3, 2)
    else:
        raise InputError("the PLY names a texture, but its triangles have no coordinates in it; export it as GLB")
    numbers = face.get("texnumber", np.zeros(len(uv), int)).clip(0, len(textures) - 1)
    return [
        replace(mesh, faces=mesh.faces[chosen], uv=uv[chosen], texture=open_texture(texture))
        for number, texture in enumerate(textures)
        if (chosen := numbers == number).any()
    ]


@register_format("PLY", ".ply", kind="points", linked_files=ply_files)
def read_ply_scan(path: Path) -> Scan:
    """A cloud, a mesh or a Gaussian splat."""
    data = _elements(path)
    vertex = by_name(data["vertex"].data)
    if "packedposition" in vertex and "chunk" in data:
        return read_compressed_splat(vertex, by_name(data["chunk"].data))
    if "fdc0" in vertex:
        return read_splat(vertex)
    face = by_name(data["face"].data) if "face" in data else {}
    polygons = face.get("vertexindices", face.get("vertexindex", np.empty(0)))
    if not len(polygons):
        return scan_from_fields(vertex)

    triangles, source = _triangles(polygons)
    face = {name: column[source] for name, column in face.items()}
    mesh = Mesh(points_of(vertex), triangles, colors_of(vertex), face_colors=colors_of(face))
    if (ids := ids_of(face)) is not None:
        mesh, rows = split_by_face_ids(mesh, ids)
        vertex = {name: column[rows] for name, column in vertex.items()}
    elif (ids := ids_of(vertex)) is not None:
        mesh = replace(mesh, instances=object_ids(ids, mesh.vertices))
    textures = ply_files(path) if mesh.colors is None else []
    return sample_meshes(_textured(mesh, vertex, face, textures) if textures else [mesh])


def _scan_file(folder: Path, pattern: str) -> Path:
    found = sorted(folder.glob(pattern), key=lambda path: len(path.name))
    if not found:
        raise InputError(f"{folder}: not a whole ScanNet scan folder: it has no {pattern}")
    return found[0]


def _field(path: Path, name: str) -> Any:
    with located(path):
        return to_record(next(json_records(path))[1], "the file", (name,))[name]


def _axis_alignment(path: Path) -> np.ndarray:
    """[4, 4] from the mesh's frame to the aligned one. Older scans have none, and are left as they are."""
    if path.exists():
        with open_text(path) as file:
            if found := re.search(r"axisAlignment\s*=(.*)", file.read()):
                return np.array(to_vector(found[1].split(), "axisAlignment", 16)).reshape(4, 4)
    return np.eye(4)


def read_scannet(folder: Path, given: FrameOptions) -> Scene:
    """Boxes are in the aligned frame where the scan has an `axisAlignment`, as the benchmarks' are.

    So are answers and viewpoints, unless `given.mesh_frame` asks for those in the mesh's own coordinates.
    """
    mesh = _scan_file(folder, "*_vh_clean_2.ply")
    scan = mesh.name.removesuffix("_vh_clean_2.ply")
    groups = _field(_scan_file(folder, "*.aggregation.json"), "seggroups")
    segments = np.array(_field(_scan_file(folder, "*_vh_clean_2*.segs.json"), "segindices"))
    with located(mesh):
        vertex = by_name(_elements(mesh)["vertex"].data)
        points = points_of(vertex).astype(float)
    with located(folder):
        if segments.shape != (len(points),):
            raise InputError(f"the segments are for {segments.size:,} vertices, and the mesh has {len(points):,}")
        frame, alignment = given.to_frame(), _axis_alignment(folder / f"{scan}.txt")
        points = frame.points_from_file(points @ alignment[:3, :3].T + alignment[:3, 3])
        if given.mesh_frame:
            if not np.allclose(alignment[:3, :3] @ alignment[:3, :3].T, np.eye(3), atol=RIGID_WITHIN) or (
                np.linalg.det(alignment[:3, :3]) < 0
            ):
                raise InputError("axisAlignment is not a rotation and a translation; mend it, or omit --mesh-frame")
            frame = frame.after(alignment)
        # Some scans list every object twice.
        unique: dict[frozenset[int], dict[str, Any]] = {}
        for group in groups:
            group = to_record(group, "a segment group", ("objectid", "segments", "label"))
            unique.setdefault(frozenset(group["segments"]), group)
        masks = np.array([np.isin(segments, list(members)) for members in unique]).reshape(len(unique), len(points))
        kept = [group for group, mask in zip(unique.values(), masks, strict=True) if mask.any()]
        ids, labels = ([group[name] for group in kept] for name in ("objectid", "label"))
        finite, colors = np.isfinite(points).all(axis=1), colors_of(vertex)
        cloud = Cloud(points[finite], None if colors is None else colors[finite])
        objects = objects_from_members(cloud, instance_members(masks[masks.any(axis=1)], finite), labels, ids)
        return Scene(scan, objects, frame, picture_cloud(cloud), keeps_frame=True)


@register_format("ScanNet scan folder", FOLDER, kind="scenes")
def read_scannet_folders(path: Path, given: FrameOptions) -> Iterator[Scene]:
    """One scan's folder, or a folder of them."""
    for folder in sorted({mesh.parent for mesh in path.glob("*/*_vh_clean_2.ply")}) or [path]:
        yield read_scannet(folder, given)
