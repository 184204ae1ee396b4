"""Where a file's columns put each box: its centre, its size and its turn, in any of their usual forms."""

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ....utils.errors import InputError
from .cells import METRES, RADIANS, UNITS, are_degrees
from .columns import Columns, Header, Match, list_names
from .turns import from_euler, from_matrices, from_quaternions

EXPECTED = (
    "a centre (x, y, z) and a size (size_x, size_y, size_z, or width, depth, height), or min_x to max_z,"
    " or eight corners"
)
CENTERS = (
    "center[] centre[] c* *center *centre centroid[] *centroid ctr[] mid[] position[] pos[] *position *pos * xyz[]"
    " location[] loc[] translation[] t* *coord *coordinate coords[] coordinates[]"
)
HALF_SIZES = "halfsize[] halfsizes[] halfextent[] halfextents[] halflengths[] halfdims[] half* radii[]"
SIZES = (
    "size[] sizes[] s* d* *size extent[] extents[] *extent dim[] dims[] dimension[] dimensions[] *dim length[]"
    " lengths[] len[] l* *length *len axeslengths[] lwh[] width+depth+height length+width+height length+depth+height"
    " length+breadth+height w+d+h l+w+h"
)
# A transform's scale is a size only where nothing else is, as it is for a unit cube.
SCALES = "scale[]"
BOUNDS = [
    ("min[] mins[] minimum[] *min minbound[] minbounds[] mincorner[] minpoint[] minxyz[] low[] lower[] lo[]",
     "max[] maxs[] maximum[] *max maxbound[] maxbounds[] maxcorner[] maxpoint[] maxxyz[] high[] upper[] hi[]"),
    ("*0", "*1"),
    ("*1", "*2"),
]  # fmt: skip
CORNERS = (
    "corners[] corner[] cornerpoints[] vertices[] vertex[] points[] p[] v[] c[] bbox[] box[] boundingbox[] obb[] "
    + " ".join("+".join(f"{axis}{index}" for index in range(first, first + 8) for axis in "xyz") for first in (0, 1))
)
PACKED = "bbox[] box[] boundingbox[] obb[] aabb[] bounds[] locs[] loc[]"
POSES = "transform[] transformation[] transformmatrix[] pose[] matrix[] matrixworld[]"
QUATERNIONS = " ".join(
    "+".join(stem + part for part in "xyzw") for stem in ("q", "quat", "quaternion", "rotation", "rot", "orientation")
)
PACKED_QUATERNIONS = "quaternion[] quat[] rotation[] orientation[] rot[] q[] xyzw[] wxyz[]"
MATRICES = "rotationmatrix[] rotmat[] rotation[] orientation[] rot[] r[] " + "+".join(
    f"r{row}{column}" for row in "123" for column in "123"
)
AXES = "normalizedaxes[] axes[] basis[]"
EULER_STEMS = ("rotation", "rot", "r", "euler", "eulerangles", "rotationeuler", "angle", "angles", "orientation")
YAWS = "yaw rotation heading angle theta rot orientation azimuth yawangle headingangle rotationangle"
FACINGS = "facing frontheading frontyaw frontangle facingangle facingyaw facingdirection front"
# The spread of the centres over the usual size of a box, for each square root of their number. Rooms have about 1.5.
USUAL_SPREADS = (0.15, 15.0)


@dataclass(frozen=True)
class BoxForm:
    """How a file writes a box: one of `center`, `half`, `low`, `pose`, `bounds`, `corners` or `packed`.

    `parts` are the columns of the place and then of the size, or of the two bounds, or of the one vector.
    """

    kind: str
    parts: tuple[Match, ...]

    @property
    def is_axis_aligned(self) -> bool:
        words = (*self.parts[-1].prefix, self.parts[-1].alias)
        return "aabb" in words or "axis" in words


@dataclass
class Boxes:
    """The boxes of a file, in its own axes.

    Attributes:
        centers: [N, 3].
        sizes: [N, 3], along each box's own axes.
        scale: the metres in one unit of both, where the file states it.
        height_last: whether sizes end with the height, whichever axis is up.
        rotations: [N, 3, 3] whose columns are each box's axes, where a turn is more than a yaw.
        corners: [N, 8, 3] where the file gives those; `sizes` are then those of the axis-aligned boxes around them.
        headings: [N] by `yaw` and `facing`, NaN where an object has none.
        unitless: the headings whose unit is not stated. The others are in radians.
        notes: what was assumed.
    """

    centers: np.ndarray
    sizes: np.ndarray
    scale: float | None
    height_last: bool = False
    rotations: np.ndarray | None = None
    corners: np.ndarray | None = None
    headings: dict[str, np.ndarray] = field(default_factory=dict)
    unitless: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def _center_of(header: Header, size: Match) -> Match | None:
    """The centre that belongs to `size`: the one that shares most of its prefix."""
    centers = [
        center
        for center in header.find(CENTERS, any_prefix=True)
        if center.is_neutral or center.prefix == size.prefix or len(center.alias) > len("pos*")
    ]

    def shared(center: Match) -> int:
        return len(set(center.prefix) & set(size.prefix)) if center.alias != "*" or center.prefix == size.prefix else 0

    return max(centers, key=shared, default=None)


