"""Triangle meshes as points spread over their faces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ...utils.errors import InputError
from ..boxes import robust_extent
from ..scan import Scan, check_point_count
from .point_fields import object_ids

if TYPE_CHECKING:
    from PIL.Image import Image

SPACING = 0.02  # metres
MAX_SAMPLES = 2_000_000
ROOM_HEIGHT = 2.6  # metres
# A height, and the units in a metre of a mesh that is higher: mm, cm and inches.
UNITS_BY_HEIGHT = ((1000, 1000.0), (150, 100.0), (50, 39.37))
GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Mesh:
    """Triangles with one material. Its colours multiply, as glTF's do.

    Attributes:
        vertices: [V, 3].
        faces: [F, 3] rows of `vertices`.
        colors: [V, 3] sRGB from 0 to 255, or None.
        face_colors: [F, 3] likewise, for a mesh without `colors`.
        uv: [F, 3, 2] each corner's place in `texture`, from its bottom left.
        texture: an sRGB image, or None.
        instances: [V] object ids, -1 for none; or None.
    """

    vertices: np.ndarray
    faces: np.ndarray
    colors: np.ndarray | None = None
    face_colors: np.ndarray | None = None
    uv: np.ndarray | None = None
    texture: "Image | None" = None
    instances: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.faces.size and not 0 <= self.faces.min() <= self.faces.max() < len(self.vertices):
            raise InputError("a face names a vertex that the mesh does not have; export it again")


def split_by_face_ids(mesh: Mesh, ids: np.ndarray) -> tuple[Mesh, np.ndarray]:
    """Move `ids` [F] to the vertices. One that two objects share is doubled, so that both boxes stay exact.

    Returns:
        The mesh, and the row [V] in the old one of each of its vertices.
    """
    values, ranks = np.unique(ids, return_inverse=True)
    pairs, faces = np.unique(mesh.faces * len(values) + ranks[:, None], return_inverse=True)
    rows, ranks = np.divmod(pairs, len(values))
    vertices, colors = mesh.vertices[rows], None if mesh.colors is None else mesh.colors[rows]
    instances = object_ids(values[ranks], vertices)
    return replace(mesh, vertices=vertices, faces=faces.reshape(-1, 3), colors=colors, instances=instances), rows


def _areas(mesh: Mesh) -> np.ndarray:
    a, b, c = (mesh.vertices[corner].astype(float) for corner in mesh.faces.T)
    return np.nan_to_num(np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2, posinf=0)


def _spacing(vertices: np.ndarray, area: float) -> float:
    """About `SPACING`, in the mesh's unknown units. Its least extent, the height, hints at them."""
    height = robust_extent(vertices).min()
    # A reconstruction without scale may be smaller than any room.
    unscaled = min(1, float(np.ptp(vertices, axis=0).max()) / ROOM_HEIGHT) or 1
    metre = next((units for least, units in UNITS_BY_HEIGHT if height > least), unscaled)
    return max(SPACING * metre, (area / MAX_SAMPLES) ** 0.5)


def _spread(wanted: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The face [S] and barycentric weights [S, 3] of about `wanted` [F] samples a face.

    They lie on a Fibonacci lattice: independent samples leave holes, which would break a surface into pieces.
    """
    counts = (wanted + rng.random(len(wanted))).astype(np.int64)
    faces = np.repeat(np.arange(len(counts)), counts)
    ranks = np.arange(len(faces)) - (np.cumsum(counts) - counts)[faces]
    offsets = rng.random((2, len(counts)))[:, faces]
    outward, across = np.sqrt((ranks + offsets[0]) / counts[faces]), (ranks * GOLDEN_RATIO + offsets[1]) % 1
    return faces, np.column_stack([1 - outward, outward * (1 - across), outward * across])


def _blend(corners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[S, C] from values at the corners [S, 3, C]."""
    return np.einsum("skc,sk->sc", corners, weights)


def _texels(texture: "Image", uv: np.ndarray) -> np.ndarray:
    """[S, 3] uint8 at `uv` [S, 2]. The texture repeats, but 1 is its far edge."""
    pixels = np.asarray(texture.convert("RGB"))[::-1]
    size = np.array(texture.size)
    uv = np.nan_to_num(np.where(np.abs(uv - 0.5) <= 0.5 + 1e-6, uv, uv % 1))
    columns, rows = (uv * size).astype(np.int64).clip(0, size - 1).T
    return pixels[rows, columns]


def _sample(mesh: Mesh, wanted: np.ndarray, rng: np.random.Generator) -> Scan:
    """The vertices, and then samples of the faces. A mesh without colours is white."""
    faces, weights = _spread(wanted, rng)
    corners = mesh.faces[faces]
    samples = _blend(mesh.vertices[corners], weights)
    points = np.concatenate([mesh.vertices, samples.astype(mesh.vertices.dtype)])
    colors = np.full(points.shape, 255, np.float32)
    if mesh.colors is not None:
        colors[:] = np.concatenate([mesh.colors, _blend(mesh.colors[corners], weights)])
    elif mesh.face_colors is not None:
        colors[mesh.faces] = mesh.face_colors[:, None]
        colors[len(mesh.vertices) :] = mesh.face_colors[faces]
    kept = np.ones(len(points), bool)
    if mesh.texture is not None and mesh.uv is not None:
        uv = np.full((len(mesh.vertices), 2), np.nan)
        uv[mesh.faces] = mesh.uv
        kept[: len(uv)] = ~np.isnan(uv[:, 0])  # the others belong to another texture's faces
        colors *= _texels(mesh.texture, np.concatenate([uv, _blend(mesh.uv[faces], weights)])) / 255
    instances = None
    if mesh.instances is not None:
        ids = mesh.instances[corners]
        # A face between two objects lies in the box of neither.
        instances = np.concatenate([mesh.instances, np.where((ids == ids[:, :1]).all(axis=1), ids[:, 0], -1)])[kept]
    return Scan(points[kept], colors[kept].round().astype(np.uint8), instances)


def sample_meshes(meshes: Sequence[Mesh]) -> Scan:
    """The vertices of `meshes`, and enough points on their faces for one every 2 cm. The same on every run."""
    check_point_count(sum(len(mesh.vertices) for mesh in meshes))
    vertices = np.concatenate([np.empty((0, 3)), *(mesh.vertices for mesh in meshes)])
    vertices = vertices[np.isfinite(vertices).all(axis=1)]
    if not len(vertices):
        return Scan(vertices)
    areas = [_areas(mesh) for mesh in meshes]
    spacing, rng = _spacing(vertices, sum(area.sum() for area in areas)), np.random.default_rng(0)
    # A surface has half a vertex for each triangle, and those count, so a dense mesh gains few points.
    parts = [_sample(mesh, (area / spacing**2 - 0.5).clip(0), rng) for mesh, area in zip(meshes, areas, strict=True)]
    instances = [part.instances for part in parts if part.instances is not None]
    return Scan(
        np.concatenate([part.points for part in parts]),
        np.concatenate([part.colors for part in parts if part.colors is not None]),
        np.concatenate(instances) if instances else None,
    )
