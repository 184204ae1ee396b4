"""RoomPlan's USDZ export.

The stage holds `Section_grp`, and a group for each export option. In that, `Arch_grp`, `Floor_grp` and `Object_grp`
hold the elements, in further groups whose names end in `_grp`. An element is named for its class, as `Chair3` is, and
comes from a layer of its own, whose root has its UUID.
"""

import string
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...utils.errors import InputError, located
from ..boxes import bounding_box, corners
from ..frames import Frame, FrameOptions
from ..scene import Scene
from ..validation import to_vector
from .oriented import ROOMPLAN_LISTS, ROOMPLAN_SURFACES, oriented_frame, roomplan_box, roomplan_scene
from .registry import register_format
from .sections import Element, Section
from .usd_archive import open_stage

# One file may hold the room in several forms. The first is the closest to what was measured.
_EXPORT_OPTIONS = ("Parametric_grp", "Mesh_grp", "Model_grp")
_ELEMENT_GROUPS = ("Arch_grp", "Floor_grp", "Object_grp")
_MAX_SLAB_METRES = 0.25  # surfaces are drawn up to 0.16 m thick; a deeper one is curved


def _is_group(prim: Any) -> bool:
    return "_grp" in prim.GetName() or prim.GetMetadata("kind") == "group"


def _descendants(prim: Any) -> Iterator[Any]:
    """`prim` and all below it, instanced or not."""
    from pxr import Usd

    return iter(Usd.PrimRange(prim, Usd.TraverseInstanceProxies()))


def _members(prims: list[Any], groups: tuple[str, ...]) -> list[Any]:
    """Those of `prims` that have a pose, and stand in one of the named groups with only other groups between."""
    from pxr import UsdGeom

    def in_group(prim: Any) -> bool:
        parent = prim.GetParent()
        return _is_group(parent) and (parent.GetName() in groups or in_group(parent))

    return [prim for prim in prims if prim.IsA(UsdGeom.Xformable) and not _is_group(prim) and in_group(prim)]


def _element_prims(prims: list[Any]) -> list[Any]:
    """The elements, in one of the forms that the room was exported in."""
    elements = _members(prims, _ELEMENT_GROUPS)
    for option in _EXPORT_OPTIONS:
        if chosen := [prim for prim in elements if f"/{option}/" in str(prim.GetPath())]:
            return chosen
    return elements


def _category(prim: Any) -> str:
    name = prim.GetName().rstrip(string.digits + "_")
    # Capitalising a name may lose the break between its words.
    return "washerDryer" if name.lower() == "washerdryer" else name[:1].lower() + name[1:]


def _uuid(prim: Any) -> str | None:
    """Read from the element's own layer: on the stage, its group has one member's UUID and the element has none."""
    for spec in prim.GetPrimStack():
        for holder in (spec, spec.nameParent):
            if holder and holder.name == spec.name and holder.customData.get("UUID"):
                return str(holder.customData["UUID"])
    return None


def _identifiers(prims: list[Any]) -> list[str]:
    """For each element, the first that is unique of its UUID (the JSON's `identifier`), its name and its path."""
    choices = [(_uuid(prim), prim.GetName(), str(prim.GetPath())) for prim in prims]
    counts = Counter(choice for each in choices for choice in each)
    return [next(choice for choice in each if choice and counts[choice] == 1) for each in choices]


def _world_transform(prim: Any) -> np.ndarray:
    """[4, 3] the prim's scaled axes and then its origin, in the stage's frame."""
    from pxr import Usd, UsdGeom

    matrix = UsdGeom.Xformable(prim).ComputeLocalToWorldTransform(Usd.TimeCode.EarliestTime())
    return np.reshape(to_vector(np.ravel(matrix), "its transform", 16), (4, 4))[:, :3]


def _world_points(element: Any) -> np.ndarray:
    """[P, 3] the vertices of an element's meshes and cubes, in the stage's frame."""
    from pxr import Usd, UsdGeom

    parts, time = [np.empty((0, 3))], Usd.TimeCode.EarliestTime()
    for prim in _descendants(element):
        if prim.IsA(UsdGeom.Cube):
            local = corners(np.zeros(3), np.full(3, UsdGeom.Cube(prim).GetSizeAttr().Get(time), dtype=float))
        elif prim.IsA(UsdGeom.Mesh):
            local = np.array(UsdGeom.Mesh(prim).GetPointsAttr().Get(time) or (), dtype=float).reshape(-1, 3)
        else:
            continue
        transform = _world_transform(prim)
        parts.append(local @ transform[:3] + transform[3])
    points = np.concatenate(parts)
    if not len(points) or not np.isfinite(points).all():
        raise InputError("it has no mesh or cube with finite points; export the scan again, or as RoomPlan's JSON")
    return points