def _bounds(header: Header) -> tuple[Match, Match] | None:
    pairs = (
        (low, high)
        for lows, highs in BOUNDS
        for low in header.find(lows, any_prefix=True)
        for high in header.find(highs, any_prefix=True)
        if low.prefix == high.prefix
    )
    return next(pairs, None)


@lru_cache(maxsize=256)
def box_form(header: Header) -> BoxForm | None:
    """How these columns give a box, or None where they give none."""
    halves = header.find(HALF_SIZES, any_prefix=True)
    sizes = [
        size for size in header.find(SIZES, any_prefix=True) if not any(size.names == half.names for half in halves)
    ]
    sizes = [size for size in sizes if {"min", "max", "center", "centre"}.isdisjoint(size.prefix)]
    for kind, size in [("center", size) for size in sizes] + [("half", half) for half in halves]:
        if center := _center_of(header, size):
            return BoxForm(kind, (center, size))
    if corners := header.find(CORNERS, (24,), any_prefix=True):
        return BoxForm("corners", (corners[0],))
    if bounds := _bounds(header):
        return BoxForm("bounds", bounds)
    if packed := header.find(PACKED, (6, 7), any_prefix=True):
        return BoxForm("packed", (packed[0],))
    if sizes and (places := header.find(POSES, (12, 16)) or header.find(BOUNDS[0][0])):
        return BoxForm("low" if len(places[0].names) == 3 else "pose", (places[0], sizes[0]))
    if (scales := header.find(SCALES)) and (center := _center_of(header, scales[0])):
        return BoxForm("center", (center, scales[0]))
    return None


def is_size_name(name: str) -> bool:
    """Whether a column of this `column_name` would hold one side or one bound of a box."""
    aliases = " ".join([SIZES, HALF_SIZES, SCALES, *BOUNDS[0]]).replace("[]", "*").split()
    singles = {part.replace("*", axis) for alias in aliases for part in alias.split("+") for axis in "xyz"}
    return bool(Header([name]).find(" ".join(singles)))


