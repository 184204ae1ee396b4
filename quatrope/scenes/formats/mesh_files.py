"""OBJ and glTF meshes, through trimesh.

Its loaders are called directly, and handed the bytes of each linked file. `trimesh.load` would cut 16-bit colours to
8 bits, and go on in grey without a texture that it cannot find.
"""

import io
import json
import logging
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np

from ...utils.errors import InputError, located
from ..scan import Scan, check_point_count, to_rgb
from .mesh import Mesh, sample_meshes
from .point_fields import decoding, field_name, ids_of, object_ids
from .registry import register_format

if TYPE_CHECKING:
    from PIL.Image import Image

logger = logging.getLogger(__name__)

COMPRESSIONS = {
    "KHR_draco_mesh_compression": "Draco",
    "EXT_meshopt_compression": "meshopt",
    "KHR_meshopt_compression": "meshopt",
    "KHR_mesh_quantization": "quantised vertices",
    "KHR_texture_basisu": "KTX2 textures",
}
# Such as `-s 1 1 1` or `-clamp on`, before a texture's name.
MAP_OPTIONS = re.compile(r"^(-[a-z]+(\s+(on|off|-?[\d.]+)(?=\s))+\s+)+")


def linked_file(folder: Path, name: str) -> Path:
    """The file that a mesh in `folder` calls `name`. Exporters often write a path of the machine that they ran on."""
    name = name.strip().strip('"').replace("\\", "/")
    stated = folder / name
    return stated if stated.is_file() else folder / Path(name).name


def _linked_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"the mesh needs {path.name}, which is missing; put it in {path.parent}, or export one GLB")
    return path.read_bytes()


def open_texture(path: Path) -> "Image":
    """The image, whose pixels are decoded only once they are needed."""
    from PIL import Image

    data = _linked_bytes(path)
    with located(path.name), decoding("texture"):
        return Image.open(io.BytesIO(data))


def _triangles(geometry: dict[str, Any]) -> np.ndarray:
    from trimesh.geometry import triangulate_quads

    return triangulate_quads(geometry.get("faces", [])).reshape(-1, 3).astype(np.int64)


def _texture(image: "Image | None", visual: Any, faces: np.ndarray) -> dict[str, Any]:
    """The fields of a `Mesh` for a texture, where the faces have coordinates in it."""
    return {} if image is None or visual.uv is None else {"texture": image, "uv": np.asarray(visual.uv)[faces, :2]}