def _measured_box(category: str, points: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The centre and size that RoomPlan measured, from the `points` [P, 3] that it drew, along the element's axes.

    A surface is a plane through its origin, drawn as a slab. A wall's slab also runs on at one end to fill the corner.
    """
    center, size = bounding_box(points)
    if category in ROOMPLAN_SURFACES and size[2] * scale <= _MAX_SLAB_METRES:
        center[2] = size[2] = 0
        overrun = 2 * abs(center[0])
        if category == "wall" and overrun <= min(_MAX_SLAB_METRES / scale, size[0]):
            center[0], size[0] = 0, size[0] - overrun
    return center, size


def _element(prim: Any, identifier: str, frame: Frame) -> Element:
    category, transform = _category(prim), _world_transform(prim)
    axes, origin = transform[:3], transform[3]
    if not axes[2].any():  # a cube that is scaled to a plane
        axes[2] = np.cross(axes[0], axes[1])
    if not np.linalg.det(axes):
        raise InputError("one of its axes has no length")
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    points = (_world_points(prim) - origin) @ np.linalg.inv(axes)
    center, dimensions = _measured_box(category, points, frame.scale)
    return Element(roomplan_box(identifier, category, np.vstack([axes, origin + center @ axes]), dimensions, frame))


def _in_json_order(prims: list[Any]) -> list[Any]:
    """Furniture and then each kind of surface, by number. The stage lists a group's references backwards."""

    def place(prim: Any) -> tuple[int, str, int, str]:
        category, name = _category(prim), prim.GetName()
        return ROOMPLAN_LISTS.index(f"{category}s") if category in ROOMPLAN_SURFACES else 0, category, len(name), name

    return sorted(prims, key=place)


def _stage_frame(stage: Any, given: FrameOptions) -> Frame:
    from pxr import UsdGeom

    # USD's default unit is the centimetre, but RoomPlan measures in metres.
    scale = UsdGeom.GetStageMetersPerUnit(stage) if UsdGeom.StageHasAuthoredMetersPerUnit(stage) else 1.0
    return oriented_frame(given, UsdGeom.GetStageUpAxis(stage).lower(), scale)


@register_format("RoomPlan USDZ", ".usdz", kind="scenes")
def read_roomplan_usdz(path: Path, given: FrameOptions) -> Scene:
    """Read a room or a structure that RoomPlan exported as USDZ, in its parametric, mesh or model form.

    Args:
        path: the archive. No other file is opened, whatever it refers to.
        given: what the user says of the frame; by default, the stage's `upAxis` and `metersPerUnit` hold.

    Returns:
        The scene that RoomPlan's JSON gives, but for the labels that only the JSON's attributes sharpen.

    Raises:
        InputError: if the `usdz` extra is not installed, or the file is damaged, not RoomPlan's, or has no furniture.
    """
    with located(path), open_stage(path) as stage:
        prims = list(_descendants(stage.GetPseudoRoot()))
        if not any(prim.GetName() in _ELEMENT_GROUPS for prim in prims):
            raise InputError(
                "this USDZ is not RoomPlan's: it has no groups of walls and furniture (Arch_grp, Object_grp)."
                " If it is a scanned mesh, export or convert it to GLB, PLY or OBJ, which are read as raw scans"
            )
        frame, elements, sections = _stage_frame(stage, given), [], []
        members = _in_json_order(_element_prims(prims))
        for prim, identifier in zip(members, _identifiers(members), strict=True):
            with located(prim.GetName()):
                elements.append(_element(prim, identifier, frame))
        for prim in _members(prims, ("Section_grp",)):
            with located(prim.GetName()):
                sections.append(Section(_category(prim), tuple(frame.points_from_file(_world_transform(prim)[3]))))
        return roomplan_scene(path.stem, elements, sections, frame)