def _scales(units: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """[N, K] the metres in each cell's unit. A cell with none has that of the others; NaN where none has one."""
    stated = set(units.flat) - {""}
    if wrong := stated - set(METRES):
        raise InputError(f"{list_names(names)} must be lengths, and not in {wrong.pop()}")
    if len(stated) > 1 and (units == "").any():
        raise InputError(f"{list_names(names)} mix {' and '.join(sorted(stated))}, and some have no unit; name each")
    scales = np.full(units.shape, METRES[min(stated)] if stated else np.nan)
    for unit in stated:
        scales[units == unit] = METRES[unit]
    return scales


def _unstated_scale(places: np.ndarray, sizes: np.ndarray, scales: list[np.ndarray], names: str) -> float:
    """The metres in a unit of whichever of `places` and `sizes` has none: the other's unit if that fits, or metres."""
    stated = next(each for each in scales if not np.isnan(each).any())
    for scale in (float(stated.flat[0]), 1.0):
        centers, sides = (each * np.nan_to_num(by, nan=scale) for each, by in zip((places, sizes), scales, strict=True))
        spread = np.ptp(centers, axis=0).max() or np.abs(centers).max()
        usual = np.median(np.abs(sides).max(axis=1)) * math.sqrt(len(sides))
        if not spread or USUAL_SPREADS[0] * usual <= spread <= USUAL_SPREADS[1] * usual:
            return scale
    raise InputError(
        f"{names} have no unit, and fit neither metres nor the unit of the other columns;"
        " name it in the header, as in `x (mm)`, or pass --scale"
    )


def _lengths(
    columns: Columns, form: BoxForm, unit: str | None, given_scale: float | None, notes: list[str]
) -> tuple[list[np.ndarray], float | None]:
    """The numbers of each part of `form`, all in the unit of the first, and the metres in that unit if it is stated."""
    parts = [part.names[:6] if form.kind == "packed" else part.names for part in form.parts[form.kind == "pose" :]]
    numbers, units = columns.numbers([name for part in parts for name in part], required=True, lengths=True)
    if unit:
        units[units == ""] = unit
    elif column := columns.filled("unit units lengthunit lengthunits"):
        units = np.where(units == "", np.array(_row_units(columns, column[0].names[0]))[:, None], units)
    cuts = [len(parts[0])] if len(parts) > 1 else []
    values = np.split(numbers, cuts, axis=1)
    scales = [_scales(each, part) for each, part in zip(np.split(units, cuts, axis=1), parts, strict=True)]
    unstated = [part for part, each in zip(parts, scales, strict=True) if np.isnan(each).any()]
    if len(unstated) == len(parts):
        return values, None
    if unstated:
        names = list_names(unstated[0])
        scale = given_scale or (
            float(np.nanmax(np.hstack(scales)))
            if form.kind == "bounds"
            else _unstated_scale(values[0], values[1], scales, names)
        )
        scales = [np.nan_to_num(each, nan=scale) for each in scales]
        if not given_scale:
            notes.append(
                f"{names} have no unit, and are taken to be in {next(k for k in METRES if METRES[k] == scale)}"
            )
    scale = float(scales[0].flat[0])
    return [each * (by / scale) for each, by in zip(values, scales, strict=True)], scale


def _row_units(columns: Columns, name: str) -> list[str]:
    """The units in a column of them. One that counts things, in `pcs` say, gives none."""
    words = [str(value or "").strip().lower() for value in columns.values(name)]
    if not any(UNITS.get(word) in METRES for word in words):
        return [""] * len(words)
    if unknown := [word for word in words if word and word not in UNITS]:
        raise InputError(f"the unit {unknown[0]!r:.40} is unknown; use one of {', '.join(METRES)}")
    columns.use(name)
    return [UNITS.get(word, "") for word in words]


def _is_bounds(numbers: np.ndarray, part: Match) -> bool:
    """Whether six numbers [N, 6] are two bounds, rather than a centre and a size."""
    ordered = (numbers[:, 3:] >= numbers[:, :3]).all()
    if len(part.names) == 7 or part.alias in ("loc", "locs"):
        return False
    nested = re.search(r"_\d_[\dxyz]$", part.names[0])
    # Several boxes are hardly ever all larger than their distance from the origin.
    if ordered and (nested or part.alias == "bounds" or len(numbers) >= 3 or (numbers[:, 3:] < 0).any()):
        return True
    by_axis = (numbers[:, 1::2] >= numbers[:, ::2]).all() and (len(numbers) >= 3 or part.alias == "bounds")
    if ordered or by_axis:
        raise InputError(
            f"the six numbers of {list_names(part.names)} may be bounds, or a centre and a size;"
            " write them as center and size, or as min and max"
        )
    return False


def _angles(columns: Columns, names: tuple[str, ...]) -> tuple[np.ndarray, bool]:
    """[N, K] angles, and whether their unit is stated, in which case they are in radians."""
    numbers, units = columns.numbers(names)
    stated = sorted(set(units.flat) - {""})
    if wrong := set(stated) - set(RADIANS):
        raise InputError(f"{list_names(names)} must be angles, and not in {wrong.pop()}")
    if stated:
        numbers = numbers * np.vectorize(RADIANS.get, otypes=[float])(np.where(units == "", stated[0], units))
    return numbers, bool(stated)


def _euler_columns(columns: Columns) -> dict[int, str]:
    """By axis, the columns of the angle about it."""
    if vectors := columns.filled(" ".join(f"{stem}[]" for stem in (*EULER_STEMS, "rpy") if stem != "r")):
        return dict(enumerate(vectors[0].names))
    found = (columns.filled(" ".join(f"{stem}{axis} {axis}{stem}" for stem in EULER_STEMS)) for axis in "xyz")
    return {axis: matches[0].names[0] for axis, matches in enumerate(found) if matches}


def _rotations(columns: Columns, notes: list[str]) -> tuple[np.ndarray, Match | None] | None:
    """[N, 3, 3] from a quaternion, a matrix or Euler angles, and the columns of the first two."""
    if found := columns.filled(QUATERNIONS, any_prefix=True):
        return from_quaternions(columns.numbers(found[0].names)[0], scalar_first=False), found[0]
    if found := columns.filled(PACKED_QUATERNIONS, (4,), any_prefix=True):
        scalar_first = {"wxyz": True, "xyzw": False}.get(found[0].alias)
        return from_quaternions(columns.numbers(found[0].names)[0], scalar_first), found[0]
    if found := columns.filled(f"{MATRICES} {AXES}", (9,), any_prefix=True):
        matrices = columns.numbers(found[0].names)[0].reshape(-1, 3, 3)
        return from_matrices(matrices.swapaxes(1, 2) if f"{found[0].alias}[]" in AXES.split() else matrices), found[0]
    euler = _euler_columns(columns)
    if not euler or list(euler) == [2]:
        return None
    angles = np.zeros((len(columns), 3))
    angles[:, list(euler)], stated = _angles(columns, tuple(euler.values()))
    angles = np.nan_to_num(angles)
    if not stated and are_degrees(angles.ravel().tolist()):
        angles = np.radians(angles)
        notes.append(f"{list_names(euler.values())} can only be degrees, and are read so")
    return from_euler(angles), None


def _poses(columns: Columns, pose: Match) -> np.ndarray:
    """[N, 3, 4] from matrices that are written by rows or by columns."""
    poses = columns.numbers(pose.names, required=True)[0].reshape(len(columns), -1, 4)
    if poses.shape[1] == 4 and not np.allclose(poses[:, 3, :3], 0, atol=1e-6):
        poses = poses.swapaxes(1, 2)
    return poses[:, :3]


def _place_in_pose(columns: Columns, boxes: Boxes, center: Match, rotation: Match) -> None:
    """Move centres that are given in each box's own frame, as Replica's are, which a pose then turns and shifts."""
    shifts = [shift for shift in columns.filled("translation[]", any_prefix=True) if shift.prefix == rotation.prefix]
    if boxes.rotations is None or not shifts or center.prefix == rotation.prefix:
        return
    shift = columns.numbers(shifts[0].names, required=True)[0]
    repeats_center = (np.linalg.norm(shift - boxes.centers, axis=1) <= boxes.sizes.max(axis=1)).mean() > 0.5
    if not (repeats_center and shift.any()):
        boxes.centers = np.einsum("nij,nj->ni", boxes.rotations, boxes.centers) + shift


def _read_heading(columns: Columns, boxes: Boxes, name: str, candidates: list[str]) -> None:
    """Text such as `north` is an error under our own name for the field, and is left under any other."""
    if usable := [each for each in candidates if each == name or columns.is_numeric(each)]:
        angles, stated = _angles(columns, (usable[0],))
        boxes.headings[name] = angles[:, 0]
        if not stated:
            boxes.unitless.add(name)


def _read_turns(columns: Columns, boxes: Boxes, form: BoxForm) -> None:
    _read_heading(columns, boxes, "facing", [match.names[0] for match in columns.filled(FACINGS)])
    if form.is_axis_aligned or form.kind in ("corners", "pose"):
        return
    yaws = [match.names[0] for match in columns.filled(YAWS) + columns.filled("yaw", any_prefix=True)]
    yaws = [*form.parts[0].names[6:], *yaws] if form.kind == "packed" else yaws
    # A pose beside two bounds is the object's, while the bounds lie along the file's axes.
    has_yaw = any(map(columns.is_numeric, yaws))
    if not has_yaw and form.kind not in ("bounds", "low") and (turn := _rotations(columns, boxes.notes)):
        boxes.rotations, source = turn
        if source:
            _place_in_pose(columns, boxes, form.parts[0], source)
        return
    euler = _euler_columns(columns)
    _read_heading(columns, boxes, "yaw", yaws + ([euler[2]] if list(euler) == [2] else []))


def read_boxes(columns: Columns, unit: str | None = None, given_scale: float | None = None) -> Boxes:
    """The boxes in `columns`.

    Args:
        columns: the objects of a file.
        unit: the unit that the file states for all its lengths.
        given_scale: the metres in a unit of the columns that state none, where the user has said.

    Raises:
        InputError: the columns give no box, or their units or their meaning stay in doubt.
    """
    form = box_form(columns.header)
    if form is None:
        raise InputError(f"found no boxes; expected {EXPECTED}; found the fields {list_names(columns.header.names)}")
    notes: list[str] = []
    values, scale = _lengths(columns, form, unit, given_scale, notes)
    kind, first, last = form.kind, values[0], values[-1]
    if kind == "packed":
        kind, first, last = "bounds" if _is_bounds(first, form.parts[0]) else "center", first[:, :3], first[:, 3:]
        form = BoxForm("bounds", form.parts) if kind == "bounds" else form
    boxes = Boxes(first, last * 2 if kind == "half" else last, scale, "+" in form.parts[-1].alias, notes=notes)
    if kind == "corners":
        boxes.corners, boxes.height_last = first.reshape(-1, 8, 3), False
        boxes.centers, boxes.sizes = boxes.corners.mean(axis=1), np.ptp(boxes.corners, axis=1)
    elif kind == "bounds":
        boxes.centers, boxes.sizes = (first + last) / 2, last - first
    elif kind == "low":
        if boxes.height_last:
            notes.append("width, depth and height are taken to run along x, y and z from the lowest corner")
        boxes.centers = first + last / 2
    elif kind == "pose":
        poses = _poses(columns, form.parts[0])
        boxes.centers, boxes.rotations = poses[:, :, 3], from_matrices(poses[:, :, :3])
    _read_turns(columns, boxes, form)
    return boxes