def _obj_links(path: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """The material libraries and their colour textures, by the names that they go by."""
    names = re.findall(rb"mtllib[ \t]+([^\r\n]*\S)", path.read_bytes())
    libraries = {name: linked_file(path.parent, name) for name in (name.decode(errors="replace") for name in names)}
    textures = {
        name: linked_file(library.parent, MAP_OPTIONS.sub("", name))
        for library in libraries.values()
        if library.is_file()
        for name in re.findall(r"(?im)^\s*map_Kd[ \t]+(.*\S)", library.read_text("utf-8-sig", "replace"))
    }
    return libraries, textures


def obj_files(path: Path) -> list[Path]:
    """The MTL files and their textures."""
    return [file for links in _obj_links(path) for file in links.values()]


@register_format("OBJ", ".obj", kind="points", linked_files=obj_files)
def read_obj(path: Path) -> Scan:
    """Colours come from the texture, or else from the vertices, or else from the material."""
    from trimesh.exchange.obj import load_obj

    libraries, textures = _obj_links(path)
    text = path.read_text("utf-8-sig", "replace")
    check_point_count(text.count("\nv "))
    if re.search(r"(?m)^v([ \t]+\S+){6}", text[: 1 << 16]):  # with vertex colours, a lost MTL costs nothing
        libraries = {name: library for name, library in libraries.items() if library.is_file()}
    materials = "\n".join(_linked_bytes(library).decode("utf-8-sig", "replace") for library in libraries.values())
    for file in textures.values():
        open_texture(file)  # trimesh would pass over one that is missing or damaged
    # trimesh reads only the first library that a file names, so each name stands for all of them.
    linked: Any = dict.fromkeys(libraries, materials) | {name: file.read_bytes() for name, file in textures.items()}
    loaded = load_obj(io.StringIO(text), resolver=linked)
    meshes = []
    for geometry in loaded["geometry"].values() if "geometry" in loaded else [loaded]:
        vertices, faces, visual = geometry["vertices"], _triangles(geometry), geometry.get("visual")
        # Coordinates without a material get trimesh's grey stand-in, which has no name.
        material = visual.material if visual is not None and visual.material.name else None
        texture = _texture(material.image, visual, faces) if material else {}
        colors = None
        if not texture and "vertex_colors" in geometry:
            colors = to_rgb(geometry["vertex_colors"][:, :3], len(vertices))
        elif not texture and material:
            colors = np.tile(material.diffuse[:3], (len(vertices), 1))
        meshes.append(Mesh(vertices, faces, colors, **texture))
    return sample_meshes(meshes)


def _gltf_header(path: Path) -> tuple[dict[str, Any], bool]:
    """The JSON, and whether it came from a binary file."""
    with open(path, "rb") as file:
        start = file.read(20)
        if not start.startswith(b"glTF"):
            return json.loads(start + file.read()), False
        return json.loads(file.read(struct.unpack_from("<I", start, 12)[0])), True


def _gltf_links(header: dict[str, Any], kind: str, folder: Path) -> dict[str, Path]:
    """The "buffers" or "images" that are files of their own, by URI. A web address is looked for in `folder` too."""
    uris = (entry.get("uri", "data:") for entry in header.get(kind, ()))
    return {uri: linked_file(folder, unquote(uri)) for uri in uris if not uri.startswith("data:")}


def gltf_files(path: Path) -> list[Path]:
    """The buffers and images that are files of their own."""
    header, _ = _gltf_header(path)
    return [file for kind in ("buffers", "images") for file in _gltf_links(header, kind, path.parent).values()]


def _check_gltf(header: dict[str, Any]) -> None:
    for extension in header.get("extensionsRequired", ()):
        if extension in COMPRESSIONS:
            raise InputError(f"the mesh is compressed with {COMPRESSIONS[extension]}; export it without compression")
    if "KHR_texture_transform" in header.get("extensionsUsed", ()):
        logger.warning("the mesh's texture transforms are not applied, so its colours may be off")
    positions = {primitive["attributes"]["POSITION"] for primitive in _primitives(header)}
    check_point_count(sum(header["accessors"][index]["count"] for index in positions))


def _primitives(header: dict[str, Any]) -> list[dict[str, Any]]:
    return [primitive for mesh in header.get("meshes", ()) for primitive in mesh["primitives"]]


def _check_textures(header: dict[str, Any], geometries: list[dict[str, Any]], images: list[Path]) -> None:
    """Only a lost base colour matters: a mesh can do without its normal maps."""
    used = {each["material"] for each in _primitives(header) if "material" in each and each.get("mode", 4) in (4, 5)}
    stated = sum("baseColorTexture" in header["materials"][index].get("pbrMetallicRoughness", {}) for index in used)
    materials = {id(each["visual"].material): each["visual"].material for each in geometries if "visual" in each}
    if sum(material.baseColorTexture is not None for material in materials.values()) < stated:
        for image in images:
            open_texture(image)
        raise InputError("a texture of the mesh is damaged, or too large to decode; export it again with PNG or JPEG")


def _gltf_mesh(geometry: dict[str, Any], transform: np.ndarray) -> Mesh:
    from trimesh.visual.color import linear_to_srgb

    vertices = geometry["vertices"] @ transform[:3, :3].T + transform[:3, 3]
    faces, visual = _triangles(geometry), geometry.get("visual")
    stored = geometry.get("vertex_colors") if visual is None else visual.vertex_attributes.get("color")
    linear = np.ones_like(vertices)
    if stored is not None:
        linear *= stored[:, :3] / (1 if stored.dtype.kind == "f" else np.iinfo(stored.dtype).max)
    if visual is not None and visual.material.baseColorFactor is not None:
        linear *= visual.material.baseColorFactor[:3] / 255
    texture = {} if visual is None else _texture(visual.material.baseColorTexture, visual, faces)
    ids = ids_of({field_name(name): column.ravel() for name, column in geometry.get("vertex_attributes", {}).items()})
    return Mesh(vertices, faces, 255 * linear_to_srgb(np.nan_to_num(linear).clip(0, 1)), instances=ids, **texture)


def _with_object_ids(meshes: list[Mesh]) -> list[Mesh]:
    """Settle the ids over all the meshes at once: id 0 spans its own mesh, whatever it means."""
    given = [mesh for mesh in meshes if mesh.instances is not None]
    if not given:
        return meshes
    stored = np.concatenate([mesh.instances for mesh in meshes if mesh.instances is not None])
    ids = object_ids(stored, np.concatenate([mesh.vertices for mesh in given]))
    if ids is None:
        return [replace(mesh, instances=None) for mesh in meshes]
    pieces = iter(np.split(ids, np.cumsum([len(mesh.vertices) for mesh in given])))
    return [
        replace(mesh, instances=np.full(len(mesh.vertices), -1) if mesh.instances is None else next(pieces))
        for mesh in meshes
    ]


@register_format("glTF", ".glb", ".gltf", kind="points", linked_files=gltf_files)
def read_gltf(path: Path) -> Scan:
    """A GLB or glTF file, with each node in its place."""
    from trimesh.exchange.gltf import load_glb, load_gltf
    from trimesh.scene.transforms import SceneGraph

    header, binary = _gltf_header(path)
    _check_gltf(header)
    images = _gltf_links(header, "images", path.parent)
    files = _gltf_links(header, "buffers", path.parent) | {uri: file for uri, file in images.items() if file.is_file()}
    linked: Any = {uri: _linked_bytes(file) for uri, file in files.items()}
    linked |= {unquote(uri): data for uri, data in linked.items()}
    with open(path, "rb") as stream:
        loaded = (load_glb if binary else load_gltf)(stream, resolver=linked)
    _check_textures(header, list(loaded["geometry"].values()), list(images.values()))
    graph = SceneGraph(base_frame=loaded["base_frame"])
    for edge in loaded["graph"]:
        graph.update(**edge)
    nodes = [(loaded["geometry"][name], transform) for transform, name in map(graph.get, graph.nodes_geometry)]
    check_point_count(sum(len(geometry["vertices"]) for geometry, _ in nodes))
    meshes = [_gltf_mesh(geometry, transform) for geometry, transform in nodes if "entities" not in geometry]
    return replace(sample_meshes(_with_object_ids(meshes)), up="y")
