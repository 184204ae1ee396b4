"""A CSV table with one box a row."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, located
from ..arrays import settle_boxes
from ..files import PathLike
from ..frames import FrameOptions
from ..scene import Scene, SceneObject, check_object_count, to_number
from ..tables import table_rows

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
EXPECTED = "columns for a centre (x, y, z) and a size (size_x, size_y, size_z, or width, depth, height)"


def _triples(*patterns: str) -> list[tuple[str, ...]]:
    return [tuple(pattern.replace("*", axis) for axis in "xyz") for pattern in patterns]


CENTERS = _triples("center*", "centre*", "c*", "*center", "*centre", "centroid*", "position*", "pos*", "*")
SIZES = _triples("size*", "s*", "d*", "*size", "extent*", "dim*", "length*", "l*", "scale*")
# Two sizes across the floor, then the height, whichever axis is up.
NAMED_SIZES = [("width", "depth", "height"), ("length", "width", "height"), ("w", "d", "h"), ("l", "w", "h")]
LOWS, HIGHS = _triples("min*", "*min"), _triples("max*", "*max")
COLORS = [("r", "g", "b"), ("red", "green", "blue"), ("colorr", "colorg", "colorb")]
SINGLES = {
    "id": ("id", "objectid", "instanceid", "objid", "instance", "uid"),
    "label": ("label", "class", "classname", "category", "name", "objectname", "object", "type"),
    "scene_id": ("sceneid", "scanid", "scene", "roomid"),
    "score": ("score", "confidence"),
    "yaw": ("yaw", "rotation", "heading", "angle", "rotationz", "rz"),
    "facing": ("facing",),
}


def _bare(name: str) -> tuple[str, str]:
    """A column's name without its unit or underscores, and the unit."""
    stem, _, unit = name.rpartition("_")
    if stem and unit in (*UNITS, "deg", "degrees", "rad", "radians"):
        return stem.replace("_", ""), unit
    return name.replace("_", ""), ""


def _find(choices: Sequence[tuple[str, ...]], names: Any) -> tuple[str, ...] | None:
    """The first choice that is all there."""
    return next((choice for choice in choices if all(name in names for name in choice)), None)


def _is_header(names: list[str]) -> bool:
    bare = {_bare(name)[0] for name in names}
    return bool(
        (_find(CENTERS, bare) and _find(SIZES + NAMED_SIZES, bare)) or (_find(LOWS, bare) and _find(HIGHS, bare))
    )


def _number(cell: str, name: str) -> float:
    """A lone comma is a decimal mark: no room is thousands of its own units across, unless they are millimetres."""
    return to_number(
        unicodedata.normalize("NFKC", cell)
        .replace("\u2212", "-")
        .replace(",", "." if re.fullmatch(r"[^.,]*,[^.,]*", cell) else ","),
        name,
    )


def _row(cells: dict[str, str], number: int) -> tuple[SceneObject, str | None, bool, set[str]]:
    """The object, its scene's id, whether its size ends with the height, and the units that its lengths name."""
    values = {_bare(name)[0]: cell for name, cell in cells.items()}
    units = {_bare(name)[0]: _bare(name)[1] for name in cells}
    stated: set[str] = set()

    def lengths(choices: list[tuple[str, ...]]) -> np.ndarray | None:
        names = _find(choices, values)
        stated.update(units[name] for name in names or () if units[name])
        grouped = [values[name] for name in names or () if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", values[name])]
        if grouped and any(re.fullmatch(r"-?\d{3,}", values[name]) for name in names or ()):
            raise InputError(f"{grouped[0]} may be thousands or a decimal; write numbers without a thousands separator")
        return np.array([_number(values[name], name) for name in names]) if names else None

    center, size = lengths(CENTERS), lengths(SIZES + NAMED_SIZES)
    if center is None or size is None:
        low, high = lengths(LOWS), lengths(HIGHS)
        if low is None or high is None:
            raise InputError(f"a cell of the {'centre' if center is None else 'size'} is empty")
        center, size = (low + high) / 2, high - low
    found = {field: next((name for name in names if name in values), None) for field, names in SINGLES.items()}
    fields: dict[str, Any] = {field: values[name] for field, name in found.items() if name}
    for field in ("yaw", "facing", "score"):
        if name := found[field]:
            fields[field] = _number(fields[field], name)
            if units[name].startswith("deg"):
                fields[field] = math.radians(fields[field])
            elif field != "score" and not units[name] and abs(fields[field]) > 4 * math.pi:
                raise InputError(f"{name} is {values[name]}, which looks like degrees; name the column {name}_deg")
    if names := _find(COLORS, values):
        fields["color"] = [_number(values[name], name) for name in names]
    elif hexadecimal := re.fullmatch(r"#?([0-9a-fA-F]{6})", values.get("color", "")):
        fields["color"] = list(bytes.fromhex(hexadecimal[1]))
    whole = re.fullmatch(r"(-?[1-9]\d{0,17}|0)([.,]0+)?", fields.setdefault("id", str(number)))
    fields["id"] = int(whole[1]) if whole else fields["id"]
    scene_id = fields.pop("scene_id", None)
    return (
        SceneObject(center=tuple(center), size=tuple(size), **fields),
        scene_id,
        not _find(SIZES, values) and bool(_find(NAMED_SIZES, values)),
        stated,
    )


def read_box_table(path: PathLike, given: FrameOptions) -> Iterator[Scene]:
    scenes: dict[str, list[SceneObject]] = {}
    units: set[str] = set()
    height_last = False
    for place, cells in table_rows(path, _is_header, EXPECTED):
        with located(place):
            item, scene_id, height_last, stated = _row(cells, sum(map(len, scenes.values())))
            scenes.setdefault(scene_id or Path(path).stem, []).append(item)
            check_object_count(len(scenes[scene_id or Path(path).stem]))
        units |= stated
    with located(path):
        if len(units) > 1:
            raise InputError(f"the columns mix the units {' and '.join(sorted(units))}")
        if not scenes:
            raise InputError("the table has no objects")
        given = replace(given, scale=given.scale or (UNITS.get(units.pop()) if units else None))
        for scene_id, objects in scenes.items():
            yield settle_boxes(scene_id, objects, given, height_last=height_last)
